"""Opens a file by what it holds, whatever its name says."""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import ExifTags, Image, UnidentifiedImageError

from stoker.datasets.images.pictures import (
    MOST_PIXELS,
    RULES,
    Picture,
    UnreadableImage,
    from_pillow,
    from_samples,
    pick_channels,
    require_pixels,
)
from stoker.datasets.sources.walk import DICOM_MARK, is_marked_dicom

# Its path, or its bytes.
ImageFile = str | Path | bytes

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "JPEG2000")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
NO_HEIC = "reading HEIC needs the heic extra: pip install 'stoker[heic]'"
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_PNG_DEPTH = 24
# Older files have no preamble, and start with an early element of the group 0002 or 0008.
_BARE_DICOM = re.compile(rb"[\x02\x08]\0[\0-\x18]\0|\0\x08\0[\0-\x18]")

# MOST_PIXELS is the limit here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Their complaints name no file. One that matters ends in UnreadableImage, which does get a name.
logging.getLogger("tifffile").addHandler(logging.NullHandler())
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def read_picture(
    file: ImageFile, page: int | None, channel: tuple[int, ...] | None, enough: int, rules: int = RULES
) -> Picture:
    """A JPEG may come back smaller than it is, which is much quicker, but with sides of `enough` pixels or more."""
    with opened(file) as (stream, head):
        if _is_dicom(head):
            from stoker.datasets.images.dicoms import read_dicom

            return read_dicom(stream, page, channel)
        if head.startswith(_TIFF_MARKS):
            from stoker.datasets.images.tiffs import read_tiff

            return read_tiff(stream, page, channel, rules)
        image = open_with_pillow(stream, head)
        require_pixels(*image.size)
        if image.format == "PNG" and head[_PNG_DEPTH] == 16 and (image.mode != "I;16" or image.has_transparency_data):
            return _read_deep_png(stream, channel, rules)
        image.draft(None, (enough, enough))
        return from_pillow(image, channel, rules)


class Header(NamedTuple):
    size: tuple[int, int]
    """The width and height of the pixels as they are stored."""
    orientation: int = 1
    """EXIF's: how they are turned to be upright."""

    @property
    def upright(self) -> tuple[int, int]:
        return self.size if self.orientation < 5 else self.size[::-1]


def read_header(file: ImageFile) -> Header:
    with opened(file) as (stream, head):
        if _is_dicom(head):
            from stoker.datasets.images.dicoms import dicom_sides

            return Header(dicom_sides(stream))
        if head.startswith(_TIFF_MARKS):
            from stoker.datasets.images.tiffs import tiff_header

            return Header(*tiff_header(stream))
        image = open_with_pillow(stream, head)
        return Header(image.size, orientation_of(image))


def orientation_of(image: Image.Image) -> int:
    # Viewers show a photo whose EXIF block is damaged.
    with suppress(Exception):
        # A PNG's own method would decode it.
        if (found := Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)) in range(2, 9):
            return int(found)
    return 1


@contextmanager
def opened(file: ImageFile) -> Iterator[tuple[BinaryIO, bytes]]:
    try:
        with io.BytesIO(file) if isinstance(file, bytes) else open(file, "rb") as stream:  # noqa: PTH123
            head = stream.read(DICOM_MARK.stop)
            if not head:
                raise UnreadableImage("the file is empty")
            stream.seek(0)
            yield stream, head
    except (UnreadableImage, ImportError):
        raise
    except UnidentifiedImageError:
        raise UnreadableImage("not an image in a format that Stoker reads") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"has more pixels than the limit of {MOST_PIXELS:,}") from None
    except Exception as error:
        # Decoders meet damage with every kind of exception.
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableImage(f"cannot be read: {error.strerror.lower()}") from None
        raise UnreadableImage(f"damaged or cut short: {str(error).strip() or type(error).__name__:.120}") from None


def _is_dicom(head: bytes) -> bool:
    return is_marked_dicom(head) or bool(_BARE_DICOM.match(head))


def open_with_pillow(stream: BinaryIO, head: bytes) -> Image.Image:
    if head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS and b"avif" not in head[:64]:
        _register_heif()
        return Image.open(stream, formats=["HEIF"])
    return Image.open(stream, formats=_FORMATS)


@cache
def _register_heif() -> None:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise UnreadableImage(NO_HEIC) from None
    register_heif_opener()


def _read_deep_png(stream: BinaryIO, channel: tuple[int, ...] | None, rules: int) -> Picture:
    """Pillow keeps only the high byte of 16-bit colour, which is black where the range is narrow."""
    from imagecodecs import png_decode

    stream.seek(0)
    samples = png_decode(stream.read())
    colours = 1 if samples.shape[2] < 3 else 3
    if channel and colours > 1 and rules > 1:
        colours = samples.shape[2]
    picked = pick_channels(colours, channel) if channel and colours > 1 else range(colours)
    alpha = samples[..., colours] if samples.shape[2] > colours else None
    return from_samples(samples[..., picked], alpha, rules=rules)
