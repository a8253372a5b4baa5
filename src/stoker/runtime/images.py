"""Encode a logged image as PNG, with no imaging library."""

from __future__ import annotations

import io
import struct
import zlib
from pathlib import Path
from typing import Any

from stoker.runtime.errors import StokerError

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}


def encode_image(image: Any) -> tuple[bytes, str]:
    """The bytes and file suffix of a path, a Pillow image, a Matplotlib figure, an array or a tensor."""
    if isinstance(image, (str, Path)):
        image = Path(image).read_bytes()
    if isinstance(image, bytes):
        if not image.startswith((_PNG_SIGNATURE, b"\xff\xd8")):
            raise StokerError("log_image takes PNG and JPEG files. Open other formats with Pillow and log the image.")
        return image, ".png" if image.startswith(_PNG_SIGNATURE) else ".jpg"
    if save := getattr(image, "savefig", None) or getattr(image, "save", None):
        file = io.BytesIO()
        save(file, format="png")
        return file.getvalue(), ".png"
    return _encode_array(image), ".png"


def _encode_array(array: Any) -> bytes:
    shape = tuple(getattr(array, "shape", ()))
    if len(shape) == 2:
        array = array[:, :, None]
    elif len(shape) == 3 and shape[0] in _COLOUR_TYPES and shape[2] not in _COLOUR_TYPES:
        array = array.swapaxes(0, 1).swapaxes(1, 2)
    elif len(shape) != 3 or shape[2] not in _COLOUR_TYPES:
        raise StokerError(f"log_image takes one image shaped HxW, HxWxC or CxHxW with 1, 3 or 4 channels, not {shape}.")
    height, width, channels = array.shape
    scale = 255 if "float" in str(array.dtype) or "bool" in str(array.dtype) else 1
    rows = b"".join(
        b"\0" + bytes(round(min(255, max(0, value * scale))) for value in row)
        for row in array.reshape(height, -1).tolist()
    )
    header = struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    return _PNG_SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", zlib.compress(rows)) + _chunk(b"IEND", b"")


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
