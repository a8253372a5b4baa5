"""A metric's points as arrays: packed small for the database, and thinned for a screen."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# One row for each point: the step, the time in milliseconds, the value. A float holds both integers exactly.
Points = NDArray[np.float64]
Wholes = NDArray[np.int64]
STEP, TIME, VALUE = 0, 1, 2


def as_points(flat: ArrayLike) -> Points:
    return np.asarray(flat, dtype=np.float64).reshape(-1, 3)


def pack(points: Points) -> bytes:
    """Steps and times as differences, and the bytes of each column grouped by significance, compress well."""
    words: NDArray[Any] = np.empty((3, len(points)), dtype="<i8")
    words[:VALUE] = points[:, :VALUE].T
    words[:VALUE, 1:] -= words[:VALUE, :-1]
    words[VALUE] = points[:, VALUE].astype("<f8").view("<i8")
    return _compress(words)


def unpack(packed: bytes) -> Points:
    words = _decompress(packed, 3)
    return np.stack([words[STEP].cumsum(), words[TIME].cumsum(), words[VALUE].view("<f8")], axis=1)


def pack_rising(numbers: Wholes) -> bytes:
    return _compress(np.diff(numbers, prepend=0).astype("<i8")[None])


def unpack_rising(packed: bytes) -> Wholes:
    return _decompress(packed, 1)[0].cumsum(dtype=np.int64)  # type: ignore[no-any-return]


def _compress(words: Wholes) -> bytes:
    planes = words.view(np.uint8).reshape(len(words), -1, 8).transpose(0, 2, 1)
    # The planes hold long runs or noise, so a search for other matches would only cost time.
    compressor = zlib.compressobj(1, memLevel=5, strategy=zlib.Z_RLE)
    return compressor.compress(planes.tobytes()) + compressor.flush()


def _decompress(packed: bytes, columns: int) -> Wholes:
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(columns, 8, -1)
    return np.ascontiguousarray(planes.transpose(0, 2, 1)).view("<i8")[:, :, 0]


def thin(points: Points, most: int) -> Points:
    """Keep the ends and each stretch's lowest and highest point, so that no spike or NaN is lost."""
    if len(points) <= most:
        return points
    width = -(-len(points) // max(1, most // 2 - 1))
    values = np.pad(points[:, VALUE], (0, -len(points) % width), mode="edge").reshape(-1, width)
    starts = np.arange(len(values)) * width
    kept = np.concatenate([[0, len(points) - 1], starts + values.argmin(axis=1), starts + values.argmax(axis=1)])
    return points.take(np.unique(kept), axis=0)
