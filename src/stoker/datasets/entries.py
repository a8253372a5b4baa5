"""What every kind of source boils down to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from stoker.datasets.walk import File

# All that a source says of an image's split and class: the folders that it lies in, or the cells beside its path.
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
    notes: list[str]
    class_order: list[str]
    """The order of the classes, where the source states one."""

    def entries(self) -> Iterator[Entry]: ...

    def place(self, shelves: Counter[Shelf]) -> dict[Shelf, Place]:
        """What each shelf means. Those that name no class are left out."""

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]: ...
