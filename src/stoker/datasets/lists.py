"""Images named by list files and CSV manifests, and the labels file that names their classes."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from stoker.datasets.entries import Entry, Place, Shelf
from stoker.datasets.names import composed, counted, some
from stoker.datasets.stores import store_for
from stoker.datasets.tables import Row, Table, bad_line, is_blank, read_lines
from stoker.datasets.walk import File, is_junk
from stoker.runtime.errors import StokerError, did_you_mean
from stoker.runtime.folders import UPLOAD_ROOT
from stoker.spec.data import DataSpec

LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst", ".list")
# A few missing files are lost images. More than this share means that the paths are wrong.
MOST_MISSING = 0.1
_NUMBER = re.compile(r"(\d{1,9})(?:\.0+)?")
_NUMBERED_NAME = re.compile(r"(\d{1,9})[\s,;:]+(\S.*)")


class Lists:
    def __init__(self, spec: DataSpec) -> None:
        self._spec = spec
        self._folder = posixpath.dirname(spec.path)
        self._root = spec.root or self._folder
        self._store = store_for(self._root)
        # A list that was uploaded with its images still names them by their paths on the sender's disk.
        above, root, _ = self._root.partition(f"/{UPLOAD_ROOT}")
        self._top = root and above + root
        self._first_use: dict[str, tuple[str, int]] = {}
        self.notes: list[str] = []
        self.class_order: list[str] = []

    def entries(self) -> Iterator[Entry]:
        spec = self._spec
        main = "train" if spec.val_list or spec.test_list else None
        for location, split in ((spec.path, main), (spec.val_list, "val"), (spec.test_list, "test")):
            if location:
                yield from self._read(location, split)

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        return self._store.fetch(locations)

    def place(self, shelves: Counter[Shelf]) -> dict[Shelf, Place]:
        self._note_unused_lists()
        names = {label: label for label in self._first_use}
        beside = posixpath.join(self._folder, "labels.txt")
        if self._spec.labels:
            names = self._name_classes(self._spec.labels)
        elif all(map(_NUMBER.fullmatch, names)) and beside != self._spec.path and store_for(beside).find(beside):
            names = self._name_classes(beside)
        return {shelf: Place(shelf[0] or None, names[shelf[1]]) for shelf in shelves}

    def _read(self, location: str, split: str | None) -> Iterator[Entry]:
        rows = missing = 0
        first_missing: Row | None = None
        table = Table(location, self._spec)
        for row in table.rows():
            path = row.path.replace("\\", "/").removeprefix("./")
            path = (self._top + path if path.startswith("/") else path).removeprefix(f"{self._root}/")
            if _is_litter(path):
                continue
            rows += 1
            label = _tidy(row.label)
            self._first_use.setdefault(label, (location, row.line))
            shelf = (row.split or split or "", label)
            if file := self._find(path):
                yield Entry(file._replace(path=path), shelf, row.group)
            else:
                missing += 1
                first_missing = first_missing or row
                problem = f"no such file ({posixpath.basename(location)}, line {row.line})"
                yield Entry(File(path, "", 0, ""), shelf, problem=problem)
        self.notes += table.notes
        if first_missing and missing > MOST_MISSING * rows:
            raise bad_line(
                location,
                first_missing.line,
                f"'{first_missing.path}' is not found from {self._root}. Of {counted(rows, 'listed image')}, "
                f"{missing:,} cannot be found. Mend the paths, or give the folder at which they start as root=FOLDER.",
            )

    def _find(self, path: str) -> File | None:
        """The file, whether the list and the disk store its accents in the same way or not."""
        for spelling in dict.fromkeys((path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))):
            if file := self._store.find(spelling if "://" in path else posixpath.join(self._root, spelling)):
                return file
        return None

    def _name_classes(self, location: str) -> dict[str, str]:
        """The class that each label of the lists stands for."""
        by_number = _read_labels(location)
        self.class_order = list(by_number.values())
        known = set(self.class_order)
        by_name = not all(map(_NUMBER.fullmatch, self._first_use))
        names = {}
        for label, (listed_in, line) in self._first_use.items():
            number = _NUMBER.fullmatch(label)
            if by_name and label in known:
                names[label] = label
            elif number and int(number[1]) in by_number:
                names[label] = by_number[int(number[1])]
            else:
                raise bad_line(
                    listed_in,
                    line,
                    f"the label '{label}' is not in {location}, which numbers its classes from {min(by_number)} to "
                    f"{max(by_number)}. Mend the label, or add the class.{did_you_mean(label, known)}",
                )
        used = set(names.values())
        unused = [name for name in self.class_order if name not in used]
        if not by_name and unused == self.class_order[-1:]:
            # A heading would shift every name by one, and nothing later would show it.
            raise StokerError(
                f"{location} names one class more than the list uses. If its first line, '{self.class_order[0]}', "
                f"is a heading, remove that. Otherwise remove its last line, '{unused[0]}'."
            )
        if unused:
            self.notes.append(f"{posixpath.basename(location)} also names {some(unused)}, which no image has.")
        return names

    def _note_unused_lists(self) -> None:
        name = posixpath.basename(self._spec.path)
        for split, given in (("val", self._spec.val_list), ("test", self._spec.test_list)):
            other = name.replace("train", split)
            if other != name and not given and store_for(self._folder).find(posixpath.join(self._folder, other)):
                self.notes.append(f"{other} lies beside {name} but was not used. To use it, give it as {split}_list.")


def _tidy(label: str) -> str:
    """Differences that nobody meant must not make a new class: kinds of space, wide digits, a spreadsheet's 3.0."""
    number = _NUMBER.fullmatch(label.strip())
    return unicodedata.normalize("NFKC", number[1]) if number else " ".join(composed(label).split())


def _is_litter(path: str) -> bool:
    """What `find` lists beside the images. Hidden folders are not judged: a list may well point into one."""
    return is_junk(posixpath.basename(path)) or "__MACOSX/" in path or ".ipynb_checkpoints/" in path


def _read_labels(location: str) -> dict[int, str]:
    """One name on each line, counted from 0; or a number and a name on each line."""
    lines = [(number, _tidy(line)) for number, line in read_lines(location) if not is_blank(line)]
    if not lines:
        raise StokerError(f"{location} is empty. Write one class name on each line.")
    numbered = [match for _, line in lines if (match := _NUMBERED_NAME.fullmatch(line))]
    if len(numbered) == len({match[1] for match in numbered}) == len(lines):
        names = {int(match[1]): match[2] for match in numbered}
    else:
        names = dict(enumerate(line for _, line in lines))
    first_lines: dict[str, int] = {}
    for (number, _), name in zip(lines, names.values(), strict=False):
        if first_lines.setdefault(name, number) != number:
            raise bad_line(location, number, f"'{name}' is on line {first_lines[name]} too. Rename one of them.")
    return dict(sorted(names.items()))
