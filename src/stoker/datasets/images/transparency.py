"""What an alpha band means: a picture's outline, or one more measurement that its writer mislabelled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

WHITE = 255
# In the order of preference.
_GROUNDS = (WHITE, 0, 128)
# A colour within this many levels of the ground is hidden by it, and a ground may hide this share of a picture.
_CLOSE, _BEARABLE = 24, 0.05
_SAMPLE_SIDE = 256


def opaque_value(alpha: NDArray[Any]) -> float:
    return 1.0 if alpha.dtype.kind == "f" else float(np.iinfo(alpha.dtype).max)


def is_measured(samples: NDArray[Any], alpha: NDArray[Any]) -> bool:
    """An outline is nearly all opaque or clear. A soft one, as of a glow, is drawn in one ink or repeats its colour."""
    samples, alpha = _thinned(samples), _thinned(alpha)
    partial = (alpha != 0) & (alpha != opaque_value(alpha))
    if partial.mean() <= 0.5:
        return False
    colours = samples[partial]
    return not ((colours == colours[0]).all() or (colours.max(axis=1) == alpha[partial]).all())


def ground_for(rgba: NDArray[np.uint8]) -> int:
    """The shade to lay a picture over: white, unless that would hide it."""
    pixels = _thinned(rgba).reshape(-1, 4).astype(np.int16)
    colours, weights = pixels[:, :3], pixels[:, 3]
    # A picture that fills its frame, but for its corners, has no outline to lose.
    if weights.mean() > WHITE * (1 - _BEARABLE):
        return WHITE
    hidden = [weights[abs(colours - ground).max(axis=1) < _CLOSE].sum() for ground in _GROUNDS]
    return _GROUNDS[int(np.argmin(np.maximum(hidden, _BEARABLE * weights.sum())))]


def laid_over(rgba: Image.Image, ground: int) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", rgba.size, (ground,) * 3), rgba).convert("RGB")


def _thinned(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels[:: 1 + len(pixels) // _SAMPLE_SIDE, :: 1 + pixels.shape[1] // _SAMPLE_SIDE]
