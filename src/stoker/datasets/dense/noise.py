"""Masks that were saved as JPEG or resized smoothly have false values. This finds the true ones, and restores them."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.dense.mask_files import packed, unpacked

# A value is solid if this share of its pixels lie inside areas of it.
_SOLID = 0.3
# In the channel that differs most: JPEG moves a flat area by less than this, and a blend by less than twice as much.
_NEAR = 24
# Values below this, with 255, are places in a list. Such a mask has no room for noise.
_SMALL = 64
_MOST_THIN_CLASSES = 16
_RARE = 1e-4
_REACH = 2


def true_values(pixels: Counter[int], inner: Counter[int], *, is_lossy: bool) -> list[int] | None:
    """None if the masks are clean. `pixels` and `inner` are as in a `Census`."""
    solid = [value for value, _ in pixels.most_common() if inner[value] >= _SOLID * pixels[value]]
    loose = sorted(pixels.keys() - set(solid), key=lambda value: -pixels[value])
    if min(pixels) < 0 or any(255 < value < 1 << 30 for value in pixels):
        return None
    if not is_lossy:
        if max(pixels.keys() - {255}, default=0) < _SMALL or len(loose) < 3:
            return None
        # Noise lies between true values, or crowds around them. Thin classes do neither.
        some = unpacked(loose[: _MOST_THIN_CLASSES + 1])
        are_crowded = ((abs(some[:, None] - some).max(axis=2) <= 4).sum(axis=1) > 1).mean() > 0.7
        are_blends = are_crowded or (_from_blends(loose, solid) <= _NEAR / 2).mean() > 0.7
        if len(loose) < len(solid) / 2 or (len(loose) <= _MOST_THIN_CLASSES and not are_blends):
            return None
    near, least = min(_NEAR, unpacked(list(pixels)).max() / 4), _RARE * pixels.total()
    found: list[int] = []
    for value in solid:
        is_apart = not found or abs(unpacked(found) - unpacked(value)).max(axis=1).min() > near
        # A blurred edge has flat stretches too, but few.
        is_blend = len(found) > 1 and _from_blends([value], found)[0] <= near and pixels[value] < 20 * least
        if is_apart and not is_blend and inner[value] >= least / 10:
            found.append(value)
    # A thin class has no solid value, but its pixels lie where no blend of the others does.
    while loose and len(found) < _MOST_THIN_CLASSES:
        loose = [value for value, far in zip(loose, _from_blends(loose, found) > 4 * near, strict=True) if far]
        if sum(pixels[value] for value in loose) <= (10 * least if len(found) > 1 else 0):
            break
        found.append(loose[0])
    return found if near < _NEAR else list(dict.fromkeys(map(_rounded, found)))


def _rounded(value: int) -> int:
    """Noise moves the ends of the scale inwards."""
    channels, margin = unpacked(value), 4 if value > 255 else 12
    return int(packed(np.where(channels <= margin, 0, np.where(channels >= 255 - margin, 255, channels))))


def nearest(values: Any, true: list[int]) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """For each of `values`, the place of the nearest of `true`, and whether it is near."""
    differences = unpacked(values)[:, None] - unpacked(true)
    places = (differences**2).sum(axis=2).argmin(axis=1)
    return places, abs(differences[np.arange(len(places)), places]).max(axis=1) <= _NEAR


def restored(values: NDArray[Any], true: list[int]) -> NDArray[np.uint8]:
    """Places in `true`. An edge from 0 to 255 passes through 128, so a pixel takes only a class that is close by."""
    from scipy.ndimage import binary_opening, maximum_filter

    distinct, inverse = np.unique(values, return_inverse=True)
    inverse = inverse.reshape(values.shape)
    places, is_near = nearest(distinct, true)
    mask = places.astype(np.uint8)[inverse]
    if len(true) < 3:
        return mask
    distances = ((unpacked(distinct)[:, None] - unpacked(true)) ** 2).sum(axis=2)
    best, result = np.full(mask.shape, np.inf, np.float32), mask.copy()
    for place in np.unique(places[is_near]):
        is_sure = (is_near & (places == place))[inverse]
        others = [value for at, value in enumerate(true) if at != place]
        if _from_blends([true[place]], others)[0] <= 2 * _NEAR:
            is_sure = binary_opening(is_sure, np.ones((2, 2), bool))
        distance = distances[:, place][inverse]
        is_better = maximum_filter(is_sure, 2 * _REACH + 1) & (distance < best)
        best[is_better], result[is_better] = distance[is_better], place
    return result


def _from_blends(values: list[int], true: list[int]) -> NDArray[np.float64]:
    """How far each value is from the nearest mixture of two of `true`."""
    colours, ends = unpacked(values).astype(float)[:, None], unpacked(true[:32]).astype(float)
    least = np.full(len(values), np.inf)
    for start in ends:
        along = ends - start
        shares = ((colours - start) * along).sum(axis=2) / np.maximum((along**2).sum(axis=1), 1)
        mixed = start + shares.clip(0, 1)[..., None] * along
        least = np.minimum(least, abs(colours - mixed).max(axis=2).min(axis=1))
    return least
