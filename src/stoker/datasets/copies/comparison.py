"""Tells copies from look-alikes, for a batch of pairs of thumbnails that are the same way up.

Saving, resizing and brightening change a picture a little everywhere, and only take detail away. A look-alike differs
in one place, or has fine detail of its own, such as a sensor's noise, or is no nearer than many others are.

A distance is the root mean square of a difference, as a share of the picture's standard deviation.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.copies.alignment import aligned
from stoker.datasets.copies.planes import Planes, blurred, luma, shrunk

Flags = NDArray[np.bool_]

# However crowded its surroundings are, a copy may be this far.
NEAR = 0.06
# Otherwise it is within this share of the distance to the picture's look-alikes.
SHARE_OF_CROWD = 0.28
_CLIPPED = 245
_MOST_GAIN = 2.2
# Fine detail counts up to this many times a picture's median, or in a flat picture up to this many shades.
_STRONG_DETAIL, _FAINT_DETAIL = 4, 1.5


class _Difference(NamedTuple):
    distance: Planes
    # At the worst place, against the contrast there.
    peak: Planes
    # The same at the places that differ much, but not most.
    usual: Planes
    # Whether they agree in colour, and roughly in contrast.
    is_plausible: Flags


def are_copies(first: Planes, second: Planes, crowd: Planes) -> Flags:
    """`crowd` is the distance at which each pair's look-alikes lie."""
    distance, peak, usual, is_plausible = _difference(first, second)
    stand_out = is_plausible & (distance <= SHARE_OF_CROWD * crowd) & (peak <= 4 * crowd)
    faint = is_plausible & ~stand_out & (distance <= NEAR) & (peak <= np.minimum(0.5, 5 * usual + 0.02))
    copies: Flags = stand_out | faint
    if copies.any():
        copies[copies] = _own_noise(first[copies], second[copies]) <= np.where(stand_out[copies], 0.25, 0.15)
    return copies


def are_moved_copies(first: Planes, second: Planes) -> Flags:
    """Slightly cropped or rotated. Any two discs match that way, so it takes a texture that both have."""
    kept, first, second = aligned(first, second)
    copies = np.zeros(len(kept), bool)
    if kept.any():
        distance, peak, _, is_plausible = _difference(first, second)
        one, other, both = _fine_detail(first, second)
        shared = np.quantile(both / np.sqrt((one + 0.5) * (other + 0.5)), 0.4, axis=1)
        copies[kept] = is_plausible & (distance <= 0.2) & (peak <= 2) & (shared >= 0.5)
    return copies


def _difference(first: Planes, second: Planes) -> _Difference:
    """What is left at half the size, once the darker picture has been given the other's tones."""
    side = first.shape[-1]
    first, second = (shrunk(each, max(min(side, 8), side // 2)) for each in (first, second))
    if first.shape[1] > 1:
        is_grey = np.minimum(*(np.ptp(each, axis=1).max((1, 2)) for each in (first, second))) < 2
        first[is_grey], second[is_grey] = luma(first[is_grey])[:, None], luma(second[is_grey])[:, None]
    swap = (first.mean((1, 2, 3)) > second.mean((1, 2, 3)))[:, None, None, None]
    dark, bright = np.where(swap, second, first), np.where(swap, first, second)
    left = bright - _toned(dark, bright)
    shades, rest = luma(bright), luma(left)
    spread = shades.std((1, 2)) + 0.01
    contrast = np.sqrt(blurred((shades - blurred(shades, 1.5)) ** 2, 1.5))
    excess = np.sort((np.abs(rest) / (6 + contrast)).reshape(len(rest), -1), axis=1)
    tint = np.abs(blurred(left - rest[:, None], 2, 8)).max((1, 2, 3))
    gain = spread / (luma(dark).std((1, 2)) + 0.01)
    is_plausible = (tint <= 8 + 0.5 * spread) & (gain <= _MOST_GAIN) & (gain >= 1 / _MOST_GAIN)
    usual = excess[:, int(0.95 * excess.shape[1])]
    return _Difference(rest.std((1, 2)) / spread, excess[:, -1], usual, is_plausible)


def _toned(dark: Planes, bright: Planes) -> Planes:
    """`dark` through the parabola that brings it nearest to `bright`, which may have been clipped at white."""
    given, wanted = dark.reshape(len(dark), -1) / 128 - 1, bright.reshape(len(dark), -1)
    terms = np.stack([np.ones_like(given), given, given * given], 1)
    weighted = terms * np.where(wanted < _CLIPPED, np.float32(1), np.float32(0.02))[:, None]
    normal = (weighted @ terms.swapaxes(1, 2)).astype(float) + 1e-3 * np.eye(3)
    curve = np.linalg.solve(normal, weighted @ wanted[..., None]).astype(np.float32)
    toned: Planes = (curve.swapaxes(1, 2) @ terms).clip(0, 255).reshape(dark.shape)
    return toned


def _fine_detail(first: Planes, second: Planes) -> tuple[Planes, ...]:
    """In small windows: each picture's variance, and their covariance. Smooth slopes and edges count for little."""
    one, other = (np.diff(np.diff(luma(each), axis=1), axis=2) / 2 for each in (first, second))
    # Or a few sharp outlines, which any two drawings of a ring share, would outweigh all that lies between them.
    usual = np.median(np.maximum(np.abs(one), np.abs(other)), (1, 2), keepdims=True)
    limit = np.maximum(_FAINT_DETAIL, _STRONG_DETAIL * usual)
    one, other = one.clip(-limit, limit), other.clip(-limit, limit)
    products = np.stack([one * one, other * other, one * other], dtype=np.float32)
    return tuple(blurred(each, 1.5, max(1, each.shape[-1] // 4)).reshape(len(each), -1) for each in products)


def _own_noise(first: Planes, second: Planes) -> Planes:
    """The share of places at which the pictures are about as grainy as each other, with different grain."""
    one, other, both = _fine_detail(first, second)
    own = np.minimum(one, other) - both > 0.35 * np.maximum(one, other) + 0.2
    share: Planes = own.mean(1, dtype=np.float32)
    return share
