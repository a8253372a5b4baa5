"""Prepares images for an exported model, by the code that `stoker predict` uses. It needs no server, and no torch."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.images.pixels import Preparation, UnreadableImage
from stoker.runtime.errors import StokerError

_SQUARING = {
    "crop": "scale it to cover the square and keep the centre",
    "squash": "stretch all of it to the square",
    "pad": "scale all of it to fit the square, and centre it on black",
    "half-crop": "crop half of its excess, scale it to fit the square, and centre it on black",
}


def prepare_image(file: str | Path | bytes, metadata: str) -> NDArray[np.float32]:
    """Read an image as an exported model's training images were read.

    Args:
        file: The path or the bytes of an image, in any format that Stoker imports.
        metadata: The entry `stoker` of the exported file's metadata.

    Returns:
        A batch of one image, `[1, channels, size, size]`, from 0 to 1.

    Raises:
        StokerError: If the image cannot be read or has a bit depth that the model would misread, or if `metadata` is
            not that of a model of images.

    Example:
        >>> session = onnxruntime.InferenceSession("flowers.onnx")
        >>> images = stoker.prepare_image("photo.jpg", session.get_modelmeta().custom_metadata_map["stoker"])
        >>> (probabilities,) = session.run(None, {"images": images})
    """
    try:
        preparation = Preparation.parse(json.loads(metadata)["preparation"])
        if "particulars" in json.loads(metadata):
            raise StokerError("A model of masks or boxes takes tiles. Use stoker.prepare_tiles.")
    except (ValueError, KeyError, TypeError):
        raise StokerError(
            "Expected the metadata entry 'stoker' of an exported model of images, from this Stoker or an older one."
        ) from None
    try:
        pixels = preparation.prepare(file)
    except UnreadableImage as error:
        raise StokerError(f"{'The image' if isinstance(file, bytes) else file}: {error}.") from None
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32) / np.float32(255)


def in_words(preparation: Preparation) -> str:
    """The main steps of `prepare_image`, for a program in another language."""
    steps = [f"Turn an image upright, then {_SQUARING[preparation.resize]}."]
    if preparation.channel:
        steps.append(f"Take its channels {list(preparation.channel)}, counted from 1.")
    for kind, ends in (("grey", preparation.grey_range), ("colour", preparation.colour_range)):
        if ends:
            steps.append(
                f"In a {kind} image of more than 8 bits, scale the values so that {ends[0]:.9g} is 0 and "
                f"{ends[1]:.9g} is 1, and clip them."
            )
    if preparation.depths != ("more",):
        steps.append("Divide values of 8 bits by 255.")
    return " ".join(steps)
