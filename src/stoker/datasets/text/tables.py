"""Reads a table of texts and their labels."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from stoker.datasets.groups import group_column
from stoker.datasets.names import some, split_named
from stoker.datasets.sources.cells import BETWEEN_COLUMNS, tidy
from stoker.datasets.sources.columns import LABEL_NAMES, Columns, choose_columns
from stoker.datasets.sources.sheets import HEAD, bad_line, plain
from stoker.datasets.sources.walk import is_image
from stoker.datasets.text.columns import HEADINGS, named_columns, text_columns, words_in, wordy
from stoker.datasets.text.files import TextFiles
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

# What texts are labelled with, where no column is called a label or a class.
_SUBJECT_NAMES = (
    *("intent", "intents", "sentiment", "polarity", "topic", "topics", "tag", "tags", "emotion", "emotions"),
    *("goldlabel", "isduplicate", "quality", "similarity", "score", "rating", "stars"),
)
_NAMES_IMAGES = re.compile(r"(image|img|photo|picture)s?(id|name|path|file|filename|index)?")
_NAMES_A_ROW = re.compile(r"(?i:(?<![a-z])q?id\d?$)|[a-z]I[dD]$")
_SERIAL = re.compile(r"[A-Za-z]+[-_#]?\d+|[\da-f]{8}[\da-f-]*", re.IGNORECASE)
_LEAST_SERIALS = 10


class Row(NamedTuple):
    line: int
    texts: list[str]
    label: str
    split: str | None
    group: str | None


class TextTable:
    """A table's header and its first rows, which tell what each column is."""

    def __init__(self, files: TextFiles, location: str) -> None:
        self.location, self._spec = location, files.spec
        self._known = {*HEADINGS, *LABEL_NAMES, *_SUBJECT_NAMES}
        self.sheet = sheet = files.sheet(location, self._known)
        self.header = sheet.header
        self.sample = [cells for _, cells in islice(sheet.rows(), HEAD)]
        self._is_headless = not sheet.has_keys and self._looks_like_a_row()
        if self._is_headless:
            self.sample.insert(0, self.header)
            self.header = [str(number) for number in range(1, len(self.header) + 1)]

    @property
    def names_images(self) -> bool:
        """Whether a column is mostly images' paths, or is called so. Links to pictures on the web do not count."""
        for heading, cells in zip(self.header, zip(*self.sample, strict=True), strict=False):
            paths = [cell for cell in cells if cell and not cell.startswith(("http:", "https:"))]
            # A line of a list, such as `cats/1.jpg cat`, is one cell here.
            named = sum(is_image(cell) or is_image(cell.split()[0]) for cell in paths)
            if 2 * named > len(cells) or (_NAMES_IMAGES.fullmatch(plain(heading)) and len(set(paths)) > len(cells) / 2):
                return True
        return False

    @property
    def says_texts(self) -> bool:
        """Whether a heading does."""
        return not HEADINGS.isdisjoint(map(plain, self.header))

    @property
    def reads_like_texts(self) -> bool:
        return len(self.header) > 1 and bool(wordy(self.sample))

    def find_texts(self, expected: Sequence[str] = ()) -> list[int]:
        """`expected` are their columns, if the spec names none and the table has them all."""
        headings = list(map(plain, self.header))
        asked = self._spec.text_column or (expected if set(map(plain, expected)) <= set(headings) else ())
        if asked and len(found := named_columns(self.header, asked, "text_column", self.location)) > 2:
            raise StokerError(f"text_column: expected one column, or two for pairs, but found {len(found)}.")
        if asked:
            return found
        named = self._spec.label_column
        labels = named_columns(self.header, named, "label_column", self.location) if named else self._called_labels()
        if guessed := text_columns(self.header, self.sample, labels):
            return guessed
        raise StokerError(
            f"{self.location} has the columns {some(filter(None, self.header))}. Name the one that holds the texts "
            "with text_column=NAME, or a pair with text_column=[A,B]. In `stoker train`, keys start with `data.`"
        )

    def find_others(self, texts: list[int], expected: Sequence[str] = ()) -> Columns:
        """The labels' columns, the split's and the group's. `expected` is as for `find_texts`."""
        spec, called = self._spec, self._called_labels()
        if not (expected and set(map(plain, expected)) <= set(map(plain, self.header))):
            expected = [self.header[at] for at in called if len(called) == 1]
        unread = [at for at in wordy(self.sample) if at not in (*texts, *called)]
        # Among texts, a subject is a line of a letter and not a person.
        aside = [at for at, name in enumerate(self.header) if plain(name) == "subject" or _NAMES_A_ROW.search(name)]
        aside += [at for at, cells in enumerate(zip(*self.sample, strict=True)) if _are_serials(cells)]
        aside = [at for at in aside if at not in called]
        # Labels may be phrases too, but then they recur.
        prose = [at for at in unread if len({cells[at] for cells in self.sample}) > 0.8 * len(self.sample)]
        for hidden in ([*unread, *aside], unread, prose):
            kept = [at for at in hidden if _groups_by(self.header[at], spec)]
            inputs = [*texts, *(at for at in hidden if at not in kept)]
            columns = choose_columns(self.location, self.header, self.sample, spec, inputs, expected)
            if columns.labels:
                break
        if unused := [self.header[at] for at in unread if at not in columns.labels and not spec.text_column]:
            read = some(self.header[at] for at in texts)
            note = f"The model reads {read} of {self.location}, and not {some(unused)}. text_column=[A,B] chooses."
            return columns._replace(notes=[note, *columns.notes])
        return columns

    def has_labels(self, names: Sequence[str]) -> bool:
        """A competition's test table lacks their columns, or leaves them blank."""
        places = [at for at, heading in enumerate(self.header) if plain(heading) in map(plain, names)]
        return any(cells[at] for cells in self.sample for at in places)

    def rows(self, texts: list[int], columns: Columns) -> Iterator[Row]:
        first = islice((each for each in self.sheet.records() if each.cells == self.sheet.header), self._is_headless)
        for line, cells in chain(first, self.sheet.rows()):
            split = None
            if columns.split is not None and not (split := split_named(cells[columns.split])):
                problem = f"expected the split train, val or test, but found {cells[columns.split]!r:.80}."
                raise bad_line(self.location, line, problem)
            label = BETWEEN_COLUMNS.join([tidy(cells[at]) for at in columns.labels])
            group = None if columns.group is None else cells[columns.group] or None
            yield Row(line, [cells[at] for at in texts], label, split, group)

    def _called_labels(self) -> list[int]:
        headings = list(map(plain, self.header))
        numbered = [f"{name}id" for name in ("label", "class", "category", "intent")]
        kinds = LABEL_NAMES, _SUBJECT_NAMES, numbered
        found = ([at for at, name in enumerate(headings) if name in names] for names in kinds)
        return next(filter(None, found), [])

    def _looks_like_a_row(self) -> bool:
        """A heading is not one of its own column's values, nor a sentence."""
        below = list(zip(*self.sample, strict=True))
        if not below or any(
            plain(name) in self._known and name not in cells for name, cells in zip(self.header, below, strict=True)
        ):
            return False
        is_value = any(name and name in cells for name, cells in zip(self.header, below, strict=True))
        is_number = any(re.fullmatch(r"-?[\d.]+", name) for name in self.header)
        return is_value or (is_number and any(words_in(name) > 2 for name in self.header))


def _are_serials(cells: Sequence[str]) -> bool:
    """Whether they only tell the rows apart, by counting or as codes such as `T-104` and UUIDs do."""
    if len(set(cells)) < max(len(cells), _LEAST_SERIALS):
        return False
    if all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return max(map(int, cells)) - min(map(int, cells)) < len(cells)
    return all(map(_SERIAL.fullmatch, cells))


def _groups_by(heading: str, spec: DataSpec) -> bool:
    """Whether a column is the group, or would be taken for it and says more than `subject`."""
    return group_column([heading], spec.group) is not None and (bool(spec.group) or plain(heading) != "subject")
