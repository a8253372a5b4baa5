"""One class list for all splits, and which splits are Stoker's to make."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from stoker.datasets.entries import Place, Shelf, Source
from stoker.datasets.names import counted, natural_order, some
from stoker.runtime.errors import StokerError
from stoker.spec.data import DEFAULT_SHARE, DataSpec


@dataclass(frozen=True)
class Arrangement:
    classes: list[str]
    places: dict[Shelf, Place]
    shares: dict[str, float]
    """For val and test, the share of the other images that Stoker sets aside."""
    notes: list[str]


def arrange(spec: DataSpec, source: Source, shelves: Counter[Shelf]) -> Arrangement:
    places = source.place(shelves)
    trainable: Counter[str] = Counter()
    for shelf, place in places.items():
        if place.split in (None, "train"):
            trainable[place.label] += shelves[shelf]
    require_classes(spec, trainable)

    spellings = defaultdict(list)
    for name in trainable:
        spellings[_loosely(name)].append(name)
    # `Cat` in val is train's `cat`, unless train has both, as a set of letters would.
    renamed = {
        label: matches[0]
        for _, label in places.values()
        if label not in trainable and len(matches := spellings.get(_loosely(label), [])) == 1
    }
    places = {shelf: Place(split, renamed.get(label, label)) for shelf, (split, label) in places.items()}
    labels = {place.label for place in places.values()}
    classes = [name for name in source.class_order if name in labels] or sorted(labels, key=natural_order)

    notes = list(source.notes)
    if renamed:
        notes.append(f"Matched {some(renamed)} to train's {some(renamed.values())}.")
    if alike := [name for names in spellings.values() if len(names) > 1 for name in names]:
        notes.append(f"{some(alike)} are spelt alike but kept as separate classes.")
    return Arrangement(classes, places, _shares(spec, {place.split for place in places.values()}), notes)


def require_classes(spec: DataSpec, trainable: Mapping[str, int], hint: str = "") -> None:
    """Refuse a dataset that leaves fewer than two classes to tell apart."""
    present = [name for name, count in trainable.items() if count]
    if len(present) < 2:
        found = f"only one class to train on, {some(present)}" if present else "no images to train on"
        fix = hint or "Give each class a folder of its own, or a label of its own in a list."
        raise StokerError(f"{spec.path} has {found}. A classifier needs two classes or more. {fix}")
    second_largest = sorted(trainable.values())[-2]
    if second_largest < (spec.min_per_class or 0):
        raise StokerError(
            f"min_per_class={spec.min_per_class} leaves fewer than two classes in {spec.path}: the second largest "
            f"has {counted(second_largest, 'image')}. Lower it, or add images."
        )


def _loosely(name: str) -> str:
    return name.lstrip("0") if name.isdecimal() else name.casefold()


def _shares(spec: DataSpec, given: set[str | None]) -> dict[str, float]:
    shares = {}
    for split, asked, default in (
        ("val", spec.val, DEFAULT_SHARE),
        ("test", spec.test, DEFAULT_SHARE if None in given else 0.0),
    ):
        if split in given and asked is not None:
            raise StokerError(
                f"{split}={asked:g} would have no effect: {spec.path} brings its own {split} split, "
                f"which is kept as it is. Leave out {split}."
            )
        shares[split] = 0.0 if split in given else default if asked is None else asked
    if sum(shares.values()) >= 1:
        raise StokerError(f"val={shares['val']:g} and test={shares['test']:g} leave nothing to train on. Lower one.")
    return shares
