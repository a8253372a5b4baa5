"""Reads a mask's file as the numbers that it holds, which converting it as a picture would destroy."""

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from stoker.datasets.images.formats import ImageFile, open_with_pillow, opened, orientation_of
from stoker.datasets.images.pictures import UnreadableImage, require_pixels

# A colour is one number: this bit, then red, green and blue. A grey is its level, in whatever mode it is stored.
COLOUR = 1 << 30
MOST_COUNTED = 1024
_STRIP_PIXELS = 1 << 20


class RawMask(NamedTuple):
    values: NDArray[Any]
    """[height, width] of grey levels, colours, or places in the palette."""
    palette: NDArray[np.int32] | None
    is_lossy: bool
    is_upright: bool
    """Whether it has an EXIF rotation of its own, which has been applied."""


class Census(NamedTuple):
    """Which values a mask has."""

    values: list[int]
    """The commonest, if there are very many."""
    pixels: list[int]
    inner: list[int]
    """How many of those pixels have four neighbours of the same value. Those of noise and of blurred edges have not."""
    colours: list[int] | None
    """For a mask with a palette, each value's."""
    is_lossy: bool
    size: tuple[int, int]
    is_upright: bool


def read_mask(file: ImageFile) -> RawMask:
    """Raises UnreadableImage."""
    with opened(file) as (stream, head):
        if head.startswith((b"II", b"MM")):
            return _read_tiff(stream)
        image = open_with_pillow(stream, head)
        return _from_pillow(image, is_lossy=image.format in ("JPEG", "MPO", "AVIF", "HEIF") or head[12:16] == b"VP8 ")


def _read_tiff(stream: BinaryIO) -> RawMask:
    from tifffile import PHOTOMETRIC, TiffFile

    with TiffFile(stream, name="mask") as tiff:
        page = tiff.pages.first
        # Pillow cannot read NumPy's own integers, which are what scikit-image labels with.
        if page.bitspersample > 8 and page.samplesperpixel == 1 and page.photometric != PHOTOMETRIC.PALETTE:
            require_pixels(page.imagewidth, page.imagelength)
            return RawMask(_whole_numbers(page.asarray(maxworkers=1)), None, False, False)
    stream.seek(0)
    image = Image.open(stream, formats=["TIFF"])
    return _from_pillow(image, is_lossy=image.info.get("compression") == "jpeg")


def _from_pillow(image: Image.Image, *, is_lossy: bool) -> RawMask:
    require_pixels(*image.size)
    is_upright = orientation_of(image) != 1
    if is_upright:
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "P":
        table = np.zeros((256, 3), np.uint8)
        given = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
        table[: len(given)] = given
        return RawMask(np.asarray(image), packed(table), False, is_upright)
    if image.mode == "L" or image.mode.startswith(("I", "F")):
        return RawMask(_whole_numbers(np.asarray(image)), None, is_lossy, is_upright)
    return RawMask(_colours(image), None, is_lossy, is_upright)


def packed(colours: NDArray[Any]) -> NDArray[np.int32]:
    red, green, blue = (colours[..., channel].astype(np.int32) for channel in range(3))
    return np.where((red == green) & (red == blue), red, COLOUR | red << 16 | green << 8 | blue)


def unpacked(values: Any) -> NDArray[np.int32]:
    """[..., 3]."""
    values = np.asarray(values, np.int32)[..., None]
    return np.asarray(np.where(values >= COLOUR, values >> np.array([16, 8, 0], np.int32) & 255, values))


def strips(height: int, width: int) -> Iterator[slice]:
    """Rows that are few enough for work on them to take little memory."""
    rows = max(1, _STRIP_PIXELS // width)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def runs_of(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The value and the length of each run. A mask has far fewer runs than pixels."""
    flat = values.ravel()
    is_bound = np.ones(flat.size + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=is_bound[1:-1])
    (bounds,) = is_bound.nonzero()
    return flat[bounds[:-1]], bounds[1:] - bounds[:-1]


def census(mask: RawMask) -> Census:
    height, width = mask.values.shape
    parts = []
    for rows in strips(height, width):
        strip = mask.values[rows]
        is_inner = np.ones(strip.shape, bool)
        for own, flags in ((strip, is_inner), (strip.T, is_inner.T)):
            is_like_next = own[:-1] == own[1:]
            flags[:-1] &= is_like_next
            flags[1:] &= is_like_next
        values, lengths = runs_of(strip)
        parts.append(_totals(values, lengths, np.add.reduceat(is_inner.ravel(), lengths.cumsum() - lengths)))
    values, pixels, inner = _totals(*map(np.concatenate, zip(*parts, strict=True)))
    kept = np.sort(np.argsort(-pixels, kind="stable")[:MOST_COUNTED])
    colours = None if mask.palette is None else mask.palette[values[kept]].tolist()
    counts = values[kept].tolist(), pixels[kept].tolist(), inner[kept].tolist()
    return Census(*counts, colours, mask.is_lossy, (width, height), mask.is_upright)


def _totals(values: NDArray[Any], *counts: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, *(np.bincount(places, each, len(distinct)).astype(np.int64) for each in counts)


def _whole_numbers(values: NDArray[Any]) -> NDArray[Any]:
    if values.ndim != 2:
        raise UnreadableImage("has several channels of more than 8 bits")
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=-1, posinf=-1, neginf=-1)
        # Shares from 0 to 1 are a smoothed mask of two classes.
        values = np.rint(values)
    return values if values.dtype == np.uint8 else values.clip(-1, COLOUR - 1).astype(np.int32)


def _colours(image: Image.Image) -> NDArray[Any]:
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    has_alpha = image.has_transparency_data
    values = np.empty((image.height, image.width), np.int32)
    for rows in strips(image.height, image.width):
        strip = np.asarray(image.crop((0, rows.start, image.width, rows.stop)).convert("RGBA"))
        colours, lengths = runs_of(strip.view(np.uint32))
        values[rows] = packed(colours.view(np.uint8).reshape(-1, 4)).repeat(lengths).reshape(-1, image.width)
    if has_alpha and not (is_painted := np.asarray(image.convert("RGBA").getchannel("A")) > 127).all():
        # What is transparent is background, so strokes in black need another value.
        return values * is_painted if (values * is_painted).any() else is_painted * np.uint8(255)
    return values
