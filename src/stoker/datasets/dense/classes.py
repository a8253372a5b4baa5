"""Settles a dataset's classes, from the labels of its shapes or the values of its masks."""

from collections import defaultdict
from typing import NamedTuple

from stoker.datasets.dense.boxes import IGNORE, NO_CLASS
from stoker.datasets.dense.collection import Collection
from stoker.datasets.dense.labels import DenseTarget
from stoker.datasets.dense.legend import BACKGROUND, Legend, Tally, fit, settle
from stoker.datasets.dense.overlays import has_background
from stoker.datasets.dense.shapes import class_name
from stoker.datasets.names import natural_order, some
from stoker.runtime.errors import StokerError, did_you_mean

_BACKGROUNDS = ("_background_", "__background__")


class Classes(NamedTuple):
    target: DenseTarget
    places: dict[str, int]
    """For each label of a shape."""
    legend: Legend | None = None


def of_shapes(
    kind: type[DenseTarget], collection: Collection, ignore: list[str], model: DenseTarget | None, notes: list[str]
) -> Classes:
    """In the order of their names, so that every format gives the same."""
    labels = set(collection.used) | (set() if model else set(filter(None, map(class_name, collection.declared))))
    ignored = [name for name in ignore if name != "none"]
    if unknown := [name for name in ignored if name not in labels]:
        hint = did_you_mean(unknown[0], labels)
        raise StokerError(f"ignore: no label is called '{unknown[0]}'. They are {some(sorted(labels))}.{hint}")
    ignored += model.ignored if model else ()
    # A class that only lists call so is a placeholder for 0.
    grounds = {
        label
        for label in labels
        if label in _BACKGROUNDS or (label.casefold() == BACKGROUND and (kind.has_masks or not collection.used[label]))
    }
    names = sorted(labels - grounds - set(ignored), key=natural_order)
    if unused := [name for name in names if not collection.used[name]]:
        notes.append(f"The labels declare {some(unused)}, but no image has any.")
    spellings = defaultdict(list)
    for name in names:
        spellings[name.casefold()].append(name)
    if alike := [name for each in spellings.values() if len(each) > 1 for name in each]:
        notes.append(f"{some(alike)} are spelt alike but kept as separate classes.")
    target = model or kind(
        [BACKGROUND] * kind.has_masks + names, None, tuple(ignored), tuple(collection.numbers.items())
    )
    _require_few(target)
    places = dict(zip(names, target.encode(names).tolist(), strict=True))
    places |= dict.fromkeys(ignored, IGNORE if kind.has_masks else NO_CLASS)
    return Classes(target, places | dict.fromkeys(grounds - set(ignored) if kind.has_masks else (), 0))


def of_masks(
    kind: type[DenseTarget],
    collection: Collection,
    tally: Tally,
    ignore: list[str],
    model: DenseTarget | None,
    notes: list[str],
) -> Classes:
    if not tally.numberings:
        raise StokerError("No image has a mask that can be used.")
    known = Legend.parse(model.legend) if model and model.legend else None
    # Where both these masks and the model's name their values, the names count. Else the values mean what they did.
    file = collection.class_file
    if model and known and not (file and known.has_names and settle(tally, file, [], []).has_names):
        fit(known, tally, ignore)
        return Classes(model, {}, known)
    legend = settle(tally, file, ignore, notes)
    target = model or kind(legend.names, legend.dump(), tuple(legend.ignored))
    _require_few(target)
    if model and not legend.layers:
        # Masks of 0 and 255 suit any model that tells one thing from its background.
        is_binary = len(legend.names) == len(model.names) == 2 and not file
        places = [0, 1] if is_binary else [_place_in(model, name) for name in legend.names]
        legend.places = [IGNORE if place == IGNORE else places[place] for place in legend.places]
    elif model:
        model.encode(legend.layers)
    legend.names = target.names
    return Classes(target, {}, legend)


def _place_in(model: DenseTarget, name: str) -> int:
    if name in model.ignored:
        return IGNORE
    is_ground = name not in model.names and has_background([name]) and has_background(model.names)
    return 0 if is_ground else int(model.encode([name])[0])


def _require_few(target: DenseTarget) -> None:
    if target.has_masks and len(target.names) > IGNORE:
        raise StokerError(f"The labels have {len(target.names):,} classes, and a mask can have {IGNORE}. Merge some.")
