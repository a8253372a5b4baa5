"""A long series cut down for a screen, a part at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from stoker.store.points import VALUE, Points

_BLOCK_POINTS = 65_536


def thin(parts: Iterable[Points], count: int, most: int) -> tuple[Points, NDArray[np.float64] | None]:
    """Of `count` points, keep the ends and each stretch's lowest and highest, so that no spike or NaN is lost.

    With them comes the mean of the finite values in each one's stretch, or None if all points are kept.
    """
    if count <= most:
        return np.concatenate([np.empty((0, 3)), *parts]), None
    width = -(-count // max(1, most // 2 - 1))
    kept, means, done = [], [], 0
    for block in _whole_stretches(parts, width):
        starts = np.arange(0, len(block), width)
        values = np.append(block[:, VALUE], np.full(-len(block) % width, block[-1, VALUE])).reshape(-1, width)
        ends = [place - done for place in (0, count - 1) if done <= place < done + len(block)]
        is_kept = np.zeros(len(block), bool)
        is_kept[ends] = is_kept[starts + values.argmin(1)] = is_kept[starts + values.argmax(1)] = True
        (places,) = is_kept.nonzero()
        means.append(_finite_means(block[:, VALUE], starts)[places // width])
        kept.append(block[places])
        done += len(block)
    return np.concatenate(kept), np.concatenate(means)


def _finite_means(values: NDArray[np.float64], starts: NDArray[np.int64]) -> NDArray[np.float64]:
    if (finite := np.isfinite(values)).all():
        counts = np.diff(starts, append=len(values))
    else:
        values, counts = np.where(finite, values, 0), np.add.reduceat(finite, starts, dtype=int)
    with np.errstate(all="ignore"):
        means: NDArray[np.float64] = np.add.reduceat(values, starts) / counts
    return means


def _whole_stretches(parts: Iterable[Points], width: int) -> Iterator[Points]:
    """Blocks whose length is a multiple of `width`, but for the last."""
    waiting, length = [], 0
    for part in parts:
        waiting.append(part)
        if (length := length + len(part)) >= max(width, _BLOCK_POINTS):
            joined, length = np.concatenate(waiting), length % width
            yield joined[: len(joined) - length]
            waiting = [joined[len(joined) - length :]]
    if length:
        yield np.concatenate(waiting)
