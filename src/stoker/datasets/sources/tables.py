"""Reads a table of images and their labels, as people and spreadsheets write it."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

from stoker.datasets.names import some, split_named
from stoker.datasets.sources.cells import BETWEEN_COLUMNS, tidy
from stoker.datasets.sources.columns import LABEL_NAMES, Columns, choose_columns
from stoker.datasets.sources.sheets import DELIMITERS, HEAD, Record, Sheet, bad_line, plain
from stoker.datasets.sources.walk import IMAGE_SUFFIXES, is_image
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
_SPACED = re.compile(rf"""["']?(.+?(?:{_SUFFIX}))["']?(?:\s+["']?(.*?)["']?)?""", re.IGNORECASE)
_MENTIONS_IMAGE = re.compile(rf"\S(?:{_SUFFIX})\b", re.IGNORECASE)
_SEVERAL_NUMBERS = re.compile(r"{0}(\s+{0})+".format(r"[-+]?[\d.]+([eE][-+]?\d+)?"))
PATH_NAMES = (
    *("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "imageid", "imagefile"),
    *("img", "imgname", "imgid", "imgpath", "fname", "id"),
)
_EXPECTED = "Each line holds an image's path and its class, such as 'cats/1.jpg cat' or 'cats/1.jpg,cat'."


class NoLabelTable(StokerError):
    """The file names no images, or says nothing of them."""


class Row(NamedTuple):
    line: int
    path: str
    label: str
    split: str | None
    group: str | None


def label_sheet(location: str, spec: DataSpec, opener: Callable[[], BinaryIO] | None = None) -> Sheet:
    return Sheet(location, spec.encoding, headings=(*PATH_NAMES, *LABEL_NAMES), opener=opener)


class Table:
    """Finds the header and the columns at once, and reads the rows when asked.

    Args:
        sheet: The file.
        spec: May name columns.
        is_known: Whether some image goes by a name. It is asked only of a table whose names have no suffix.
        expected: The labels' columns, if the spec names none and the table has them all.

    Raises:
        NoLabelTable: If no column names images, or none is left for labels.
        StokerError: If the columns cannot be told apart.
    """

    def __init__(self, sheet: Sheet, spec: DataSpec, is_known: Callable[[str], bool], expected: Sequence[str]) -> None:
        self.sheet, self.location = sheet, sheet.location
        head = self._head()
        body = [row for row in head if not _is_comment(row.cells[0])]
        self.has_suffixes = any(is_image(cell) for _, cells in body for cell in cells)
        self._path, self._start = self._find_images(body, is_image if self.has_suffixes else is_known)

        above = [Record(line, [cells[0].lstrip("# "), *cells[1:]]) for line, cells in head if line < self._start]
        header = self._find_header(above)
        self.header = header.cells if header else []
        if header and not self.has_suffixes:
            # The first rows may name files that are missing.
            self._start = header.line + 1
        self._width = len(self.header or next(cells for line, cells in body if line == self._start))
        sample = [(cells + [""] * self._width)[: self._width] for line, cells in body if line >= self._start]
        sample = [cells for cells in sample if cells != self.header and cells[self._path]]
        if self.header:
            self.columns = choose_columns(self.location, self.header, sample, spec, [self._path], expected)
        else:
            self.columns = self._unnamed_columns(sample, spec)
        if not self.columns.labels:
            raise NoLabelTable(f"{self.location}, line {self._start}: this image has no class. {_EXPECTED}")
        self.label_names = [self.header[at] for at in self.columns.labels if self.header]
        # A first row with a mistyped suffix looks like a title too, so titles are not passed over in silence.
        titles = [" ".join(row.cells).strip()[:80] for row in above if row != header and row.line < self._start]
        self.notes = list(sheet.notes)
        if titles:
            self.notes.append(f"Took {some(titles)} for a title in {self.location}.")

    def rows(self) -> Iterator[Row]:
        labels: dict[tuple[str, ...], str] = {}
        for line, cells in self._records():
            if line < self._start or not any(cells) or cells == self.header:
                continue
            cells = self.sheet.fitted(line, cells, self._width)
            path, key = cells[self._path], tuple([cells[at] for at in self.columns.labels])
            if not (is_image(path) if self.has_suffixes else path):
                raise bad_line(self.location, line, f"expected an image's path, but found {path!r:.80}. {_EXPECTED}")
            if key not in labels:
                labels[key] = self._label(line, key)
            group = None if self.columns.group is None else cells[self.columns.group] or None
            yield Row(line, path, labels[key], self._split(line, cells), group)

    def _head(self) -> list[Record]:
        """The first rows, titles and comments among them. It settles the delimiter."""
        self.delimiter = self.sheet.delimiter
        if not self.sheet.is_delimited:
            return list(islice(self.sheet.records(), HEAD))
        lines = list(islice(((number, line) for number, line in self.sheet.lines() if not is_blank(line)), HEAD))
        if first := next((line for _, line in lines if _MENTIONS_IMAGE.search(line) and not _is_comment(line)), None):
            fitting = (mark for mark in DELIMITERS if len(cut := _cells(first, mark)) > 1 and any(map(is_image, cut)))
            self.delimiter = next(fitting, None)
        return [Record(number, _cells(line, self.delimiter)) for number, line in lines]

    def _records(self) -> Iterator[Record]:
        if not self.sheet.is_delimited:
            return self.sheet.records()
        lines = (each for each in self.sheet.lines() if each[0] >= self._start and not _is_comment(each[1]))
        if self.delimiter is None:
            return (Record(number, _cells(line, None)) for number, line in lines if not is_blank(line))
        records = self.sheet.split(lines, self.delimiter)
        return (Record(line, [cell.strip() for cell in cells]) for line, cells in records)

    def _find_images(self, rows: list[Record], names_image: Callable[[str], bool]) -> tuple[int, int]:
        """Their column, and the first line that has one."""
        if not rows:
            raise NoLabelTable(f"{self.location} is empty. {_EXPECTED}")
        found: dict[int, dict[str, int]] = {}
        for line, cells in rows:
            for at, cell in enumerate(cells):
                if cell and names_image(cell):
                    found.setdefault(at, {}).setdefault(cell, line)
        if not found:
            line, cells = rows[-1]
            raise NoLabelTable(
                f"{self.location}, line {line}: no image is named up to here ({' '.join(cells)!r:.80}). {_EXPECTED} "
                "If the images are elsewhere, give their folder as root=FOLDER. If it holds texts, name their column "
                "with text_column=NAME, or for a language model set task=generation."
            )

        def likelihood(at: int) -> tuple[bool, int, int]:
            """Row numbers and class numbers match files such as 0.jpg too."""
            above = {plain(cells[at]) for line, cells in rows if at < len(cells) and line < min(found[at].values())}
            rank = next((rank for rank, name in enumerate(PATH_NAMES) if name in above), len(PATH_NAMES))
            return 2 * len(found[at]) > max(map(len, found.values())), -rank, len(found[at])

        column = max(found, key=likelihood)
        return column, min(found[column].values())

    def _find_header(self, above: list[Record]) -> Record | None:
        """The nearest row with two cells or more. Titles come before it, and units may follow."""
        wide = [row for row in above if sum(map(bool, row.cells)) > 1]
        known = [row for row in wide if {*PATH_NAMES, *LABEL_NAMES} & set(map(plain, row.cells))]
        over_images = [row for row in wide if any(row.cells[self._path : self._path + 1])]
        if self.sheet.is_delimited and self.delimiter is None:
            return None
        return next(chain(reversed(known), reversed(over_images), reversed(wide)), None)

    def _unnamed_columns(self, sample: list[list[str]], spec: DataSpec) -> Columns:
        if spec.label_column:
            raise bad_line(self.location, self._start, "this list has no header. Leave out label_column.")
        free = [at for at in range(self._width) if at != self._path and any(cells[at] for cells in sample)]
        split = free.pop() if len(free) == 2 and split_named(sample[0][free[1]]) else None
        if len(free) > 1:
            problem = "cannot tell which column is the class. Add a header row, such as 'path,label'."
            raise bad_line(self.location, self._start, problem)
        return Columns(free, split, None, self.has_suffixes, [])

    def _label(self, line: int, cells: tuple[str, ...]) -> str:
        for cell in cells:
            if re.search(r"[\x00-\x1f]", cell):
                problem = f"the label {cell!r:.80} holds a tab, a line break or a control code. Remove that."
                raise bad_line(self.location, line, problem)
            if not self.header and _SEVERAL_NUMBERS.fullmatch(cell):
                raise bad_line(
                    self.location,
                    line,
                    f"expected one class, but found the numbers {cell!r:.80}. Keep one, or put commas between all "
                    "cells and add a header.",
                )
        return BETWEEN_COLUMNS.join(map(tidy, cells))

    def _split(self, line: int, cells: list[str]) -> str | None:
        if self.columns.split is None:
            return None
        if split := split_named(cell := cells[self.columns.split]):
            return split
        raise bad_line(self.location, line, f"expected the split train, val or test, but found {cell!r:.80}.")


def is_blank(line: str) -> bool:
    """Spreadsheets write an empty row as a run of delimiters."""
    return not line.strip().strip(f' "{DELIMITERS}')


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    if _is_comment(line):
        return [line.strip()]
    match = _SPACED.fullmatch(line.strip())
    return [cell or "" for cell in match.groups()] if match else line.strip().split(maxsplit=1)


def _is_comment(line: str) -> bool:
    return line.startswith("# ")
