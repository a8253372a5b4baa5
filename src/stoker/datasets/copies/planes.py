"""Arithmetic on batches of thumbnails, which are laid out as [image, channel, row, column]."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

# Four turns, each also mirrored.
ORIENTATIONS = 8
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def luma(images: Planes) -> Planes:
    """[image, row, column]."""
    return images[:, 0] if images.shape[1] == 1 else np.einsum("ncij,c->nij", images, _LUMA)


def oriented(images: Planes, orientation: int) -> Planes:
    return np.rot90(images[..., ::-1] if orientation >= 4 else images, orientation, (-2, -1))


def blurred(images: Planes, sigma: float, side: int | None = None) -> Planes:
    """By `sigma` of their own pixels, and then sampled at `side` places each way."""
    kernel = _kernel(images.shape[-1], side or images.shape[-1], sigma)
    return kernel @ images @ kernel.T


def shrunk(images: Planes, side: int) -> Planes:
    return blurred(images, 0.5 * images.shape[-1] / side, side)


@cache
def _kernel(old: int, new: int, sigma: float) -> Planes:
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    weights = np.exp(-0.5 * ((np.arange(old) - centres[:, None]) / sigma) ** 2)
    # Tiny weights would become denormal numbers, which processors are slow with.
    weights[weights < 1e-4] = 0
    kernel: Planes = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return kernel
