"""The rule that brings 16-bit and floating-point images to 8 bits.

A camera often uses a few hundred of the 65,536 values. Dividing by 257 would make such images black, and stretching
each on its own would erase the differences in brightness between them, so a dataset shares one range.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.images.missing import is_usual_mark
from stoker.datasets.images.pictures import NOTHING_MEASURED, UnreadableImage

Range = tuple[float, float]

# Shares that may fall outside the range at each end: hot pixels within an image, and odd images within a dataset.
STRAY_PIXELS = 0.001
_STRAY_IMAGES = 0.01
WHITE_16 = 65535.0
_CLOSE_ENOUGH = 0.1
# Of the range, at each end, so that a mark of missing data differs from every measured value.
_ROOM_FOR_MARKS = 1 / 8


def measure_range(pixels: NDArray[Any]) -> Range:
    values = pixels[np.isfinite(pixels)]
    if not values.size:
        raise UnreadableImage(NOTHING_MEASURED)
    low, high = np.quantile(values, [STRAY_PIXELS, 1 - STRAY_PIXELS], method="nearest")
    # In a nearly empty image the few odd pixels are the picture.
    return (float(low), float(high)) if low < high else (float(values.min()), float(values.max()))


def shared_range(ranges: NDArray[Any], *, has_marks: bool = False) -> Range:
    """One range for images whose own are the rows of `ranges`."""
    is_empty = (ranges[:, 0] == ranges[:, 1]) & (is_usual_mark(ranges[:, 0]) | (ranges[:, 0] <= 0))
    ranges = ranges if is_empty.all() else ranges[~is_empty]
    black = float(np.quantile(ranges[:, 0], _STRAY_IMAGES, method="nearest"))
    white = float(np.quantile(ranges[:, 1], 1 - _STRAY_IMAGES, method="nearest"))
    if black >= 0 and white <= WHITE_16 and white - black > WHITE_16 / 4:
        # Wider than a 14-bit camera gives, so it is shown as a viewer does.
        return 0.0, WHITE_16
    room = has_marks * _ROOM_FOR_MARKS * (white - black)
    return (black - room, white + room) if black < white else (min(black, 0.0), max(white, WHITE_16))


def is_close(old: Range, new: Range) -> bool:
    """Whether a new version may keep the old range, and with it the pixels that are already decoded."""
    return max(abs(old[0] - new[0]), abs(old[1] - new[1])) <= _CLOSE_ENOUGH * (new[1] - new[0])
