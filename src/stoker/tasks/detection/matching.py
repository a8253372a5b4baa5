"""COCO's matching of found boxes to true ones, and its average precision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

IOU_LEVELS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
MISS, HIT, IGNORED = 0, 1, -1


def overlaps(found: NDArray[Any], true: NDArray[Any], is_crowd: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each pair's IoU. With a crowd, it is the share of the found box that lies inside."""
    one, other = found.astype(np.float64)[:, None], true.astype(np.float64)[None]
    sides = np.minimum(one[..., 2:], other[..., 2:]) - np.maximum(one[..., :2], other[..., :2])
    shared = sides.clip(min=0).prod(-1)
    own, theirs = ((each[..., 2:] - each[..., :2]).prod(-1) for each in (one, other))
    ious: NDArray[np.float64] = shared / np.where(is_crowd, own, own + theirs - shared).clip(min=1e-12)
    return ious


def match(
    found: NDArray[Any], true: NDArray[Any], is_ignored: NDArray[np.bool_], is_single: NDArray[np.bool_]
) -> NDArray[np.int8]:
    """What each found box of one class is at each of `IOU_LEVELS`. They come best first.

    A true box that is ignored is taken for a crowd, unless it `is_single`.
    """
    outcomes = np.full((len(found), len(IOU_LEVELS)), MISS, np.int8)
    if not len(true):
        return outcomes
    ious = overlaps(found, true, is_ignored & ~is_single)
    outcomes[ious[:, is_ignored].max(1, initial=0)[:, None] >= IOU_LEVELS] = IGNORED
    # Of equal overlaps COCO takes the last, and argmax the first.
    ious = ious[:, ~is_ignored][:, ::-1]
    is_free = np.ones((len(IOU_LEVELS), ious.shape[1]), bool)
    for place in np.flatnonzero(ious.max(1, initial=0) >= IOU_LEVELS[0]):
        offers = ious[place] * is_free
        is_hit = offers.max(1) >= IOU_LEVELS
        is_free[is_hit, offers.argmax(1)[is_hit]] = False
        outcomes[place, is_hit] = HIT
    return outcomes


def precision_curves(scores: NDArray[Any], outcomes: NDArray[np.int8], objects: int) -> NDArray[np.float64]:
    """For each of `IOU_LEVELS`, the best precision at each of `RECALL_LEVELS` or beyond. Their mean is the AP."""
    ranked = outcomes[np.argsort(-scores, kind="stable")]
    curves = np.zeros((len(IOU_LEVELS), len(RECALL_LEVELS)))
    for curve, column in zip(curves, ranked.T, strict=True):
        hits = np.cumsum(column[column != IGNORED] == HIT)
        best = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
        curve[:] = np.append(best, 0)[np.searchsorted(hits / objects, RECALL_LEVELS)]
    return curves
