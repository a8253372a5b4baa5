import io
import itertools
import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from stoker.datasets.images import formats
from stoker.datasets.images.pixels import Preparation, UnreadableImage
from tests.datasets.samples import SHARED, encoded, fill, needs_shared, noise, write

RED, GREEN, BLUE, WHITE, BLACK = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255] * 3, [0] * 3
QUARTERS = np.array([[RED, GREEN], [BLUE, WHITE]], np.uint8).repeat(16, axis=0).repeat(16, axis=1)
FORMATS = SHARED / "formats"


def prepare(content, size=32, channels=3, **options):
    return Preparation(size, channels, **options).prepare(content)


def distance(one, other):
    return np.abs(one.astype(int) - other).mean()


def heic(pixels):
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(file)
    return file.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "HEIC"])
def test_a_format_is_read_by_its_content_and_refused_when_cut_short(tmp_path, format):
    def encode(pixels):
        return heic(pixels) if format == "HEIC" else encoded(pixels, format)

    assert distance(prepare(write(tmp_path / "a b é.JPG", encode(QUARTERS))), QUARTERS) < 8
    whole = encode(noise(format, (64, 64, 3)))
    for length in (5, 30, len(whole) // 2):
        with pytest.raises(UnreadableImage):
            prepare(whole[:length])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation_is_applied(format):
    exif = Image.Exif()
    exif[274] = 6
    assert distance(prepare(encoded(np.rot90(QUARTERS), format, exif=exif)), QUARTERS) < 8


def test_a_damaged_exif_block_or_profile_does_not_lose_the_photo():
    content = encoded(QUARTERS, "PNG", exif=b"Exif\0\0nonsense", icc_profile=b"nonsense")
    assert np.array_equal(prepare(content), QUARTERS)


@pytest.mark.parametrize(("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("P", "TIFF")])
def test_inks_and_palettes(mode, format):
    assert distance(prepare(encoded(Image.fromarray(QUARTERS).convert(mode), format)), QUARTERS) < 3


def test_an_embedded_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # With its red and blue primaries exchanged, the profile says that the first channel is blue.
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    for format in ("PNG", "TIFF"):
        assert distance(prepare(encoded(QUARTERS, format, icc_profile=swapped)), QUARTERS[..., ::-1]) < 1


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_transparency_shows_white_and_not_the_colour_beneath(format):
    alpha = np.zeros((32, 32), np.uint8)
    alpha[:16] = 255
    pixels = prepare(encoded(np.dstack([QUARTERS, alpha]), format))
    assert np.array_equal(pixels[:16], QUARTERS[:16])
    assert (pixels[16:] == 255).all()
    assert (prepare(encoded(np.dstack([alpha * 0, alpha]), format), channels=1)[..., 0] == 255 - alpha).all()


def test_colour_becomes_luminance_for_a_grey_model():
    assert prepare(encoded(QUARTERS), channels=1)[::16, ::16, 0].tolist() == [[76, 150], [29, 255]]


@pytest.mark.parametrize(
    ("resize", "left_edge", "black_rows"),
    [("crop", BLUE, 0), ("half-crop", GREEN, 12), ("pad", RED, 16), ("squash", RED, 0)],
)
def test_resize_modes(resize, left_edge, black_rows):
    stripes = np.array([[RED, GREEN, BLUE]], np.uint8).repeat([8, 12, 52], axis=1).repeat(24, axis=0)
    pixels = prepare(encoded(stripes), size=24, resize=resize)
    assert pixels[12, 0].tolist() == left_edge
    assert (pixels == BLACK).all(axis=(1, 2)).sum() == black_rows


def test_a_sliver_still_gives_a_square():
    for resize in ("crop", "squash", "pad", "half-crop"):
        assert prepare(encoded(noise(0, (1, 999))), resize=resize).shape == (32, 32, 3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_pixel_count_is_refused_from_the_header(side):
    content = bytearray(encoded(noise(0)))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UnreadableImage, match="limit of 150,000,000"):
        prepare(bytes(content))


def test_heic_without_its_extra_is_skipped_and_named(source, imported, monkeypatch):
    fill(source, {"a": 2, "b": 2})
    write(source / "a/phone.HEIC", heic(QUARTERS))
    formats._register_heif.cache_clear()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert imported(source).skipped == [{"path": "a/phone.HEIC", "reason": formats.NO_HEIC}]


@needs_shared
@pytest.mark.parametrize(
    "pattern",
    [
        "exif-orientation/Landscape_*",
        "exif-orientation/Portrait_*",
        "avif/kimono*",
        "avif/fox*[0g].[aj]*[fg]",
        "pillow-samples/hopper*",
        "pillow-samples/*cmyk*",
        "pillow-samples/tiff_16bit_RGB*",
        "pillow-samples/16bit*",
    ],
)
def test_real_files_of_one_picture_look_alike(pattern):
    pictures = [prepare(path) for path in sorted(FORMATS.glob(pattern)) if "monochrome" not in path.name]
    assert len(pictures) > 1
    assert pictures[0].std() > 10
    assert all(distance(one, other) < 8 for one, other in itertools.pairwise(pictures))


@needs_shared
def test_every_real_format_imports(imported):
    dataset = imported(FORMATS, size=32)
    assert dataset.skipped == []
    assert sum(sum(counts.values()) for counts in dataset.counts.values()) > 200
    assert any({"pngsuite/basi2c16.png", "pngsuite/basn2c16.png"} <= set(copies) for copies in dataset.duplicates)
