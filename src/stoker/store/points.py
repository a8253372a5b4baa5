"""A metric's points as arrays: packed small for the database, and thinned for a screen."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# One row for each point: the step, the time in milliseconds, the value. A float holds both integers exactly.
Points = NDArray[np.float64]
STEP, TIME, VALUE = 0, 1, 2


def as_points(flat: Sequence[float]) -> Points:
    return np.array(flat, dtype=np.float64).reshape(-1, 3)


def pack(points: Points) -> bytes:
    """Steps and times as differences, and the bytes of each column grouped by significance, compress well."""
    words: NDArray[Any] = np.empty((3, len(points)), dtype="<i8")
    words[:VALUE] = np.diff(points[:, :VALUE].T.astype(np.int64), prepend=0)
    words[VALUE] = points[:, VALUE].astype("<f8").view("<i8")
    return zlib.compress(words.view(np.uint8).reshape(3, -1, 8).transpose(0, 2, 1).tobytes(), 1)


def unpack(packed: bytes) -> Points:
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(3, 8, -1)
    words = np.ascontiguousarray(planes.transpose(0, 2, 1)).view("<i8")[:, :, 0]
    return np.stack([words[STEP].cumsum(), words[TIME].cumsum(), words[VALUE].view("<f8")], axis=1)


def thin(points: Points, most: int) -> Points:
    """Keep the ends and each stretch's lowest and highest point, so that no spike or NaN is lost."""
    if len(points) <= most:
        return points
    width = -(-len(points) // max(1, most // 2 - 1))
    values = np.pad(points[:, VALUE], (0, -len(points) % width), mode="edge").reshape(-1, width)
    starts = np.arange(len(values)) * width
    kept = np.concatenate([[0, len(points) - 1], starts + values.argmin(axis=1), starts + values.argmax(axis=1)])
    return points.take(np.unique(kept), axis=0)
