"""A metric's points as arrays, and packed small for the database."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# zlib's format, unpacked twice as fast.
from zlib_ng import zlib_ng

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
    # Each column lies in one piece, since readers work on one at a time.
    columns = words.view("<f8")
    columns[:VALUE] = words[:VALUE].cumsum(axis=1)
    return columns.T


def pack_rising(numbers: Wholes) -> bytes:
    return _compress(np.diff(numbers, prepend=0).astype("<i8")[None])


def unpack_rising(packed: bytes) -> Wholes:
    return _decompress(packed, 1)[0].cumsum(dtype=np.int64)  # type: ignore[no-any-return]


def _compress(words: Wholes) -> bytes:
    return zlib_ng.compress(words.view(np.uint8).reshape(len(words), -1, 8).transpose(0, 2, 1).tobytes(), 2)


def _decompress(packed: bytes, columns: int) -> Wholes:
    planes = np.frombuffer(zlib_ng.decompress(packed), np.uint8).reshape(columns, 8, -1)
    words = np.zeros((columns, planes.shape[-1], 8), np.uint8)
    # Most planes of the steps and times are empty.
    for column, byte in np.argwhere(planes.any(axis=2)):
        words[column, :, byte] = planes[column, byte]
    return words.view("<i8")[:, :, 0]
