"""Tables for the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.text import Text

from stoker.cli.output import DASH, harmless


class Grid:
    """Rich lays out each cell on its own, which takes seconds for thousands of rows. Rows that fit need none of it.

    The first column is never cut, since it holds what one types next.
    """

    def __init__(self, headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()) -> None:
        self._headers = list(map(harmless, headers))
        self._is_right = [header in right for header in headers]
        self._rows = [
            [cell if isinstance(cell, Text) else harmless(DASH if cell is None else cell) for cell in row]
            + [""] * (len(headers) - len(row))
            for row in rows
        ]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows = [[Text(header, "bold") for header in self._headers]] * any(self._headers) + self._rows
        widths = [max(cell_len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
        if all(map(_is_simple, chain(*rows))) and sum(widths) + 2 * len(widths) <= options.max_width:
            return chain.from_iterable(self._line(console, row, widths) for row in rows)
        return [self.laid_out()]

    def laid_out(self) -> RenderableType:
        """As a table of Rich's, which folds what does not fit."""
        from rich.table import Table

        table = Table(box=None, pad_edge=False, header_style="bold", show_header=any(self._headers))
        for index, (header, is_right) in enumerate(zip(self._headers, self._is_right, strict=True)):
            table.add_column(
                Text(header), justify="right" if is_right else "left", no_wrap=not index or is_right, overflow="fold"
            )
        for row in self._rows:
            table.add_row(*(cell if isinstance(cell, Text) else Text(cell) for cell in row))
        return table

    def _line(self, console: Console, row: Sequence[str | Text], widths: list[int]) -> Iterator[Segment]:
        unstyled = ""
        for cell, width, is_right in zip(row, widths, self._is_right, strict=True):
            gap = " " * (width - cell_len(text := str(cell)))
            unstyled += gap * is_right
            if isinstance(cell, Text) and cell.style:
                yield from (Segment(unstyled), Segment(text, console.get_style(cell.style)))
                unstyled = text = ""
            unstyled += text + gap * (not is_right) + "  "
        yield from (Segment(unstyled.removesuffix("  ")), Segment.line())


def _is_simple(cell: str | Text) -> bool:
    return str(cell).isprintable() and not (isinstance(cell, Text) and cell.spans)
