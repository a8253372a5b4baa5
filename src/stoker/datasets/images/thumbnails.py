"""Stored images, small enough that a page of them comes in one answer."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_SIDE = 224
# Up to here each pixel is drawn large, and so would JPEG's errors be.
_LOSSLESS_SIDE = 64


def thumbnail(pixels: NDArray[np.uint8], side: int = _SIDE) -> str:
    """A `data:` address. `pixels` is (row, column, channel)."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    image.thumbnail((side, side))
    kind = "png" if image.width <= _LOSSLESS_SIDE else "jpeg"
    image.save(file := BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{b64encode(file.getvalue()).decode()}"
