"""Deals a version's inputs into folds: grouped, stratified, and the same every time."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.units import Units, read_units
from stoker.runtime.errors import StokerError
from stoker.runtime.folds import Fold

Rows = NDArray[np.intp]


@lru_cache(maxsize=8)
def fold_rows(folder: Path, fold: Fold, val: float) -> dict[str, Rows]:
    """A fold's splits, as places among all inputs. Test is the fold itself, and val this share of the rest."""
    units = read_units(folder)
    if units is None:
        raise StokerError(
            "data.folds: this dataset was imported by an earlier Stoker, which did not keep its groups and copies. "
            "Give its source instead of its name."
        )
    if (count := len(np.unique(units.unit))) < fold.total:
        raise StokerError(
            f"data.folds: {fold.total} folds need as many groups or different inputs, and there are only {count}. "
            "Ask for fewer."
        )
    if fold.number > fold.total:
        raise StokerError(f"There is no fold {fold.number} of {fold.total}.")
    everything = np.arange(len(units.unit))
    is_held_out = _deal(units, everything, [1 / fold.total] * fold.total) == fold.number - 1
    rest = everything[~is_held_out]
    is_val = _val_rows(units, rest, val) if val else np.zeros(len(rest), bool)
    return {"train": rest[~is_val], "val": rest[is_val], "test": everything[is_held_out]}


def _val_rows(units: Units, rows: Rows, share: float) -> NDArray[np.bool_]:
    """If every unit overshoots the share, the smallest goes that leaves each stratum something to train on."""
    is_val: NDArray[np.bool_] = _deal(units, rows, [1 - share, share]) == 1
    if is_val.any():
        return is_val
    unit, stratum = units.unit[rows], units.stratum[rows]
    names, sizes = np.unique(unit, return_counts=True)
    choices = (unit == name for name in names[sizes.argsort(kind="stable")])
    return next((each for each in choices if np.isin(stratum[each], stratum[~each]).all()), is_val)


def _deal(units: Units, rows: Rows, shares: Sequence[float]) -> Rows:
    """Each row's part. The largest units go first, each to the part that most lacks its strata."""
    _, unit_of, sizes = np.unique(units.unit[rows], return_inverse=True, return_counts=True)
    turns = np.full(len(sizes), len(units.turn))
    np.minimum.at(turns, unit_of, units.turn[rows])
    strata = units.stratum[rows][unit_of.argsort(kind="stable")].tolist()
    ends, totals = sizes.cumsum().tolist(), Counter(strata)
    held, filled = [Counter[int]() for _ in shares], [0] * len(shares)
    parts = np.zeros(len(sizes), np.intp)
    for unit in np.lexsort((turns, -sizes)).tolist():
        contents = Counter(strata[ends[unit] - sizes[unit] : ends[unit]])
        costs = [
            (sum(n * (own[each] + n / 2) / totals[each] ** 2 for each, n in contents.items()) / share, size / share)
            for own, size, share in zip(held, filled, shares, strict=True)
        ]
        parts[unit] = part = costs.index(min(costs))
        held[part].update(contents)
        filled[part] += contents.total()
    return parts[unit_of]
