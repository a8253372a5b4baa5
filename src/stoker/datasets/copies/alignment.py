"""Undoes a slight crop, shift or rotation between two thumbnails, by the method of Lucas and Kanade."""

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.copies.planes import Planes, luma, shrunk

# Only this much of each side is compared. The rest may have been cut off, or filled in after a rotation.
_MIDDLE = 0.75
# The side, the number of steps there, and the correlation that a pair needs to go on.
_LEVELS = ((12, 4, 0.9), (32, 3, 0.95))
_MOST_CHANGE = 0.3


def aligned(first: Planes, second: Planes) -> tuple[NDArray[np.bool_], Planes, Planes]:
    """Which pairs could be laid over each other, and the middles of those."""
    pairs = np.arange(len(first))
    warps = np.tile(np.eye(2, 3, dtype=np.float32), (len(first), 1, 1))
    for side, steps, least in _LEVELS:
        fixed, moving = (shrunk(luma(each[pairs]), side)[:, None] for each in (first, second))
        warps, correlation = _refined(fixed, moving, warps, steps)
        good = (correlation >= least) & (np.abs(warps - np.eye(2, 3)).max((1, 2)) <= _MOST_CHANGE)
        pairs, warps = pairs[good], warps[good]
        if not len(pairs):
            return np.zeros(len(first), bool), first[:0], second[:0]
    return np.isin(np.arange(len(first)), pairs), _middle(first[pairs]), _warped(second[pairs], warps)


def _refined(fixed: Planes, moving: Planes, warps: Planes, steps: int) -> tuple[Planes, Planes]:
    count, side = len(fixed), fixed.shape[-1]
    middle, places = _middle(fixed), _places(side)
    scale = middle.std((1, 2, 3))[:, None] + 0.01
    slopes = [_middle(np.gradient(fixed, 2 / side, axis=axis)).reshape(count, 1, -1) for axis in (2, 3)]
    jacobian = np.concatenate([each * places for each in slopes], 1) / scale[..., None]
    inverse = np.linalg.inv(jacobian @ jacobian.swapaxes(1, 2) + np.eye(6, dtype=np.float32))
    wanted = _standard(middle)
    for _ in range(steps):
        error = wanted - _standard(_warped(moving, warps))
        warps = warps + (inverse @ (jacobian @ error[..., None])).reshape(count, 2, 3)
    return warps, (wanted * _standard(_warped(moving, warps))).mean(1)


def _standard(images: Planes) -> Planes:
    values = images.reshape(len(images), -1)
    standard: Planes = (values - values.mean(1, keepdims=True)) / (values.std(1, keepdims=True) + 0.01)
    return standard


def _inner(side: int) -> slice:
    margin = round(side * (1 - _MIDDLE) / 2)
    return slice(margin, side - margin)


def _middle(images: Planes) -> Planes:
    return images[..., _inner(images.shape[-1]), _inner(images.shape[-1])]


def _places(side: int) -> Planes:
    """The row, the column and a one for each pixel of the middle, where the whole runs from -1 to 1."""
    along = ((np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1)[_inner(side)]
    rows, columns = np.meshgrid(along, along, indexing="ij")
    return np.stack([rows.ravel(), columns.ravel(), np.ones(rows.size, np.float32)])


def _warped(images: Planes, warps: Planes) -> Planes:
    count, channels, side, _ = images.shape
    at = ((warps @ _places(side) + 1) * (side / 2) - 0.5).clip(0, side - 1.001)
    whole = at.astype(np.int32)
    down, across = (at - whole.astype(np.float32)).swapaxes(0, 1)[:, :, None]
    planes = np.arange(count * channels).reshape(count, channels, 1) * side * side
    corner, flat = planes + (whole[:, 0] * side + whole[:, 1])[:, None], images.ravel()
    upper, lower = (flat[row] + across * (flat[row + 1] - flat[row]) for row in (corner, corner + side))
    warped: Planes = (upper + down * (lower - upper)).reshape(_middle(images).shape)
    return warped
