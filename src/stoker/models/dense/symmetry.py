"""Which mirrors and turns a dataset bears. They multiply a few images of cells or land, but make a 6 a 9."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Features = Callable[[Tensor], list[Tensor]]
# A class that is in fewer crops shows nothing.
_LEAST_CROPS = 4
# The share of the way to another class's look that a change may take a class.
_MOST_CONFUSION = 0.3
# How far a change may move a class's mean place, where a crop's side is 2, and in standard errors.
_MOST_MOVE, _MOST_ERRORS = 0.25, 4


def symmetries(features: Features, crops: Tensor, regions: Tensor, *, is_upright: bool) -> dict[str, Any]:
    """The keys of `augment` under which no class comes to look like another, or leaves its usual place.

    Args:
        features: A trained backbone.
        crops: Its inputs.
        regions: `[crops, classes, rows, columns]`, true where a class is.
        is_upright: Whether the images are photos, which are never turned over.
    """
    regions = regions[:, regions.flatten(2).any(2).sum(0) >= _LEAST_CROPS].float()
    if not regions.shape[1]:
        return {}
    is_present = regions.flatten(2).any(2)[..., None]
    counts, looks = is_present.sum(0), _looks(features, crops, regions)
    spread = looks[is_present[..., 0]].std(0)
    spread = spread + spread.mean() / 10 + 1e-6
    usual = looks.sum(0) / counts / spread
    towards = usual[None] - usual[:, None]

    def bears(change: Callable[[Tensor], Tensor]) -> bool:
        changed = _looks(features, change(crops), change(regions)).sum(0) / counts / spread
        confusion = ((changed - usual)[:, None] * towards).sum(2) / towards.square().sum(2).clamp(min=1e-6)
        moves = _places(change(regions)) - _places(regions)
        mean = moves.sum(0) / counts
        error = ((moves - mean) * is_present).square().sum(0).sqrt() / counts
        has_place = (mean.abs() > _MOST_MOVE) & (mean.abs() > _MOST_ERRORS * error)
        return bool(confusion.max() < _MOST_CONFUSION and not has_place.any())

    across = bears(lambda images: images.flip(3))
    if is_upright or not bears(lambda images: images.flip(2)):
        return {"flip": "horizontal"} if across else {}
    if not (across and bears(lambda images: images.flip(2, 3))):
        return {"flip": "horizontal" if across else "vertical"}
    return {"flip": "both", "turns": True} if bears(lambda images: images.transpose(2, 3)) else {"flip": "both"}


def _looks(features: Features, crops: Tensor, regions: Tensor) -> Tensor:
    """For each crop and class, the mean of its features."""
    looks = []
    for some, own in zip(crops.split(8), regions.split(8), strict=True):
        maps = [each.float().cpu() for each in features(some)]
        looks.append(
            torch.cat([_mean(each, functional.interpolate(own, each.shape[2:], mode="area")) for each in maps], 2)
        )
    return torch.cat(looks)


def _places(regions: Tensor) -> Tensor:
    places = torch.linspace(-1, 1, regions.shape[2])
    grid = torch.stack(torch.meshgrid(places, places, indexing="ij"))
    return _mean(grid.expand(len(regions), -1, -1, -1), regions)


def _mean(maps: Tensor, weights: Tensor) -> Tensor:
    return torch.einsum("bfyx,bcyx->bcf", maps, weights) / weights.sum((2, 3))[..., None].clamp(min=1e-6)
