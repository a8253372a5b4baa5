"""TIFF, which holds anything from a scanned page to a microscope's stack of many channels."""

from contextlib import suppress
from math import prod
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPageSeries

from stoker.datasets.images.pictures import (
    RULES,
    NeedsAction,
    Picture,
    UnreadableImage,
    ask_for_channels,
    from_pillow,
    from_samples,
    pick_channels,
    pick_page,
    require_pixels,
)
from stoker.datasets.images.transparency import is_measured

MOST_BYTES = 2 << 30
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def tiff_header(stream: BinaryIO) -> tuple[tuple[int, int], int]:
    with TiffFile(stream, name="image") as tiff:
        first = tiff.pages.first
        orientation = int(first.tags.valueof("Orientation", 1))
        return (first.imagewidth, first.imagelength), orientation if orientation in range(2, 9) else 1


def read_tiff(stream: BinaryIO, page: int | None, channel: tuple[int, ...] | None, rules: int = RULES) -> Picture:
    with TiffFile(stream, name="image") as tiff:
        series, frames = _pick_page(tiff, page)
        layout = series.keyframe
        require_pixels(layout.imagewidth, layout.imagelength)
        if layout.nbytes > MOST_BYTES:
            raise UnreadableImage(f"a page of {layout.nbytes:,} bytes is past the limit of {MOST_BYTES >> 30} GiB")
        if layout.photometric not in _PLAIN or layout.bitspersample in (1, 2, 4):
            # Palettes, inks and faxes are pictures, not measurements, and Pillow shows them as a viewer does.
            frame = series[frames[0]]
            stream.seek(0)
            image = Image.open(stream, formats=["TIFF"])
            image.seek(frame.index if frame else 0)
            return from_pillow(image, channel, rules)

        colours = 3 if layout.photometric == PHOTOMETRIC.RGB else 1
        has_alpha = layout.samplesperpixel == colours + 1 and any(extra in _ALPHA for extra in layout.extrasamples)
        if has_alpha and rules > 1 and channel and (colours > 1 or max(channel) <= 2):
            has_alpha = False
        each = layout.samplesperpixel - has_alpha
        count = each * len(frames)
        if count > colours and not channel:
            raise NeedsAction(f"has {count} channels. {ask_for_channels(count)}")
        picked = pick_channels(count, channel) if channel and count > 1 else range(count)
        read = {index: _samples(tiff, series, frames[index]) for index in {number // each for number in picked}}
        samples = np.dstack([read[number // each][..., number % each] for number in picked])
        alpha = read[0][..., -1] if has_alpha and len(frames) == 1 else None
        if rules > 1 and alpha is not None and is_measured(samples, alpha):
            raise NeedsAction(
                f"has {count + 1} channels, and the last looks measured although it is tagged as alpha. "
                + ask_for_channels(count + 1)
            )
        missing = _declared_missing(samples, layout.tags.valueof("GDAL_NODATA")) if rules > 1 else None
        if layout.photometric == PHOTOMETRIC.MINISWHITE:
            samples = ~samples if samples.dtype.kind == "u" else -samples
        if missing is not None:
            samples, alpha = np.where(missing, np.nan, samples), None
        layers = from_samples(samples, alpha, int(layout.tags.valueof("Orientation", 1)), rules).layers
        return Picture(layers, None if channel else layout.iccprofile)


def _pick_page(tiff: TiffFile, page: int | None) -> tuple[TiffPageSeries, list[int]]:
    """A page is a slice, a time point or a sheet. Microscopes store each of its channels as a frame of its own."""
    full_size = [series for series in tiff.series if not series.keyframe.is_reduced] or tiff.series
    pages = [(series, frames) for series in full_size for frames in _frames_by_page(series)]
    if not pages:
        raise UnreadableImage("damaged or cut short: the TIFF holds no page")
    return pages[pick_page(len(pages), page)]


def _declared_missing(samples: NDArray[Any], mark: str | None) -> NDArray[np.bool_] | None:
    """Where the value is that GIS programs name in a tag. Images of 8 bits have no scale for it to spoil."""
    if mark and samples.dtype != np.uint8:
        with suppress(ValueError):
            return np.isclose(samples, float(mark), rtol=1e-6, atol=0)
    return None


def _frames_by_page(series: TiffPageSeries) -> list[list[int]]:
    outer = next(count for count in range(series.ndim + 1) if prod(series.shape[:count]) >= len(series))
    frames = np.arange(len(series)).reshape(series.shape[:outer])
    axis = series.axes.find("C", 0, outer)
    by_page = frames.reshape(-1, 1) if axis < 0 else np.moveaxis(frames, axis, -1).reshape(-1, frames.shape[axis])
    return [list(map(int, page)) for page in by_page]


def _samples(tiff: TiffFile, series: TiffPageSeries, frame: int) -> NDArray[Any]:
    """[height, width, samples], whether the file interleaves its samples or stores plane after plane."""
    planes, _, height, width, interleaved = series.keyframe.shaped
    stored = tiff.asarray(key=frame, series=series, maxworkers=1).reshape(planes, height, width, interleaved)
    return np.moveaxis(stored, 0, 2).reshape(height, width, planes * interleaved)
