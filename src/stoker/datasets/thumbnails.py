"""A stored image as a file for a browser."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from stoker.datasets.packed import images_file
from stoker.runtime.errors import NotFoundError


def thumbnail(folder: Path, split: str, index: int, side: int) -> bytes:
    """A PNG of at most `side` pixels. At its stored size, it holds exactly the pixels that are trained on."""
    images = np.load(images_file(folder, split), mmap_mode="r")
    if not 0 <= index < len(images):
        raise NotFoundError(f"The {split} split has {len(images):,} images, so there is no image {index}.")
    image = Image.fromarray(images[index, ..., 0] if images.shape[-1] == 1 else images[index])
    image.thumbnail((side, side))
    image.save(file := BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
