"""Which mirrors and turns a dataset bears. They multiply a few images of cells or land, but make a 6 a 9."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# A class that is in fewer crops shows nothing.
_LEAST_CROPS = 8
# Where a change is told from the original in this share of a class's crops, it makes images that do not occur.
_TOLD = 0.9


def symmetries(features: Callable[[Tensor], list[Tensor]], crops: Tensor, regions: Tensor) -> dict[str, Any]:
    """The keys of `augment` under which each class looks as it did, and lies where it did.

    Args:
        features: A trained backbone.
        crops: Its inputs.
        regions: `[crops, classes, rows, columns]`, true where a class is.
    """
    regions = regions.float()
    is_present = regions.flatten(2).any(2)
    classes = [each for each in range(regions.shape[1]) if is_present[:, each].sum() >= _LEAST_CROPS]
    before = _describe(features, crops, regions)

    def bears(change: Callable[[Tensor], Tensor]) -> bool:
        after = _describe(features, change(crops), change(regions))
        return bool(classes) and not any(
            _is_consistent((one - other)[is_present[:, each], each])
            for one, other in zip(before, after, strict=True)
            for each in classes
        )

    across, down = bears(lambda images: images.flip(3)), bears(lambda images: images.flip(2))
    if across and down:
        return {"flip": "both", **({"turns": True} if bears(lambda images: images.transpose(2, 3)) else {})}
    return {"flip": "horizontal" if across else "vertical"} if across or down else {}


def _describe(features: Callable[[Tensor], list[Tensor]], crops: Tensor, regions: Tensor) -> list[Tensor]:
    """For each crop and class: the mean of its features, and its mean place."""
    looks = []
    for some, own in zip(crops.split(8), regions.split(8), strict=True):
        maps = [each.float().cpu() for each in features(some)]
        looks.append(torch.cat([_mean(each, functional.adaptive_avg_pool2d(own, each.shape[2:])) for each in maps], 2))
    places = torch.linspace(-1, 1, regions.shape[2])
    grid = torch.stack(torch.meshgrid(places, places, indexing="ij")).expand(len(crops), -1, -1, -1)
    return [torch.cat(looks), _mean(grid, regions)]


def _mean(maps: Tensor, weights: Tensor) -> Tensor:
    return torch.einsum("bfyx,bcyx->bcf", maps, weights) / weights.sum((2, 3))[..., None].clamp(min=1e-6)


def _is_consistent(differences: Tensor) -> bool:
    """Whether the other crops' differences tell the direction of each one's."""
    scaled = differences / differences.square().mean(0).sqrt().clamp(min=1e-4)
    return bool(((scaled * (scaled.sum(0) - scaled)).sum(1) > 0).float().mean() >= _TOLD)
