"""What a task tells the importer: whether a source's labels are its own, what they mean, and how they are stored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from stoker.datasets.sources.cells import NO_VALUE
from stoker.datasets.sources.entries import Place, Shelf, Source
from stoker.datasets.sources.sheets import bad_line
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec, Resize
from stoker.spec.task_keys import require_taken
from stoker.tasks.registry import DEFAULT_TASK, TASKS, part

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from stoker.api.blocks import Block
    from stoker.datasets.catalog import Catalog

# For each split, how many inputs each stratum has.
Counts = dict[str, dict[str, int]]


class Target(ABC):
    """What a model is to answer. It is stored with a dataset, and with every model that learns from it."""

    task: ClassVar[str]
    # What `names` name, such as "classes".
    noun: ClassVar[str]
    # One for each of a network's outputs.
    names: list[str]

    @staticmethod
    def load(stored: Mapping[str, Any]) -> Target:
        target: Target = part(stored.get("task", DEFAULT_TASK), "labels").Target.parse(stored)
        return target

    @property
    def summary(self) -> str:
        """Such as "5 classes"."""
        return f"{len(self.names):,} {self.noun}"

    @classmethod
    @abstractmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self: ...

    @abstractmethod
    def dump(self) -> dict[str, Any]:
        """Its keys in a dataset's manifest and in a model's metadata, `task` among them."""

    @abstractmethod
    def encode(self, labels: list[str]) -> NDArray[Any]:
        """Labels as they are stored, one row for each."""

    @abstractmethod
    def caption(self, encoded: Any) -> str:
        """One stored label, as text."""

    @abstractmethod
    def translate(self, other: Self, encoded: NDArray[Any]) -> NDArray[Any]:
        """Labels that `other` encoded, as this would have. Refuses those that it has no answer for."""

    @abstractmethod
    def blocks(self, counts: Counts) -> list[Block]:
        """What the dataset's labels look like."""


@dataclass(frozen=True)
class Found:
    """A source's labels as text, before a task has made anything of them."""

    spec: DataSpec
    source: Source
    places: dict[Shelf, Place]
    # How many inputs each shelf has.
    shelves: Counter[Shelf]

    def counted(self) -> Counter[str]:
        labels: Counter[str] = Counter()
        for shelf, place in self.places.items():
            labels[place.label] += self.shelves[shelf]
        return labels

    def refusal(self, label: str, problem: str) -> StokerError:
        """An error that names the first line with this label."""
        where = self.source.first_use.get(label)
        return bad_line(*where, problem) if where else StokerError(f"{self.spec.path}: {problem}")


class Labels(ABC):
    """One source's labels, as a task reads them."""

    # How an image is made square unless the spec says. None leaves it to the images.
    resize: ClassVar[Resize | None] = None
    # Whether a table's cell for the label may hold nothing.
    may_be_empty: ClassVar[bool] = False
    target: Target
    # With each label as `target` encodes it.
    places: dict[Shelf, Place]
    notes: list[str]

    @classmethod
    def recognises(cls, found: Found) -> bool:
        """Whether the labels are plainly this task's. Where they may be or not, it raises an error that asks."""
        return False

    @abstractmethod
    def __init__(self, found: Found) -> None: ...

    @abstractmethod
    def stratum(self, label: str) -> str:
        """Each stratum is split on its own."""

    @abstractmethod
    def require_learnable(self, trainable: Mapping[str, int], hint: str = "") -> None:
        """`trainable` counts the inputs of each label outside any val or test split that the source brings."""

    def before_decoding(self, catalog: Catalog) -> None:  # noqa: B027
        """May leave inputs out."""

    @abstractmethod
    def after_decoding(self, catalog: Catalog) -> None:
        """Unreadable inputs have gone, and this may leave out more."""

    @abstractmethod
    def conclude(self, catalog: Catalog) -> Iterator[str]:
        """Once the splits are drawn: completes `target`, and yields what the user should know."""


def read_labels(spec: DataSpec, source: Source, shelves: Counter[Shelf], task: str | None = None) -> Labels:
    """As `task` reads them, or else the spec's, or else the one that recognises them."""
    found = Found(spec, source, source.place(shelves), shelves)
    # Other tasks have a family that finds their targets itself.
    readers = {name: part(name, "labels").Labels for name in TASKS if hasattr(part(name, "labels"), "Labels")}
    recognised = (name for name, reader in readers.items() if reader.recognises(found))
    task = task or spec.task or next(recognised, DEFAULT_TASK)
    require_taken(spec.dump(), "DataKeys", task)
    if not found.places:
        raise StokerError(f"{spec.path} has no labelled {source.noun}s.")
    kind: type[Labels] = part(task, "labels").Labels
    # Among several columns, the task knows what an empty cell means.
    for label in source.first_use if not kind.may_be_empty and len(source.columns or ()) <= 1 else ():
        # Texts may well be sorted into `N/A` or `null`, and `nan` is a language.
        if not label or (source.noun == "image" and NO_VALUE.fullmatch(label)):
            problem = f"this {source.noun} has no class or value{label and f' (found {label!r})'}."
            raise found.refusal(label, f"{problem} Add one or remove the line, or for no label set task=multilabel.")
    return kind(found)


def trainable_labels(labels: Labels, shelves: Counter[Shelf]) -> Counter[str]:
    trainable: Counter[str] = Counter()
    for shelf, place in labels.places.items():
        if place.split in (None, "train"):
            trainable[place.label] += shelves[shelf]
    return trainable
