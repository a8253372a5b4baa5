"""Marks of missing data, such as -9999, in images of more than 8 bits.

They become -inf or +inf, which no range takes into account, and which end as black or white.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_USUAL = np.array([-99999, -32768, -32767, -9999, -999, 9999, 32767, 65535, 99999], np.float32)
# The ends of a 32-bit type, and the fill values of NetCDF and the like, are past this.
_HUGE = 1e9
# The gap that sets a mark apart, in spans of the other values: for a usual mark, and for zero or any negative number.
_USUAL_GAP, _OTHER_GAP = 0.25, 2


def is_usual_mark(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.isin(values, _USUAL) | (abs(values) >= _HUGE)


def mark_missing(values: NDArray[np.float32]) -> None:
    """In place. Files seldom declare their mark, so it is known by standing far from everything that was measured."""
    values[np.isnan(values)] = -np.inf
    measured = values[np.isfinite(values)]
    if not measured.size:
        return
    ends = np.array([measured.min(), measured.max()])
    if is_usual_mark(ends).any():
        rest = measured[~np.isin(measured, [*_USUAL, *ends[is_usual_mark(ends)]])]
        if not rest.size:
            values[values < 0] = -np.inf
            return
        low, high = float(rest.min()), float(rest.max())
        values[values < low - _USUAL_GAP * (high - low)] = -np.inf
        # Beside one other value, the highest is the white of a drawing.
        if low < high:
            values[values > high + _USUAL_GAP * (high - low)] = np.inf
        measured = values[np.isfinite(values)]
    if (lowest := float(measured.min())) <= 0 and (rest := measured[measured > lowest]).size:
        low, high = float(rest.min()), float(rest.max())
        if low - lowest > _OTHER_GAP * (high - low) > 0:
            values[values == lowest] = -np.inf


def resize_measured(
    layer: Image.Image, size: tuple[int, int], box: tuple[int, int, int, int] | None = None
) -> Image.Image:
    """Resize a layer of mode F. A pixel is the mean of what was measured there, or a mark where little was."""

    def resized(plane: NDArray[Any]) -> NDArray[np.float32]:
        # Bicubic overshoots at edges, which would invent values that no instrument measured.
        image = Image.fromarray(plane.astype(np.float32, copy=False))
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR, box, reducing_gap=3))

    values = np.asarray(layer)
    known = np.isfinite(values)
    if known.all():
        return Image.fromarray(resized(values))
    share = resized(known)
    means = resized(np.where(known, values, 0)) / share.clip(min=0.25)
    marks = np.where(2 * resized(values == np.inf) > 1 - share, np.float32(np.inf), np.float32(-np.inf))
    return Image.fromarray(np.where(share >= 0.25, means, marks))
