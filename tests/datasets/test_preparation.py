"""Preparation destroys nothing: not the edges, a fourth band, a white drawing, or the scale."""

import json
import sqlite3
from contextlib import closing

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import label

from stoker.datasets.images.masks import MASK
from stoker.datasets.images.pixels import Preparation, UnreadableImage
from stoker.datasets.images.squares import choose_resize
from stoker.datasets.packed import PackedDataset
from tests.datasets.samples import encoded, fill, noise, noted, pixels_of, splits_of, write
from tests.datasets.test_scientific import tiff

DISC = np.hypot(*(np.indices((32, 32)) - 16)) < 9
SNAPSHOTS = [(500, 333), (320, 240), (640, 427), (480, 640), (1024, 768), (300, 300), (1920, 1080), (600, 900)]


def prepare(content, channels=1, **options):
    return Preparation(32, channels, **options).prepare(content)


def as_first_stored(**options):
    return Preparation.parse({"size": 32, "channels": 3, "resize": "crop", **options})


def fill_with(source, make, suffix="tif", count=6):
    for number in range(count):
        write(source / "ab"[number % 2] / f"{number}.{suffix}", make(number))
    return source


@pytest.mark.parametrize("sides", [[(300, 60)], [(40, 90)], SNAPSHOTS])
def test_the_default_keeps_every_corner(source, imported, sides):
    def cornered(number):
        width, height = sides[number % len(sides)]
        pixels = np.full((height, width), 40 + number, np.uint8)
        for rows in (slice(height // 8), slice(-height // 8, None)):
            pixels[rows, : width // 8] = pixels[rows, -width // 8 :] = 255
        return pixels

    for pixels in pixels_of(imported(fill_with(source, cornered, "png", 8))).values():
        assert label(pixels[..., 0] > 200)[1] == 4


def test_only_snapshots_from_many_cameras_are_stretched():
    assert choose_resize(SNAPSHOTS) == "squash"
    assert choose_resize([(640, 480), (480, 640)] * 30) == "pad"
    assert choose_resize([(230 + 37 * number, 700 - 9 * number) for number in range(40)]) == "pad"


@pytest.mark.parametrize(
    "encode",
    [
        lambda bands: tiff(bands, photometric="rgb", extrasamples=["unassalpha"]),
        lambda bands: tiff(bands, photometric="rgb", extrasamples=["unspecified"]),
        lambda bands: tiff(bands.astype(np.uint16) * 9, photometric="rgb", extrasamples=["assocalpha"]),
        lambda bands: tiff(bands / np.float32(255), photometric="rgb", extrasamples=["unassalpha"]),
        encoded,
        lambda bands: imagecodecs.png_encode(bands.astype(np.uint16) * 9),
    ],
)
def test_a_measured_fourth_band_is_asked_about_and_can_be_taken(source, imported, refusal, encode):
    fill_with(source, lambda number: encode(noise(number, (8, 8, 4), 20, 240)))
    assert "4 channels" in (message := refusal(source)) and "channel=[R,G,B]" in message
    for channel in ([4, 1, 2], [1, 2, 3]):
        stored = pixels_of(imported(source, channel=channel))["a/0.tif"]
        bands = noise(0, (8, 8, 4), 20, 240)[..., np.array(channel) - 1]
        assert np.corrcoef(stored.ravel(), bands.ravel())[0, 1] > 0.999


def test_one_translucent_picture_and_soft_glows_are_artwork(source, imported):
    fill(source / "photos", {"a": 3, "b": 3})
    write(source / "photos/a/glass.png", noise(0, (8, 8, 4), 20, 240))
    assert len(pixels_of(imported(source / "photos"))) == 7
    white = np.full((8, 8, 3), 255, np.uint8)
    fill_with(source / "glows", lambda number: np.dstack([white, noise(number, (8, 8), 1, 250)]), "png")
    assert np.array_equal(pixels_of(imported(source / "glows"))["a/0.png"][..., 0], noise(0, (8, 8), 1, 250))


@pytest.mark.parametrize("ink", [255, 240, 128, 0])
@pytest.mark.parametrize("kind", ["RGBA", "LA", "P", "TIFF", "WEBP", "16 bits"])
def test_a_drawing_on_a_transparent_ground_stays_visible(kind, ink):
    rgba = np.dstack([np.full((32, 32, 3), ink), DISC * 255]).astype(np.uint8)
    if kind == "16 bits":
        content = imagecodecs.png_encode(rgba.astype(np.uint16) * 257)
    else:
        image = Image.fromarray(rgba)
        content = encoded(image, kind) if kind in ("TIFF", "WEBP") else encoded(image.convert(kind))
    pixels = prepare(content)[..., 0]
    assert abs(pixels[DISC].mean() - pixels[~DISC].mean()) > 100


def test_black_and_white_inks_both_show():
    inks = np.where(np.arange(32) < 16, 0, 255) * np.ones((32, 1))
    assert set(prepare(encoded(np.dstack([inks, DISC * 255]).astype(np.uint8))).ravel()) == {0, 128, 255}


@pytest.mark.parametrize(
    ("kind", "mark", "tags"),
    [
        (np.float32, -9999, []),
        (np.float32, np.nan, []),
        (np.float32, -3.4e38, []),
        (np.float64, -1.7e308, []),
        (np.float32, 9.97e36, []),
        (np.float32, -1, []),
        (np.int16, -32768, []),
        (np.uint16, 65535, []),
        (np.uint16, 0, []),
        (np.uint16, 4321, [(42113, "s", 0, "4321")]),
    ],
)
def test_marks_of_missing_data_do_not_set_the_scale(source, imported, kind, mark, tags):
    def tile(number):
        values = noise(number, (48, 48), 0, 100, kind) + (2000, 2200)[number % 2]
        values[: 48 if number == 6 else 13] = values[20::7, ::5] = mark
        return tiff(values, extratags=tags)

    dataset = imported(fill_with(source, tile, count=7), size=32)
    pixels = pixels_of(dataset)
    assert 1950 < dataset.preparation.grey_range[0] < dataset.preparation.grey_range[1] < 2350
    low, high = pixels["a/0.tif"], pixels["b/1.tif"]
    assert high[12:].mean() - low[12:].mean() > 100
    assert set(low[:7].ravel()) <= {0, 255} and not set(low[12:].ravel()) & {0, 255}
    assert np.array_equal(dataset.preparation.prepare(source / "a/0.tif"), low)
    assert noted(dataset, "Marks of missing data")
    assert imported(source, previous=dataset, size=32).preparation == dataset.preparation


def test_alpha_that_cuts_the_edge_off_a_measurement_leaves_its_depth(source, imported):
    def tile(number):
        bands = np.dstack([noise(number, (32, 32, 3), 300, 700, int), DISC * 65535]).astype(np.uint16)
        return tiff(bands, photometric="rgb", extrasamples=["unassalpha"])

    pixels = pixels_of(imported(fill_with(source, tile)))["a/0.tif"]
    assert pixels[DISC].std() > 40 and not pixels[~DISC].any()


def test_shapes_on_a_ground_of_zero_stay_visible(source, imported):
    def shape(number):
        return (DISC * noise(number, (32, 32), 1000, 1010, int) * (1 + number % 2)).astype(np.uint16)

    for pixels in pixels_of(imported(fill_with(source, shape, "png"))).values():
        assert pixels[DISC].min() > 20 and not pixels[~DISC].any()


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("img{}.jpg", "img{}.png"),
        ("{}.png", "{}_mask.png"),
        ("cell_{}.png", "cell_Mask_{}.jpg"),
        ("image_{}.jpg", "mask_{}.png"),
        ("ISIC_{}.jpg", "ISIC_{}_segmentation.png"),
        ("images/{}.png", "masks/{}.png"),
        ("images/{}.png", "lung masks/{}.png"),
        ("trout/{}.png", "trout GT/{}.png"),
    ],
)
def test_masks_beside_photos_are_left_out_and_named(source, imported, photo, mask):
    for number in range(8):
        folder = source / "ab"[number % 2]
        write(folder / photo.format(number), noise(number, (32, 32, 3)))
        drawn = np.roll(DISC, number) * np.uint8(255)
        write(folder / mask.format(number), encoded(drawn, "JPEG" if mask.endswith("jpg") else "PNG"))
    # Where masks have folders of their own, the import asks for the task.
    dataset = imported(source, task="classification" if "/" in mask else None)
    assert set(splits_of(dataset)) == {f"{'ab'[number % 2]}/{photo.format(number)}" for number in range(8)}
    assert [each["reason"] for each in dataset.skipped] == [MASK] * 8
    assert noted(dataset, "Left out 8 masks")


def test_a_second_mask_goes_too_and_so_does_that_of_a_drawing(source, imported):
    fill_with(source, lambda number: np.roll(DISC, number) * np.uint8(200), "png")
    for name in ("a/0_mask.png", "a/0_mask_1.png", "b/1_mask.png"):
        write(source / name, DISC.astype(np.uint8))
    assert [each["path"] for each in imported(source).skipped] == ["a/0_mask.png", "a/0_mask_1.png", "b/1_mask.png"]


def test_photos_that_are_named_like_masks_and_drawings_that_look_like_them_stay(source, imported):
    fill(source, {"mask": 3, "images": 3}, shape=(32, 32, 3))
    write(source / "images/0_mask.png", noise("worn", (32, 32, 3)))
    write(source / "images/1.jpg", noise("again", (32, 32, 3)))
    write(source / "images/logo.png", DISC * np.uint8(255))
    assert imported(source).skipped == []


def test_another_depth_is_refused_by_name(source, imported):
    counts = noise("asked", (8, 8), 700, 2400, np.uint16)
    fill(source / "deep", {"a": 3, "b": 3}, shape=(8, 8), low=600, high=2500, dtype=np.uint16)
    fill(source / "plain", {"a": 3, "b": 3}, shape=(8, 8))
    deep, plain = (Preparation.parse(imported(source / name).preparation.dump()) for name in ("deep", "plain"))
    for preparation, content, words in (
        (deep, encoded((counts >> 4).astype(np.uint8)), "depth of 8 bits"),
        (deep, encoded(counts << 4), "another bit depth"),
        (deep, tiff(counts / np.float32(4095)), "another bit depth"),
        (plain, encoded(counts), "depth of 16 bits"),
    ):
        with pytest.raises(UnreadableImage, match=words):
            preparation.prepare(content)
    assert np.array_equal(deep.prepare(tiff(counts.astype(np.float32))), deep.prepare(encoded(counts)))


def test_a_colour_photo_is_the_same_in_either_depth(source, imported):
    fill(source, {"a": 3, "b": 3})
    deep = imagecodecs.png_encode(noise(0).astype(np.uint16) * 257)
    assert np.array_equal(imported(source).preparation.prepare(deep), noise(0))


def test_a_model_from_before_keeps_its_own_preparation():
    white = encoded(np.dstack([DISC * np.uint8(255)] * 4))
    assert (as_first_stored().prepare(white) == 255).all()
    bands = noise(0, (32, 32, 4), 20, 240)
    laid = Image.alpha_composite(Image.new("RGBA", (32, 32), "white"), Image.fromarray(bands)).convert("RGB")
    assert np.array_equal(as_first_stored().prepare(tiff(bands, photometric="rgb")), laid)
    marked = np.where(DISC, -9999, noise(0, (32, 32), 0, 100, np.float32))
    assert as_first_stored().prepare(tiff(marked))[~DISC].min() > 250
    assert Preparation.parse(as_first_stored().dump()) == as_first_stored()


def test_a_version_from_before_lends_its_splits_and_no_pixels(source, imported):
    fill(source, {"a": 9, "b": 9}, shape=(8, 24, 3))
    old = imported(source, resize="crop").folder
    manifest = json.loads((old / "manifest.json").read_text())
    manifest["preparation"] = {"size": 8, "channels": 3, "resize": "crop"}
    (old / "manifest.json").write_text(json.dumps(manifest | {"format": 1, "options": {"path": str(source)}}))
    with closing(sqlite3.connect(old / "index.sqlite")) as index:
        index.executescript("ALTER TABLE images DROP has_marks; ALTER TABLE images DROP patient")
    before = PackedDataset(old)
    new = imported(source, previous=before)
    assert (new.decoded, new.preparation.resize, new.preparation.size) == (18, "pad", 24)
    assert splits_of(new) == splits_of(before)
    assert imported(source, previous=before, resize="crop").decoded == 18
