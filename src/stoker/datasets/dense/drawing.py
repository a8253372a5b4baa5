"""Turns an image's labels, in whatever form they came, into its boxes or its mask, upright and at the stored size."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stoker.datasets.dense.boxes import DONT_CARE, IGNORE, NO_CLASS, STORED_BOX
from stoker.datasets.dense.legend import Legend
from stoker.datasets.dense.mask_files import read_mask, strips
from stoker.datasets.dense.shapes import Shape, Size
from stoker.datasets.images.pictures import UnreadableImage

# What is wrong, and the particulars.
Problems = list[tuple[str, str]]
# For each EXIF orientation: whether to swap the axes of the stored pixels, then to mirror them across, and down.
_TURNS = {2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}
# Tools round differently, so a label may stick out by this many pixels without a word.
SLACK = 2
_LEAST_SIDE = 0.01


class Frame(NamedTuple):
    """The picture that labels were drawn on."""

    size: Size
    orientation: int = 1
    """The EXIF rotation that makes it upright."""


def is_alike(one: Size, other: Size) -> bool:
    """Whether one may be the other resized."""
    small, large = sorted([one, other], key=max)
    return abs(small[0] * large[1] - small[1] * large[0]) <= max(0.01 * small[0] * large[1], max(large))


def to_boxes(
    shapes: Sequence[Shape], classes: Mapping[str, int], frame: Frame, original: Size, problems: Problems
) -> NDArray[np.void]:
    """In pixels of the upright original. `classes` gives NO_CLASS for ignored labels, and lacks a background."""
    swaps, *mirrors = _TURNS.get(frame.orientation, (0, 0, 0))
    shapes = [shape for shape in shapes if shape.flag == DONT_CARE or shape.label in classes]
    units = np.array([(1, 1) if shape.is_relative else frame.size for shape in shapes]).reshape(-1, 1, 2)
    given = np.array([shape.corners() for shape in shapes], np.float64).reshape(-1, 2, 2)
    shares = (given / units)[..., :: -1 if swaps else 1]
    found = np.sort(np.where(mirrors, 1 - shares, shares), axis=1) * original
    inside = found.clip(0, original).round(2)
    has_area, shows = ((np.diff(each, axis=1) > _LEAST_SIDE).all(axis=(1, 2)) for each in (found, inside))
    sticks_out = abs(found - inside).max(axis=(1, 2), initial=0) > SLACK
    boxes: dict[tuple[Any, ...], None] = {}
    for place, (shape, corners) in enumerate(zip(shapes, inside.reshape(-1, 4).tolist(), strict=True)):
        label = NO_CLASS if shape.flag == DONT_CARE else classes[shape.label]
        box = (tuple(corners), label, DONT_CARE if label == NO_CLASS else shape.flag)
        problem = None
        if not has_area[place]:
            problem = "a box has no area, and was left out"
        elif not shows[place]:
            problem = "a box lies outside the image, and was left out"
        elif box in boxes:
            problem = "a box is given twice, and counts once"
        else:
            boxes[box] = None
            problem = "a box sticks out of the image, and was cut to fit" if sticks_out[place] else None
        if problem:
            problems.append((problem, f"{shape.label} at {', '.join(f'{each:.4g}' for each in given[place].ravel())}"))
    return np.array(list(boxes), STORED_BOX)


def painted(
    shapes: Sequence[Shape], classes: Mapping[str, int], frame: Frame, size: Size, problems: Problems
) -> NDArray[np.uint8]:
    """Later shapes cover earlier ones."""
    mask = np.zeros(frame.size[::-1], np.uint8)
    for shape in shapes:
        value = IGNORE if shape.flag == DONT_CARE else classes[shape.label]
        units = np.array(frame.size if shape.is_relative else (1, 1))
        if shape.runs and (shape.runs.corner or shape.runs.size == frame.size):
            is_painted = _paste(mask, *shape.runs.patch(), value)
        elif shape.polygons:
            is_painted = any([_fill(mask, polygon * units, value) for polygon in shape.polygons])  # noqa: C419
        elif shape.box:
            left, top, right, bottom = np.rint(np.array(shape.corners()) * np.tile(units, 2)).clip(0).astype(int)
            # What other shapes cover is known. The rest of this box may be the object or not.
            region = mask[top:bottom, left:right]
            region[region == 0] = IGNORE
            if value != IGNORE:
                problems.append(("an object has a box but no outline that fits, so its box is ignored", shape.label))
            continue
        else:
            is_painted = False
        if not is_painted:
            problems.append(("an outline covers no pixel of the image, and was left out", shape.label))
    return resized_mask(_upright(mask, frame.orientation), size)


def from_files(files: Sequence[tuple[str | bytes, str]], legend: Legend, frame: Frame, size: Size) -> NDArray[np.uint8]:
    """Each file comes with its layer. Raises UnreadableImage."""
    result = None
    for content, layer in files:
        try:
            raw = read_mask(content)
        except UnreadableImage as error:
            raise UnreadableImage(f"its mask is unreadable: {error}") from None
        mask = resized_mask(_upright(legend.apply(raw), 1 if raw.is_upright else frame.orientation), size)
        if layer in legend.layers:
            mask = np.where(mask == 1, np.uint8(legend.names.index(layer)), mask)
        result = mask if result is None else np.where(mask == 0, result, mask)
    return np.zeros(size[::-1], np.uint8) if result is None else result


def _upright(mask: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    swaps, across, down = _TURNS.get(orientation, (0, 0, 0))
    return np.ascontiguousarray((mask.T if swaps else mask)[:: -1 if down else 1, :: -1 if across else 1])


def resized_mask(mask: NDArray[np.uint8], size: Size) -> NDArray[np.uint8]:
    return (
        mask if mask.shape == size[::-1] else np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))
    )


def _paste(mask: NDArray[np.uint8], left: int, top: int, patch: NDArray[np.bool_], value: int) -> bool:
    patch = patch[max(0, -top) :, max(0, -left) :]
    region = mask[max(0, top) :, max(0, left) :][: patch.shape[0], : patch.shape[1]]
    patch = patch[: region.shape[0], : region.shape[1]]
    region[patch] = value
    return bool(patch.any())


def _fill(mask: NDArray[np.uint8], polygon: NDArray[np.float64], value: int) -> bool:
    """The pixels whose centres it encloses. Pillow's polygons include their edges, which fattens small objects."""
    ends = np.ceil([polygon.min(axis=0) - 0.5, polygon.max(axis=0) - 0.5]).clip(0, mask.shape[::-1])
    (left, top), (right, bottom) = ends.astype(int).tolist()
    if left == right or top == bottom:
        return False
    (x0, y0), (x1, y1) = polygon.T, np.roll(polygon, -1, axis=0).T
    is_painted = False
    for rows in strips(bottom - top, max(right - left, len(polygon))):
        centres = top + np.arange(rows.start, rows.stop) + 0.5
        row, edge = np.nonzero((y0 <= centres[:, None]) != (y1 <= centres[:, None]))
        crossings = x0[edge] + (centres[row] - y0[edge]) * (x1[edge] - x0[edge]) / (y1[edge] - y0[edge])
        toggles = np.zeros((len(centres), right - left + 1), bool)
        np.logical_xor.at(toggles, (row, np.ceil(crossings - 0.5).clip(left, right).astype(int) - left), True)
        is_painted |= _paste(mask, left, top + rows.start, np.logical_xor.accumulate(toggles, axis=1)[:, :-1], value)
    return is_painted
