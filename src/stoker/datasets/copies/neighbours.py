"""Finds the pictures whose outlines are nearest, in any orientation, in a time near to linear in their number.

A random projection tree sorts them into small buckets, within which all pairs are compared.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.copies.planes import ORIENTATIONS, Planes, oriented
from stoker.datasets.copies.thumbnails import OUTLINE_SIDE

Rows = NDArray[np.intp]
Outlines = NDArray[np.float16]

# Up to this many pictures are one bucket.
ALL_PAIRS = 2048
_BUCKET = 256
_CANDIDATES = 2
# The neighbour that stands for a picture's look-alikes. Those before it may be copies that are not known yet.
_CROWD_RANK = 12
_CHUNK = 4096
_PLACES = np.arange(OUTLINE_SIDE**2, dtype=np.float32).reshape(OUTLINE_SIDE, OUTLINE_SIDE)
_TURNS = np.stack([oriented(_PLACES, each).ravel() for each in range(ORIENTATIONS)]).astype(np.intp)
_WAVES = np.cos(np.pi * np.outer(np.arange(OUTLINE_SIDE), np.arange(OUTLINE_SIDE) + 0.5) / OUTLINE_SIDE)
# Only the slow waves, which copies keep best.
_COSINES = np.kron(_WAVES[:5], _WAVES[:5]).T.astype(np.float32)


class Pairs(NamedTuple):
    first: Rows
    second: Rows
    # Of the second, that is most like the first.
    orientation: Rows
    distance: Planes
    crowd: Planes


def buckets(outlines: Outlines, rows: Rows, random: np.random.Generator) -> Iterator[Rows]:
    if len(rows) <= ALL_PAIRS:
        yield rows
        return
    depth = int(np.ceil(np.log2(len(rows) / _BUCKET)))
    directions = np.linalg.qr(random.standard_normal((_COSINES.shape[1], depth)))[0].astype(np.float32)
    projections = np.empty((depth, len(outlines)), np.float16)
    for start in range(0, len(outlines), _CHUNK):
        projections[:, start : start + _CHUNK] = (_unoriented(outlines[start : start + _CHUNK]) @ directions).T
    parts = [rows]
    for projection in projections:
        ordered = (part[projection[part].astype(np.float32).argpartition(len(part) // 2)] for part in parts)
        parts = [half for part in ordered for half in (part[: len(part) // 2], part[len(part) // 2 :])]
    yield from parts


def nearest(outlines: Outlines, bucket: Rows, asking: NDArray[np.bool_], sets: Rows) -> Iterator[Pairs]:
    """For each picture of the bucket that is `asking`, the nearest that are not in its set yet."""
    places = np.flatnonzero(asking[bucket])
    if not len(places):
        return
    own = outlines[bucket].astype(np.float32)
    turned = np.ascontiguousarray(own[:, _TURNS].transpose(1, 2, 0))
    for some in np.array_split(places, -(-len(places) * len(bucket) // _BUCKET**2)):
        each_way, lines = own[some] @ turned, np.arange(len(some))
        likeness = each_way.max(0)
        likeness[sets[bucket[some], None] == sets[bucket]] = -1
        rank = len(bucket) - min(_CROWD_RANK, len(bucket) - 1)
        # Unrelated pictures are a distance of about 1 apart.
        crowd = _distance(np.partition(likeness, rank, axis=1)[:, rank]).clip(max=1)
        for _ in range(_CANDIDATES):
            best = likeness.argmax(1)
            orientation = each_way[:, lines, best].argmax(0)
            yield Pairs(bucket[some], bucket[best], orientation, _distance(likeness[lines, best]), crowd)
            likeness[lines, best] = -1


def _distance(correlation: Planes) -> Planes:
    distance: Planes = np.sqrt((2 - 2 * correlation).clip(min=0))
    return distance


def _unoriented(outlines: Outlines) -> Planes:
    """Mirroring changes the signs of a picture's cosine coefficients, and turning also transposes them."""
    sizes = np.abs(outlines.astype(np.float32) @ _COSINES).reshape(-1, 5, 5)
    across = sizes.swapaxes(1, 2)
    sorted_pairs: Planes = np.where(np.tri(5, dtype=bool), np.maximum(sizes, across), np.minimum(sizes, across))
    return sorted_pairs.reshape(len(sizes), -1)
