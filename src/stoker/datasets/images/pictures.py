"""An image at its own size, upright, between a file format's reader and resizing."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from stoker.datasets.images.missing import mark_missing
from stoker.datasets.images.transparency import WHITE, ground_for, is_measured, laid_over, opaque_value
from stoker.runtime.errors import StokerError

MOST_PIXELS = 150_000_000
# A model keeps the rules that its training images were read by. Under 1, every alpha band is laid over white, and a
# mark of missing data is a value like any other.
RULES = 2
NOTHING_MEASURED = "holds no finite values, or only marks of missing data"


class UnreadableImage(StokerError):
    """The file gives no picture. The message is a short reason."""


class NeedsAction(UnreadableImage):
    """The file is sound, but the user must choose or install something. Import stops instead of skipping it."""


class Picture(NamedTuple):
    layers: list[Image.Image]
    """One L, RGB or CMYK image; or, past 8 bits, one or three F images, which are infinite where data is missing."""
    profile: bytes | None = None
    has_fourth_band: bool = False
    """Whether an alpha band that it was laid over looks like a measurement. Only a whole dataset can settle that."""
    patient: str | None = None


def require_pixels(width: int, height: int) -> None:
    if not width * height:
        raise UnreadableImage("has no pixels")
    if width * height > MOST_PIXELS:
        raise UnreadableImage(f"{width:,} x {height:,} pixels is past the limit of {MOST_PIXELS:,}")


def pick_channels(count: int, channel: tuple[int, ...]) -> list[int]:
    if max(channel) > count:
        raise UnreadableImage(f"has {count} channels, so there is no channel {max(channel)}")
    return [number - 1 for number in channel]


def pick_page(count: int, page: int | None) -> int:
    """Its place, from 0."""
    if count == 1:
        return 0
    if page is None:
        raise NeedsAction(f"has {count} pages. Import with page=N to take one of 1 to {count}")
    if page > count:
        raise UnreadableImage(f"has {count} pages, so there is no page {page}")
    return page - 1


def ask_for_channels(count: int) -> str:
    return f"Import with channel=N to take one of 1 to {count} as grey, or with channel=[R,G,B] to take three as colour"


def from_pillow(image: Image.Image, channel: tuple[int, ...] | None, rules: int = RULES) -> Picture:
    image.load()
    # Viewers show a photo whose EXIF block is damaged.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return from_samples(np.asarray(image)[..., None], rules=rules)
    profile, has_fourth_band = image.info.get("icc_profile"), False
    if image.has_transparency_data and rules == 1:
        image = laid_over(image.convert("RGBA"), WHITE)
    elif image.has_transparency_data and not (channel and image.mode == "RGBA"):
        is_rgba, image = image.mode == "RGBA", image.convert("RGBA")
        # Some writers leave the band at zero, which would show nothing at all.
        if image.getchannel("A").getextrema() not in ((0, 0), (255, 255)):
            rgba = np.asarray(image)
            has_fourth_band = is_rgba and is_measured(rgba[..., :3], rgba[..., 3])
            image = laid_over(image, ground_for(rgba))
        image = image.convert("RGB")
    if image.mode not in ("L", "RGB", "RGBA", "CMYK"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    if channel and image.mode != "L":
        return from_samples(np.asarray(image)[..., pick_channels(len(image.getbands()), channel)])
    return Picture([image], profile, has_fourth_band)


def from_samples(
    samples: NDArray[Any], alpha: NDArray[Any] | None = None, orientation: int = 1, rules: int = RULES
) -> Picture:
    """`samples` is [height, width, 1 or 3] of any number type, with NaN where the file says that data is missing."""
    has_fourth_band = False
    if alpha is not None and _is_artwork(samples, alpha, rules):
        artwork = np.dstack([samples, alpha]) >> (8 * alpha.itemsize - 8)
        layers = from_pillow(Image.fromarray(artwork.astype(np.uint8)), None, rules).layers
        has_fourth_band = samples.shape[2] == 3 and is_measured(samples, alpha)
    elif samples.dtype == np.uint8:
        layers = [Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)]
    else:
        # The most negative float64 is a mark, and becomes -inf.
        with np.errstate(over="ignore"):
            values = samples.astype(np.float32)
        if rules > 1:
            if alpha is not None and alpha.any():
                values[alpha == 0] = np.nan
            mark_missing(values)
        finite = np.isfinite(values)
        if not finite.any():
            raise UnreadableImage(NOTHING_MEASURED)
        if rules == 1 and not finite.all():
            values = np.nan_to_num(
                values, nan=values[finite].min(), neginf=values[finite].min(), posinf=values[finite].max()
            )
        layers = [Image.fromarray(plane) for plane in np.moveaxis(values, 2, 0)]
    for layer in layers:
        layer.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(layer, in_place=True)
    return Picture(layers, None, has_fourth_band)


def _is_artwork(samples: NDArray[Any], alpha: NDArray[Any], rules: int) -> bool:
    """What is partly transparent is scaled as a viewer does, unless alpha only cuts the edge off a measurement."""
    if alpha.dtype.kind != "u" or alpha.min() == (opaque := opaque_value(alpha)):
        return False
    if rules == 1 or alpha.itemsize == 1:
        return True
    shown = samples[alpha == opaque]
    return not (np.isin(alpha, (0, opaque)).all() and 0 < shown.max(initial=0) < opaque / 2)
