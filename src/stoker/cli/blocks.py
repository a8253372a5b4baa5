"""Each kind of result block, as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from heapq import nlargest
from itertools import cycle, pairwise
from typing import TYPE_CHECKING, Any

from stoker.api.thresholds import COLUMNS, cells
from stoker.cli.output import console, number, plain, print_table, result, say

if TYPE_CHECKING:
    from stoker.api.blocks import (
        Block,
        CurvesBlock,
        FiguresBlock,
        GalleryBlock,
        MatrixBlock,
        PlotBlock,
        TableBlock,
        ThresholdsBlock,
    )

_MOST_ROWS = 50
_MOST_ITEMS = 10
_WIDEST_MATRIX = 16
_PLOT_WIDTH, _PLOT_HEIGHT = 48, 16
_MARKS = "ox+*#@%=~^"
_MOST_CHARACTERS = 80


def print_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if block["kind"] != "figures":
            result(f"\n{block['title']}", "bold")
            if block["about"]:
                result(block["about"], "dim")
        _PRINTERS[block["kind"]](block)


def _figures(block: FiguresBlock) -> None:
    print_table(["", "", ""], ([each["label"], each["value"], each["note"]] for each in block["figures"]))


def _table(block: TableBlock) -> None:
    headers = [name.upper() for name in block["columns"]]
    print_table(headers, block["rows"][:_MOST_ROWS], right=headers[1:])
    if len(block["rows"]) > _MOST_ROWS:
        say(f"--json has all {len(block['rows']):,} rows.", "dim")


def _matrix(block: MatrixBlock) -> None:
    names, counts = block["names"], block["counts"]
    if len(names) > _WIDEST_MATRIX:
        wrong = [(each["row"], each["column"]) for each in block["cells"] if each["row"] != each["column"]]
        worst = nlargest(_MOST_ITEMS, wrong, key=lambda cell: counts[cell[0]][cell[1]])
        pairs = ([names[row], names[column], f"{counts[row][column]:,}"] for row, column in worst)
        print_table(["TRUTH", "ANSWER", "TIMES"], pairs, right=["TIMES"])
        return
    headers = [name if len(name) <= 6 else f"{name[:5]}\N{HORIZONTAL ELLIPSIS}" for name in names]
    rows = (
        [name, *(plain(cell, "dim" if not cell else "green" if at == row else "red") for at, cell in enumerate(line))]
        for row, (name, line) in enumerate(zip(names, counts, strict=True))
    )
    print_table(["", *headers], rows, right=headers)


def _plot(block: PlotBlock) -> None:
    low, high = min(*block["x"], *block["y"]), max(*block["x"], *block["y"])
    _square(block, low, high, [(x, y, "o") for x, y in zip(block["x"], block["y"], strict=True)], diagonal=True)


def _curves(block: CurvesBlock) -> None:
    marked = list(zip(block["curves"], cycle(_MARKS)))
    points = [
        (x + (next_x - x) * step / _PLOT_WIDTH, y + (next_y - y) * step / _PLOT_WIDTH, mark)
        for curve, mark in marked
        for (x, y), (next_x, next_y) in pairwise(zip(curve["x"], curve["y"], strict=True))
        for step in range(_PLOT_WIDTH + 1)
    ]
    _square(block, 0, 1, points, diagonal=block["diagonal"])
    print_table(["", "", ""], ([mark, curve["name"], curve["note"]] for curve, mark in marked))


def _thresholds(block: ThresholdsBlock) -> None:
    headers = [name.upper() for name in COLUMNS]
    print_table(headers, map(cells, block["rows"]), right=headers[1:])
    say("--threshold moves it.", "dim")


def _square(
    block: PlotBlock | CurvesBlock, low: float, high: float, points: list[tuple[float, float, str]], *, diagonal: bool
) -> None:
    grid = [[" "] * _PLOT_WIDTH for _ in range(_PLOT_HEIGHT)]

    def draw(x: float, y: float, mark: str) -> None:
        across, up = ((value - low) / (high - low or 1) for value in (x, y))
        grid[round((1 - up) * (_PLOT_HEIGHT - 1))][round(across * (_PLOT_WIDTH - 1))] = mark

    for step in range(_PLOT_HEIGHT if diagonal else 0):
        draw(on_line := low + (high - low) * step / (_PLOT_HEIGHT - 1), on_line, "\N{MIDDLE DOT}")
    for point in points:
        draw(*point)
    labels = {0: number(high), _PLOT_HEIGHT // 2: block["y_label"], _PLOT_HEIGHT - 1: number(low)}
    margin = max(map(len, labels.values()))
    for row, marks in enumerate(grid):
        result(f"{labels.get(row, ''):>{margin}} |{''.join(marks).rstrip()}")
    third = _PLOT_WIDTH // 3
    result(f"{'':{margin}} +{'-' * _PLOT_WIDTH}")
    result(f"{'':{margin}}  {number(low):<{third}}{block['x_label']:^{third}}{number(high):>{third}}")


def _gallery(block: GalleryBlock) -> None:
    if block.get("side_by_side"):
        for item in block["items"][:_MOST_ITEMS]:
            texts = zip(["text", *block["columns"]], [item["text"], *item["cells"]], strict=True)
            console().print(plain("".join(f"{name:>9}  {_shortened(text)}\n" for name, text in texts)))
    elif items := block["items"][:_MOST_ITEMS]:
        rows = ([_shortened(each["text"]) if "text" in each else each["path"], *each["cells"]] for each in items)
        print_table(["TEXT" if "text" in items[0] else "IMAGE", *map(str.upper, block["columns"])], rows)


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MOST_CHARACTERS else f"{line[: _MOST_CHARACTERS - 1]}\N{HORIZONTAL ELLIPSIS}"


_PRINTERS: dict[str, Callable[[Any], None]] = {
    "figures": _figures,
    "table": _table,
    "matrix": _matrix,
    "plot": _plot,
    "curves": _curves,
    "thresholds": _thresholds,
    "gallery": _gallery,
}
