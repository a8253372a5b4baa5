"""Prepares images for an exported model of masks or boxes. It needs no server, and no torch."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.dense.framing import Framing
from stoker.datasets.dense.scaling import Scaling
from stoker.datasets.images.pixels import UnreadableImage
from stoker.runtime.errors import StokerError


def prepare_tiles(file: str | Path | bytes, metadata: str) -> Iterator[tuple[NDArray[np.float32], list[float]]]:
    """Scale an image and cut it into the tiles that an exported model takes, as `stoker predict` does.

    Args:
        file: The path or the bytes of an image, in any format that Stoker imports.
        metadata: The entry `stoker` of the exported file's metadata.

    Returns:
        For each tile: a batch of one, `[1, channels, height, width]` from 0 to 1, and the left, top, right and bottom
            that it covers in the upright image. Tiles overlap, and one may reach beyond the image.

    Raises:
        StokerError: If the image cannot be read, or if `metadata` is not that of a model of masks or boxes.

    Example:
        >>> session = onnxruntime.InferenceSession("cells.onnx")
        >>> for images, place in stoker.prepare_tiles("a.jpg", session.get_modelmeta().custom_metadata_map["stoker"]):
        ...     boxes, scores = session.run(None, {"images": images})
    """
    try:
        stored = json.loads(metadata)
        scaling, framing = Scaling.parse(stored["preparation"]), Framing.parse(stored["particulars"]["framing"])
    except (ValueError, KeyError, TypeError):
        raise StokerError("Expected the metadata entry 'stoker' of an exported model of masks or boxes.") from None
    try:
        pixels, original = scaling.read_scaled(file)
    except UnreadableImage as error:
        raise StokerError(f"{'The image' if isinstance(file, bytes) else file}: {error}.") from None
    factors = np.divide(original, framing.scaled((pixels.shape[0], pixels.shape[1])))
    for tile in framing.tiles(pixels):
        corners = np.array([tile.origin, np.add(tile.origin, framing.tile)]) * factors
        images = np.ascontiguousarray(tile.pixels.transpose(2, 0, 1)[None], np.float32) / np.float32(255)
        yield images, corners[:, ::-1].ravel().tolist()
