"""What every kind of source boils down to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from stoker.datasets.sources.sheets import Sheet
from stoker.datasets.sources.walk import File

# All that a source says of an image's split and label: the folders that it lies in, or the cells beside its path.
# What a shelf means is known only once all have been seen: `train` may be a split, or a class of vehicles.
Shelf = tuple[str, ...]


class Entry(NamedTuple):
    file: File
    shelf: Shelf
    group: str | None = None
    problem: str | None = None
    """Why the image is skipped, if that is known before it is read."""


class Place(NamedTuple):
    split: str | None
    """The split that the source itself gives."""
    label: str


class Source(Protocol):
    noun: str
    """What messages call one input."""
    notes: list[str]
    columns: list[str] | None
    """The headings of the labels' columns, which a table may lack. None where folders give the labels."""
    delimiter: str | None
    first_use: dict[str, tuple[str, int]]
    """For each label of a table, the file and the line that first has it."""

    @property
    def names_file(self) -> str | Sheet | None:
        """A file that says what a table's labels stand for: its path, or itself where it may lie in an archive."""

    def entries(self) -> Iterator[Entry]: ...

    def place(self, shelves: Counter[Shelf]) -> dict[Shelf, Place]:
        """What each shelf means. Those that give no label are left out."""

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]: ...
