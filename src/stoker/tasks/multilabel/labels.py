"""One list of labels, of which an input has any number."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stoker.api.blocks import Block
from stoker.datasets import labels
from stoker.datasets.catalog import Catalog
from stoker.datasets.class_names import name_classes
from stoker.datasets.findings import overlaps
from stoker.datasets.label_sets import read_sets
from stoker.datasets.labels import Counts, Found
from stoker.datasets.names import SPLITS, counted, loosely, natural_order, some
from stoker.datasets.sources.cells import BETWEEN_COLUMNS
from stoker.datasets.sources.entries import Place
from stoker.runtime.errors import StokerError, did_you_mean

NO_LABEL = "(none)"
_FEW = 10


@dataclass
class Target(labels.Target):
    task = "multilabel"
    noun = "labels"
    names: list[str]
    # For each split, how many inputs have each label.
    positives: dict[str, list[int]] = field(default_factory=dict)
    # How many inputs the training split has.
    trained_on: int = 0

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["classes"], stored["positives"], stored["trained_on"])

    def dump(self) -> dict[str, Any]:
        return {"task": self.task, "classes": self.names, "positives": self.positives, "trained_on": self.trained_on}

    def encode(self, labels: list[str]) -> NDArray[np.uint8]:
        places = {name: place for place, name in enumerate(self.names)}
        encoded = np.zeros((len(labels), len(places)), np.uint8)
        for row, label in zip(encoded, labels, strict=True):
            row[[places[name] for name in _names(label)]] = 1
        return encoded

    def caption(self, encoded: Any) -> str:
        return ", ".join(self.names[place] for place in np.flatnonzero(encoded)) or NO_LABEL

    def translate(self, other: Self, encoded: NDArray[Any]) -> NDArray[np.uint8]:
        """Labels are matched by name, so the inputs may have only some of them, in any order."""
        present = np.flatnonzero(encoded.any(0))
        if unknown := sorted({other.names[place] for place in present} - set(self.names)):
            raise StokerError(
                f"The model does not know {some(unknown)}.{did_you_mean(unknown[0], self.names)} It knows "
                f"{some(self.names)}. Rename or remove that label, or train on it with model=run:ID."
            )
        translated = np.zeros((len(encoded), len(self.names)), np.uint8)
        translated[:, [self.names.index(other.names[place]) for place in present]] = encoded[:, present]
        return translated

    def blocks(self, counts: Counts) -> list[Block]:
        bars = [list(bar) for bar in zip(*(self.positives[split] for split in SPLITS), strict=True)]
        rows = [[name, *(f"{count:,}" for count in bar)] for name, bar in zip(self.names, bars, strict=True)]
        about, columns = "One with several labels counts for each of them.", ["label", *SPLITS]
        return [
            {"kind": "table", "title": "Label balance", "about": about, "columns": columns, "rows": rows, "bars": bars}
        ]


class Labels(labels.Labels):
    may_be_empty = True
    target: Target

    @classmethod
    def recognises(cls, found: Found) -> bool:
        if found.source.columns is None:
            return False
        reading = read_sets(found)
        sizes = set(map(len, reading.sets.values()))
        if len(found.source.columns) > 1 and reading.form != "columns":
            _refuse_other_marks(found, 0.95)
        if reading.is_sure is None:
            example = next(label for label, names in reading.sets.items() if len(names) > 1)
            raise StokerError(
                f"'{example}' in {found.spec.path} may be one class or several labels. Say which with "
                "task=classification or task=multilabel (in a spec, data.task)."
            )
        return bool(reading.is_sure) and sizes != {1}

    def __init__(self, found: Found) -> None:
        self._path, self._noun, self.notes = found.spec.path, found.source.noun, []
        reading = read_sets(found)
        sets, order = reading.sets, list(reading.order)
        if len(set(order)) < len(order):
            raise StokerError(f"Two columns of {self._path} have one name: {some(order)}. Rename one.")
        if len(found.source.columns or ()) > 1 and reading.form != "columns":
            _refuse_other_marks(found, 0.5)
        if found.source.names_file:
            uses = {
                name: where for label, where in reversed(found.source.first_use.items()) for name in sets.get(label, ())
            }
            names, order = name_classes(found, uses, self.notes)
            sets = {label: tuple(names[name] for name in each) for label, each in sets.items()}

        self._sizes: Counter[str] = Counter()
        for label, count in found.counted().items():
            self._sizes.update(dict.fromkeys(sets[label], count))
        spellings: dict[str, list[str]] = {}
        for name in self._sizes:
            spellings.setdefault(loosely(name), []).append(name)
        if alike := [name for each in spellings.values() if len(each) > 1 for name in each]:
            self.notes.append(f"{some(alike)} are spelt alike but kept as separate labels.")
        if unused := [name for name in reading.order if name not in self._sizes and not found.source.names_file]:
            self.notes.append(f"Left out {some(unused)}, which no {self._noun} has.")
        self.target = Target([name for name in order if name in self._sizes] or sorted(self._sizes, key=natural_order))
        self.places = {
            shelf: Place(split, BETWEEN_COLUMNS.join(sorted(sets[label])))
            for shelf, (split, label) in found.places.items()
        }

    def stratum(self, label: str) -> str:
        """The rarest of its labels, which would otherwise be the likeliest to miss a split."""
        return min(_names(label), key=self._sizes.__getitem__, default=NO_LABEL)

    def require_learnable(self, trainable: Mapping[str, int], hint: str = "") -> None:
        if len(present := [label for label, count in trainable.items() if count]) < 2:
            found = f"the same labels for all {self._noun}s" if present else f"no {self._noun}s to train on"
            raise StokerError(f"{self._path} has {found}, so there is nothing to learn. {hint}".strip())

    def after_decoding(self, catalog: Catalog) -> None:
        catalog.require_learnable()

    def conclude(self, catalog: Catalog) -> Iterator[str]:
        names, noun = self.target.names, self._noun
        positives, sizes, bare = {split: Counter[str]() for split in SPLITS}, Counter[str](), 0
        for split, label, count in catalog.db.execute("SELECT split, label, count(*) FROM images GROUP BY 1, 2"):
            positives[split].update(dict.fromkeys(_names(label), count))
            sizes[split] += count
            bare += count * (not label)
        self.target = Target(
            names, {split: [positives[split][name] for name in names] for split in SPLITS}, sizes["train"]
        )
        if bare:
            yield f"Found {counted(bare, noun)} with no label. They teach that none applies: remove any not judged."
        if rare := [name for name in names if 0 < positives["train"][name] < _FEW]:
            yield f"Fewer than {_FEW} training {noun}s have {some(rare)}. Judge a model by its macro F1 too."
        for split in SPLITS:
            if sizes[split] and (missing := [name for name in names if not positives[split][name]]):
                effect = "a model cannot learn them" if split == "train" else "its scores say nothing of them"
                yield f"The {split} split has no {noun}s of {some(missing)}, so {effect}."
        yield from overlaps(catalog, "digest", "label", "with different labels, such as {}. Check their labels.")


def _names(label: str) -> list[str]:
    return label.split(BETWEEN_COLUMNS) if label else []


def _refuse_other_marks(found: Found, most: float) -> None:
    """If more than the share `most` of the cells are 0 or 1, the others are slips, and no labels or measurements."""
    cells = Counter[tuple[str, str]]()
    for label, count in found.counted().items():
        for cell in label.split(BETWEEN_COLUMNS):
            cells[label, cell] += count
    filled = sum(count for (_, cell), count in cells.items() if cell)
    odd = [(label, cell) for label, cell in cells if cell not in ("0", "1")]
    if odd and sum(count for (_, cell), count in cells.items() if cell in ("0", "1")) > most * filled:
        label, cell = odd[0]
        problem = f"expected 0 or 1 in each of {some(found.source.columns or ())}, but found {cell!r}."
        raise found.refusal(label, f"{problem} Mend it, or name the columns to learn with label_column=[A,B].")
