"""What the tasks of this family share: their target is a list of classes, and each image has many labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from stoker.api.blocks import Block
from stoker.datasets.catalog import Catalog
from stoker.datasets.dense.boxes import IGNORE, NO_CLASS
from stoker.datasets.labels import Counts, Found, Labels, Target
from stoker.datasets.names import SPLITS, some
from stoker.runtime.errors import StokerError, did_you_mean
from stoker.tasks.registry import TASKS, part


@dataclass
class DenseTarget(Target):
    # Whether its labels are masks, and not boxes.
    has_masks: ClassVar[bool]
    noun = "classes"
    names: list[str]
    legend: dict[str, Any] | None = None
    """What the values in the dataset's mask files stood for."""
    ignored: tuple[str, ...] = ()
    """The labels that were neither learnt nor scored."""
    numbers: tuple[tuple[int, str], ...] = ()
    """What the class numbers in the dataset's label files stood for."""

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        numbers = tuple((number, name) for number, name in stored.get("numbers", ()))
        return cls(stored["classes"], stored.get("legend"), tuple(stored.get("ignored", ())), numbers)

    @property
    def summary(self) -> str:
        return "1 class" if len(self.names) == 1 else super().summary

    def dump(self) -> dict[str, Any]:
        reading = {"legend": self.legend, "ignored": list(self.ignored), "numbers": list(map(list, self.numbers))}
        return {"task": self.task, "classes": self.names, **reading}

    def encode(self, labels: list[str]) -> NDArray[np.int64]:
        places = {name: place for place, name in reversed(list(enumerate(self.names)))}
        if unknown := [label for label in labels if label not in places]:
            raise StokerError(
                f"The model does not know {some(unknown)}.{did_you_mean(unknown[0], self.names)} It knows "
                f"{some(self.names)}. Rename those labels, or leave them out with ignore=[NAME]."
            )
        return np.array([places[label] for label in labels], np.int64)

    def caption(self, encoded: Any) -> str:
        """The classes that an image's boxes or mask have."""
        return ", ".join(self.names[place] for place in np.unique(encoded) if 0 <= place < len(self.names))

    def translate(self, other: Self, encoded: NDArray[Any]) -> NDArray[Any]:
        """A mask, or the classes of boxes."""
        if other.names == self.names:
            return encoded
        none = IGNORE if self.has_masks else NO_CLASS
        present = [place for place in np.unique(encoded).tolist() if place != none]
        table = np.full(max(len(other.names), IGNORE) + 1, none, encoded.dtype)
        table[present] = self.encode([other.names[place] for place in present])
        return np.take(table, encoded)

    def blocks(self, counts: Counts) -> list[Block]:
        """`counts` are of each class's boxes or pixels."""
        bars = [[counts[split][name] for split in SPLITS] for name in self.names]
        totals = [sum(counts[split].values()) for split in SPLITS]
        rows = [[name, *map(self.amount, bar, totals)] for name, bar in zip(self.names, bars, strict=True)]
        title = "Share of the labelled pixels" if self.has_masks else "Boxes"
        return [
            {"kind": "table", "title": title, "about": "", "columns": ["class", *SPLITS], "rows": rows, "bars": bars}
        ]

    def amount(self, count: int, total: int) -> str:
        return f"{count:,}"


class DenseLabels(Labels):
    """A catalog asks this only where each image goes. The classes are known once the labels have been read."""

    kind: ClassVar[type[DenseTarget]]

    def __init__(self, found: Found) -> None:
        self._path, self.places, self.notes = found.spec.path, found.places, []
        self.target = self.kind([])

    def stratum(self, label: str) -> str:
        return label

    def require_learnable(self, trainable: Mapping[str, int], hint: str = "") -> None:
        """That is left to the end of an import, since images that are only evaluated need nothing to train on."""

    def after_decoding(self, catalog: Catalog) -> None:
        pass

    def conclude(self, catalog: Catalog) -> Iterator[str]:
        return iter(())


def dense_targets() -> dict[str, type[DenseTarget]]:
    """By their tasks' names."""
    kinds = {task: getattr(part(task, "labels"), "Target", None) for task in TASKS}
    return {task: kind for task, kind in kinds.items() if kind and issubclass(kind, DenseTarget)}
