"""One class list for all splits."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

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
from stoker.datasets.sources.entries import Place
from stoker.runtime.errors import StokerError, did_you_mean
from stoker.tasks.classification.settings import DataKeys

# The largest class against the smallest.
_UNBALANCED = 2


@dataclass
class Target(labels.Target):
    task = "classification"
    noun = "classes"
    names: list[str]

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["classes"])

    def dump(self) -> dict[str, Any]:
        return {"task": self.task, "classes": self.names}

    def encode(self, labels: list[str]) -> NDArray[np.int64]:
        places = {name: place for place, name in enumerate(self.names)}
        return np.array([places[label] for label in labels], np.int64)

    def caption(self, encoded: Any) -> str:
        return self.names[int(encoded)]

    def translate(self, other: Self, encoded: NDArray[Any]) -> NDArray[np.int64]:
        """Classes are matched by name, so the images may hold only some of them, in any order."""
        present = [other.names[place] for place in np.unique(encoded)]
        if unknown := sorted(set(present) - set(self.names)):
            raise StokerError(
                f"The model does not know {some(unknown)}.{did_you_mean(unknown[0], self.names)} It knows "
                f"{some(self.names)}. Rename or remove that class, or train on it with model=run:ID."
            )
        return self.encode(present)[np.unique(encoded, return_inverse=True)[1]]

    def blocks(self, counts: Counts) -> list[Block]:
        bars = [[counts[split].get(name, 0) for split in SPLITS] for name in self.names]
        rows = [[name, *(f"{count:,}" for count in bar)] for name, bar in zip(self.names, bars, strict=True)]
        columns = ["class", *SPLITS]
        return [
            {"kind": "table", "title": "Class balance", "about": "", "columns": columns, "rows": rows, "bars": bars}
        ]


class Labels(labels.Labels):
    target: Target

    def __init__(self, found: Found) -> None:
        self._path, self._keys, source = found.spec.path, cast(DataKeys, found.spec), found.source
        self.notes, self._noun, order = [], source.noun, list[str]()
        names = _class_of_each(found)
        if source.names_file:
            uses = {names[label]: where for label, where in reversed(source.first_use.items())}
            named, order = name_classes(found, dict(sorted(uses.items(), key=lambda use: use[1])), self.notes)
            names = {label: named[name] for label, name in names.items()}
        places = {shelf: Place(split, names[label]) for shelf, (split, label) in found.places.items()}

        spellings = defaultdict(list)
        for name in dict.fromkeys(label for split, label in places.values() if split in (None, "train")):
            spellings[loosely(name)].append(name)
        # `Cat` in val is train's `cat`, unless train has both, as a set of letters would.
        renamed = {
            label: matches[0]
            for _, label in places.values()
            if len(matches := spellings.get(loosely(label), [])) == 1 and label not in matches
        }
        self.places = {shelf: Place(split, renamed.get(label, label)) for shelf, (split, label) in places.items()}
        present = {place.label for place in self.places.values()}
        self.target = Target([name for name in order if name in present] or sorted(present, key=natural_order))
        if renamed:
            self.notes.append(f"Matched {some(renamed)} to train's {some(renamed.values())}.")
        if alike := [name for names in spellings.values() if len(names) > 1 for name in names]:
            self.notes.append(f"{some(alike)} are spelt alike but kept as separate classes.")

    def stratum(self, label: str) -> str:
        return label

    def require_learnable(self, trainable: Mapping[str, int], hint: str = "") -> None:
        present = [name for name, count in trainable.items() if count]
        if len(present) < 2:
            found = f"only one class to train on, {some(present)}" if present else f"no {self._noun}s to train on"
            fix = hint or "Give each class a folder of its own, or a label of its own in a list."
            raise StokerError(f"{self._path} has {found}. A classifier needs two classes or more. {fix}")
        second_largest = sorted(trainable.values())[-2]
        if second_largest < (self._keys.min_per_class or 0):
            raise StokerError(
                f"min_per_class={self._keys.min_per_class} leaves fewer than two classes in {self._path}: the second "
                f"largest has {counted(second_largest, self._noun)}. Lower it, or add {self._noun}s."
            )

    def before_decoding(self, catalog: Catalog) -> None:
        """Those that the previous version held come first, so that a sample stays the same as images are added."""
        if most := self._keys.max_per_class:
            dropped = catalog.db.execute(
                """DELETE FROM images WHERE id IN (SELECT id FROM (
                       SELECT id, row_number() OVER (PARTITION BY label ORDER BY pinned IS NULL, lot, id) AS place
                       FROM images WHERE free) WHERE place > ?)""",
                (most,),
            ).rowcount
            if dropped:
                catalog.notes.append(f"max_per_class={most} left out {counted(dropped, self._noun)}.")

    def after_decoding(self, catalog: Catalog) -> None:
        trainable, least = catalog.require_learnable(), self._keys.min_per_class or 0
        if unreadable := [name for name in self.target.names if name not in trainable]:
            catalog.notes.append(f"Left out {some(unreadable)}: no {self._noun} there could be read.")
        if small := [name for name, count in trainable.items() if count < least]:
            catalog.notes.append(f"min_per_class={least} left out {some(small)}.")
            catalog.db.execute(
                "DELETE FROM images WHERE label IN (SELECT label FROM images GROUP BY label HAVING sum(free) < ?)",
                (least,),
            )
        self.target = Target([name for name in self.target.names if trainable.get(name, -1) >= least])

    def conclude(self, catalog: Catalog) -> Iterator[str]:
        counts = catalog.counts()
        train = +Counter(counts["train"])
        largest, smallest = max(train, key=train.__getitem__), min(train, key=train.__getitem__)
        if train[largest] >= _UNBALANCED * train[smallest]:
            yield (
                f"The classes are unbalanced: '{largest}' has {counted(train[largest], f'training {self._noun}')} and "
                f"'{smallest}' has {train[smallest]:,}. Judge a model by its balanced accuracy."
            )
        for split, by_class in counts.items():
            if any(by_class.values()) and (missing := [name for name, count in by_class.items() if not count]):
                effect = "a model cannot learn them" if split == "train" else "its scores say nothing of them"
                yield f"The {split} split has no {self._noun}s of {some(missing)}, so {effect}."
        yield from overlaps(catalog, "digest", "label", "in more than one class, such as {}. Check their labels.")
        advice = "Check their labels, unless the classes differ in direction or brightness."
        yield from overlaps(catalog, "copies", "label", "in more than one class, such as {}. " + advice)


def _class_of_each(found: Found) -> dict[str, str]:
    """A label is its class, unless it is a row of one-hot columns or a list of one name."""
    reading = read_sets(found) if found.source.columns is not None else None
    if reading and reading.form == "columns":
        for label, names in reading.sets.items():
            if len(names) != 1:
                problem = f"expected one class, but found {some(names) or 'none'}."
                raise found.refusal(label, f"{problem} Mend the line, or set task=multilabel.")
    elif len(found.source.columns or ()) > 1:
        raise StokerError(
            f"{found.spec.path} has the columns {some(found.source.columns or ())}. "
            "Name the one that holds the class with label_column=NAME."
        )
    if reading and reading.form in ("columns", "lists") and set(map(len, reading.sets.values())) == {1}:
        return {label: name for label, (name,) in reading.sets.items()}
    return {label: label for label in found.counted()}
