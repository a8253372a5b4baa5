"""Labels that are measurements: one column of numbers or several, each in its own unit."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stoker.api.blocks import Block
from stoker.datasets import labels
from stoker.datasets.catalog import Catalog
from stoker.datasets.findings import overlaps
from stoker.datasets.labels import Counts, Found
from stoker.datasets.names import some
from stoker.datasets.sources.cells import BETWEEN_COLUMNS, are_flags
from stoker.datasets.sources.entries import Place
from stoker.datasets.sources.sheets import bad_line
from stoker.runtime.errors import StokerError
from stoker.tasks.regression.numbers import Column, as_text, read_column
from stoker.tasks.regression.recognition import is_measured

# What a column without a heading is called.
_UNNAMED = "value"
# A value this many times further from the middle than most is probably a code, such as -9999 for none.
_OUTLYING = 20


@dataclass(frozen=True)
class Spread:
    """Of one column in the training split. A network learns the distance from `mean`, in units of `std`."""

    mean: float = 0.0
    std: float = 1.0
    min: float = 0.0
    max: float = 0.0

    @classmethod
    def of(cls, column: NDArray[np.float64]) -> Self:
        # Squares of very large or small values leave float64's range. Dividing by a power of two loses no digit.
        unit = 2.0 ** np.frexp(np.abs(column).max())[1]
        return cls(*map(float, (column.mean(), (column / unit).std() * unit or 1, column.min(), column.max())))


@dataclass
class Target(labels.Target):
    task = "regression"
    noun = "columns"
    names: list[str]
    spreads: list[Spread] = field(default_factory=list)

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["columns"], [Spread(**each) for each in stored["spreads"]])

    @property
    def summary(self) -> str:
        return some(self.names)

    def dump(self) -> dict[str, Any]:
        return {"task": self.task, "columns": self.names, "spreads": list(map(asdict, self.spreads))}

    def encode(self, labels: list[str]) -> NDArray[np.float64]:
        return np.array([label.split(BETWEEN_COLUMNS) for label in labels], np.float64).reshape(-1, len(self.names))

    def caption(self, encoded: Any) -> str:
        return "; ".join(f"{value:.6g}" for value in encoded)

    def translate(self, other: Self, encoded: NDArray[Any]) -> NDArray[Any]:
        if len(self.names) == len(other.names) == 1 and _UNNAMED in (*self.names, *other.names):
            return encoded
        if missing := [name for name in self.names if name not in other.names]:
            raise StokerError(
                f"The model answers with {some(missing)}, and these have {some(other.names)}. "
                "Give the columns the names that it was trained with."
            )
        return encoded[:, [other.names.index(name) for name in self.names]]

    def blocks(self, counts: Counts) -> list[Block]:
        rows = [
            [name, *(as_text(value, each.std) for value in (each.min, each.mean, each.max, each.std))]
            for name, each in zip(self.names, self.spreads, strict=True)
        ]
        columns = ["column", "least", "mean", "most", "standard deviation"]
        return [
            {"kind": "table", "title": "Values", "about": "In the training split.", "columns": columns, "rows": rows}
        ]


class Labels(labels.Labels):
    # What is measured may lie anywhere in the picture.
    resize = "pad"
    target: Target

    @classmethod
    def recognises(cls, found: Found) -> bool:
        names = found.source.columns
        if names is None or found.source.names_file:
            return False
        cells = _cells(found)
        if all(map(are_flags, cells)):
            return False
        verdicts = [
            is_measured(name, each, found.source.delimiter) for name, each in zip(names or [""], cells, strict=True)
        ]
        if all(verdicts) or (verdicts == [False]):
            return bool(verdicts[0])
        if len(names) > 1:
            raise StokerError(
                f"{found.spec.path} has the columns {some(names)}. Name the one to learn with label_column=NAME. For "
                "several, give label_column=[A,B] with task=regression or task=multilabel. In `stoker train`, keys "
                "start with `data.`"
            )
        values = read_column(cells[0], found.source.delimiter).values.values()
        raise StokerError(
            f"The labels in {found.spec.path} are {len(values):,} different numbers from {min(values):g} to "
            f"{max(values):g}, which may be classes or measurements. Say which with task=classification or "
            "task=regression (in a spec, data.task)."
        )

    def __init__(self, found: Found) -> None:
        self._path, self._noun, self.notes = found.spec.path, found.source.noun, []
        if found.spec.labels:
            raise StokerError("labels: has no effect, since it names classes and the task is regression.")
        self.target = Target(found.source.columns or [_UNNAMED])
        if len(set(self.target.names)) < len(self.target.names):
            raise StokerError(f"Two columns of {self._path} have one name: {some(self.target.names)}. Rename one.")
        columns = [read_column(each, found.source.delimiter) for each in _cells(found)]
        self.places = {
            shelf: Place(split, BETWEEN_COLUMNS.join(self._read(found, label, columns)))
            for shelf, (split, label) in found.places.items()
        }

    def _read(self, found: Found, label: str, columns: list[Column]) -> Iterator[str]:
        for name, cell, column in zip(self.target.names, label.split(BETWEEN_COLUMNS), columns, strict=True):
            if cell in column.values and cell != column.unclear:
                yield repr(column.values[cell])
                continue
            problem = f"expected a number{column.unit and f' in {column.unit}'} for '{name}', but found '{cell:.80}'."
            if cell == column.unclear:
                mark = "comma" if "," in cell else "point"
                problem = f"the {mark} in '{cell}' may mark thousands or a fraction. Save '{name}' without the first."
            if where := found.source.first_use.get(label):
                raise bad_line(*where, problem)
            raise StokerError(f"{self._path}: {problem} Name each folder after its value, or give a table.")

    def stratum(self, label: str) -> str:
        return "all"

    def require_learnable(self, trainable: Mapping[str, int], hint: str = "") -> None:
        values = self.target.encode([label for label, count in trainable.items() if count])
        if not len(values):
            raise StokerError(f"{self._path} has no {self._noun}s to train on. {hint}".strip())
        for name, column in zip(self.target.names, values.T, strict=True):
            if column.min() == column.max():
                raise StokerError(
                    f"'{name}' is {column[0]:g} for every training {self._noun} in {self._path}, so there is "
                    f"nothing to learn. {hint or 'Name other columns with label_column.'}"
                )

    def after_decoding(self, catalog: Catalog) -> None:
        catalog.require_learnable()

    def conclude(self, catalog: Catalog) -> Iterator[str]:
        rows = catalog.db.execute("SELECT label FROM images WHERE split = 'train'")
        columns = self.target.encode([label for (label,) in rows]).T
        self.target = replace(self.target, spreads=list(map(Spread.of, columns)))
        everywhere = self.target.encode([label for (label,) in catalog.db.execute("SELECT label FROM images")]).T
        for name, column, whole in zip(self.target.names, columns, everywhere, strict=True):
            low, middle, high = np.percentile(column, [10, 50, 90])
            furthest = whole[np.abs(whole - middle).argmax()]
            if 0 < _OUTLYING * (high - low) < abs(furthest - middle):
                yield (
                    f"Most of '{name}' lies between {low:g} and {high:g}, but it reaches {furthest:g}. "
                    "If that is a slip or stands for a missing value, it would spoil the model or its scores."
                )
        yield from overlaps(catalog, "digest", "label", "with different values, such as {}. Check their labels.")


def _cells(found: Found) -> list[Counter[str]]:
    """For each column, how often each text is in it."""
    columns = [Counter[str]() for _ in found.source.columns or [_UNNAMED]]
    for label, count in found.counted().items():
        for column, cell in zip(columns, label.split(BETWEEN_COLUMNS), strict=True):
            column[cell] += count
    return columns
