import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from sklearn.datasets import load_digits

from stoker.datasets.copies.search import find_copies
from tests.datasets.samples import noted, splits_of, write


def photo(seed, size=(120, 90)):
    """Colours at three scales, as a photo has them."""
    random = np.random.default_rng(seed)
    layers = [
        weight * np.asarray(Image.fromarray(random.integers(0, 256, (n, n, 3), np.uint8)).resize(size, Image.BICUBIC))
        for n, weight in ((4, 0.55), (12, 0.25), (48, 0.2))
    ]
    return Image.fromarray(sum(layers).astype(np.uint8))


def saved(image, quality=60):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


CHANGES = {
    "saved": saved,
    "smaller": lambda image: saved(image.resize((image.width * 2 // 3, image.height * 2 // 3)), 85),
    "squashed": lambda image: image.resize((150, 150)),
    "brighter": lambda image: saved(ImageEnhance.Brightness(image).enhance(1.25), 85),
    "gamma": lambda image: saved(image.point(lambda shade: 255 * (shade / 255) ** 0.6), 85),
    "mirrored": lambda image: saved(ImageOps.mirror(image), 85),
    "turned": lambda image: image.rotate(90, expand=True),
    "grey": lambda image: image.convert("L"),
    "cropped": lambda image: image.crop((5, 2, image.width - 3, image.height - 4)),
    "tilted": lambda image: image.rotate(3, Image.BILINEAR),
}


def sets_of(images):
    pictures = [np.atleast_3d(np.asarray(image)) for image in images]
    return find_copies(pictures, np.full(len(pictures), -1), max(pictures[0].shape), pictures[0].shape[2])


def scan(random):
    image = Image.new("L", (96, 96), 20)
    draw, (x, y) = ImageDraw.Draw(image), random.uniform(34, 62, 2)
    draw.ellipse([14, 8, 82, 88], 110, 230, 4)
    draw.ellipse([x - 3, y - 3, x + 3, y + 3], 150)
    noisy = np.asarray(image.filter(ImageFilter.GaussianBlur(1))) + random.normal(0, 5, (96, 96))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def spot(random):
    """Many lie at the same place, and differ only in brightness and noise."""
    image, (x, y) = Image.new("L", (32, 32), 40), random.integers(10, 22, 2)
    ImageDraw.Draw(image).ellipse([x - 8, y - 8, x + 8, y + 8], int(random.integers(100, 160)))
    return Image.fromarray((np.asarray(image) + random.normal(0, 3, (32, 32))).astype(np.uint8))


def ring(random):
    """Any two fit once they are moved and scaled."""
    image, (x, y), radius = Image.new("L", (96, 96)), random.uniform(36, 60, 2), random.uniform(20, 32)
    ImageDraw.Draw(image).ellipse([x - radius, y - radius, x + radius, y + radius], None, 255, 8)
    return image


def grainy_disc(random):
    """Many have the same outline, and differ only in the noise around it."""
    image, radius = Image.fromarray(random.normal(60, 12, (24, 24, 3)).astype(np.uint8)), random.integers(4, 10)
    ImageDraw.Draw(image).ellipse([12 - radius, 12 - radius, 12 + radius, 12 + radius], "white")
    return image


def invoice(number):
    page = Image.new("L", (200, 200), "white")
    ImageDraw.Draw(page).text(
        (8, 8), "Payment is due in thirty days\n" * 9 + f"Total {number * 7919 % 100000}", "black"
    )
    return page


def test_every_kind_of_copy_is_found_and_stays_in_one_split(source, imported):
    for number in range(24):
        write(source / f"{'ab'[number % 2]}/{number}-original.png", np.asarray(photo(number)))
        for name, change in CHANGES.items():
            write(source / f"{'ab'[number % 2]}/{number}-{name}.png", np.asarray(change(photo(number))))
    dataset = imported(source, resize="pad")
    splits = splits_of(dataset)
    assert [len(paths) for paths in dataset.near_duplicates] == [1 + len(CHANGES)] * 24
    assert all(len({(path.split("-")[0], splits[path]) for path in paths}) == 1 for paths in dataset.near_duplicates)
    assert all(dataset.sizes.values()) and noted(dataset, "264 images are near-duplicates, in 24 sets")
    assert dataset.leaked("test") == []


def test_a_copy_of_a_copy_joins_its_set():
    wide = photo(99, (400, 100))
    pan = [wide.crop((left, 0, left + 100, 100)) for left in range(0, 60, 4)]
    sets = sets_of([*pan, *(photo(number, (100, 100)) for number in range(30))])
    assert sets.tolist() == [0] * 15 + list(range(15, 45))


def test_copies_are_found_among_thousands():
    random = np.random.default_rng(0)
    coarse = (Image.fromarray(random.integers(0, 256, (7, 7), np.uint8)) for _ in range(5000))
    images = [image.resize((28, 28), Image.BICUBIC) for image in coarse]
    sets = sets_of([*images, *(saved(image.rotate(90), 75) for image in images[:200])])
    assert sets[:5000].tolist() == list(range(5000))
    assert (sets[5000:] == np.arange(200)).sum() >= 198


@pytest.mark.parametrize("kind", ["digits", "large digits", "scans", "spots", "invoices", "colours"])
def test_look_alikes_are_not_joined(kind):
    random = np.random.default_rng(0)
    digits = [Image.fromarray((digit * 15).astype(np.uint8)) for digit in load_digits().images]
    shades = np.asarray(photo(0).convert("L"))[..., None]
    images = {
        "digits": lambda: digits,
        "large digits": lambda: [digit.resize((64, 64), Image.BICUBIC) for digit in digits[:500]],
        "scans": lambda: [scan(random) for _ in range(80)],
        "spots": lambda: [spot(random) for _ in range(200)],
        "invoices": lambda: [invoice(number) for number in range(1, 40)],
        "colours": lambda: [
            (shades * tint).astype(np.uint8) for tint in ((1, 0.3, 0.3), (0.2, 0.8, 0.2), (0.3, 0.4, 1))
        ],
    }[kind]()
    assert sets_of(images).tolist() == list(range(len(images)))


@pytest.mark.parametrize("draw", [ring, grainy_disc])
def test_drawings_of_one_shape_do_not_run_together(draw):
    random = np.random.default_rng(0)
    # A few are each other's mirror image, to the pixel, or leave hardly any ground to differ in.
    assert len(set(sets_of([draw(random) for _ in range(150)]))) >= 138


def test_a_copy_of_one_scan_among_its_look_alikes_is_found():
    random = np.random.default_rng(0)
    scans = [scan(random) for _ in range(40)]
    assert sets_of([*scans, saved(scans[3], 85), ImageOps.mirror(scans[7])]).tolist() == [*range(40), 3, 7]


def test_classes_that_are_each_others_mirror_are_split_evenly(source, imported):
    for number in range(30):
        write(source / f"left/{number}.png", np.asarray(photo(number)))
        write(source / f"right/{number}.png", np.asarray(ImageOps.mirror(photo(number))))
    assert imported(source).counts["test"] == {"left": 3, "right": 3}


def test_a_class_that_is_all_one_picture_can_still_be_split(source, imported):
    for number in range(60):
        brighter = ImageEnhance.Brightness(photo(number % 2)).enhance(0.8 + number / 200)
        write(source / f"{'ab'[number % 2]}/{number}.png", np.asarray(brighter))
    dataset = imported(source)
    assert dataset.counts["test"] == {"a": 3, "b": 3} and noted(dataset, "scores will look too good")


def test_a_leak_in_the_sources_splits_is_known_and_val_takes_no_part(source, imported):
    for number in range(30):
        for name, image in (("a", photo(number)), ("b", saved(photo(number)))):
            write(source / f"train/{number % 2}/{number}{name}.png", np.asarray(image))
    for number in range(26, 34):
        write(source / f"test/{number % 2}/{number}.png", np.asarray(CHANGES["mirrored"](photo(number))))
    dataset = imported(source)
    leaked = [dataset.split("test").paths[place] for place in dataset.leaked("test")]
    assert sorted(leaked) == ["test/0/26.png", "test/0/28.png", "test/1/27.png", "test/1/29.png"]
    assert dataset.sizes["val"] and dataset.leaked("val") == []
    assert noted(dataset, "near-duplicates of 4 images in more than one split")


def test_copies_keep_their_side_across_versions_even_once_the_original_has_gone(source, imported):
    for number in range(40):
        write(source / f"{number % 2}/{number}.png", np.asarray(photo(number)))
    first = imported(source)
    before = splits_of(first)
    for number in range(40):
        write(source / f"{number % 2}/{number}.new.png", np.asarray(saved(photo(number))))
        if number < 15:
            (source / f"{number % 2}/{number}.png").unlink()
    second = imported(source, previous=first)
    assert all(split == before[path.replace(".new", "")] for path, split in splits_of(second).items())
    write(source / "0/other.png", np.asarray(photo(77)))
    third = imported(source, previous=second)
    assert third.decoded == 1 and third.near_duplicates == second.near_duplicates and len(third.near_duplicates) == 25
