"""Small images, and folders of them."""

import io
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real images in ../shared/data are absent")
SPLITS = ("train", "val", "test")


def noise(key, shape=(8, 8, 3), low=0, high=256, dtype=np.uint8):
    """Pixels that are the same for the same key, and differ for any other."""
    return np.random.default_rng(zlib.crc32(str(key).encode(errors="replace"))).integers(low, high, shape).astype(dtype)


def encoded(pixels, format="PNG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, format, **options)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else encoded(content))
    return path


def fill(root, counts, start=0, **options):
    """`counts` maps a folder to its number of images. Returns their paths from `root`."""
    paths = [f"{folder}/{number}.png" for folder, count in counts.items() for number in range(start, start + count)]
    for path in paths:
        write(root / path, noise(path, **options))
    return paths


def splits_of(dataset):
    return {path: name for name in SPLITS for path in dataset.split(name).paths}


def pixels_of(dataset):
    splits = map(dataset.split, SPLITS)
    return {path: image for split in splits for path, image in zip(split.paths, split.images, strict=True)}


def content_of(dataset):
    """All that training sees, to compare two imports."""
    splits = map(dataset.split, SPLITS)
    return dataset.classes, [(split.images.tobytes(), split.labels.tolist()) for split in splits]


def noted(dataset, words):
    return any(words in note for note in dataset.notes)
