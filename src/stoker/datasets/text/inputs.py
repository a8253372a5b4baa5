"""Texts that a model is asked about: given outright, or in tables and .txt files."""

import posixpath
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from stoker.datasets.names import shown, some
from stoker.datasets.sources.confinement import require_allowed
from stoker.datasets.sources.sheets import HEAD, Sheet
from stoker.datasets.sources.walk import walk
from stoker.datasets.text.columns import HEADINGS, text_columns
from stoker.datasets.text.files import SUFFIXES, is_document
from stoker.runtime.errors import NotFoundError, StokerError

_EXPECTED = "Give --text, a table, a JSONL or .txt file, or a folder of .txt files."


class Asked(NamedTuple):
    # One text, or a pair.
    texts: tuple[str, ...]
    path: str | None = None
    # All that a model is to get, where that is more than the texts.
    content: Any = None

    @property
    def keys(self) -> dict[str, str]:
        """Those by which its answer is known."""
        return ({"path": self.path} if self.path else {}) | dict(zip(("text", "pair"), self.texts, strict=False))


def whole_text(sheet: Sheet) -> str:
    return "".join(line for _, line in sheet.lines()).strip()


def read_inputs(location: str, name: str, columns: Sequence[str]) -> Iterator[Asked]:
    """The texts of a file or a folder, which answers call `name`.

    `columns` are those that the model learnt from. With none it learnt from whole files, and so a .txt file is one
    text. Otherwise each of its lines is.
    """
    require_allowed(location)
    if Path(location).is_dir():
        for file in walk(location):
            if is_document(file.path):
                yield Asked((whole_text(Sheet(file.location)),), shown(posixpath.join(name, file.path)))
    elif not Path(location).exists():
        raise NotFoundError(f"{name} does not exist. {_EXPECTED}")
    elif not location.lower().endswith(SUFFIXES):
        raise StokerError(f"This model takes texts, and {name} is no kind of file that holds some. {_EXPECTED}")
    elif is_document(location) and not columns:
        yield Asked((whole_text(Sheet(location)),), shown(name))
    elif is_document(location) and len(columns) == 1:
        lines = ((line, text.strip()) for line, text in Sheet(location).lines())
        yield from (Asked((text,), f"{shown(name)}:{line}") for line, text in lines if text)
    else:
        sheet = Sheet(location, headings=[*columns, *HEADINGS])
        places = _places(sheet, name, columns)
        for line, cells in sheet.rows():
            yield Asked(tuple(cells[place] for place in places), f"{shown(name)}:{line}")


def _places(sheet: Sheet, name: str, columns: Sequence[str]) -> list[int]:
    wanted = max(1, len(columns))
    if len(found := sheet.columns(*columns)) == wanted:
        return found
    if len(found := sheet.columns(*("text", "pair")[:wanted])) == wanted:
        return found
    # An unknown heading may be no heading at all, and that row would go unanswered.
    guessed = text_columns(sheet.header, [cells for _, cells in islice(sheet.rows(), HEAD)])
    if guessed and len(guessed) == wanted and all(len(sheet.header[place].split()) < 3 for place in guessed):
        return guessed
    raise StokerError(
        f"{name} has the columns {some(sheet.header)}. Put the heading{'s' * (wanted > 1)} "
        f"{some(columns or ['text'])} over the texts, as the model's own data had."
    )
