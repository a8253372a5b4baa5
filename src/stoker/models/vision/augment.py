"""Augmentation of a whole batch on its device. Each image's draws come from its own seed, on the CPU."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from stoker.models.vision.inputs import to_grey
from stoker.spec.augment import AugmentSpec
from stoker.training.batches import to_device
from stoker.training.seeds import derive_each

_DRAWS = (
    *("flip_x", "flip_y", "turns", "rotate", "shift_x", "shift_y", "area", "aspect", "left", "top"),
    *("brightness", "contrast", "saturation", "noise", "shrink", "place_x", "place_y"),
)
_WIDEST_CROP = 4 / 3
_NOISE_OFFSETS = 2**20
Draws = dict[str, NDArray[np.float64]]


class Changes(NamedTuple):
    """What was drawn for a batch, on its device. None where a change is turned off."""

    # What `affine_grid` adds up for each pixel: a term for its column and one for its row.
    terms: Tensor | None = None
    # Of brightness, contrast and saturation.
    factors: Tensor | None = None
    noise_offsets: Tensor | None = None
    # Under mixup, how much of each image is its own. The rest is the image before it.
    shares: Tensor | None = None


class Augmenter:
    """Drawing needs the host and applying does not, so that a CUDA graph can hold it."""

    def __init__(self, spec: AugmentSpec, device: torch.device) -> None:
        self._spec, self._device = spec, device
        self._noise: Tensor | None = None

    def draw(self, seeds: Tensor, size: int) -> Changes:
        spec, drawn = self._spec, {}
        draws = _draw(seeds) if spec.changes_images else {}
        if spec.flip or spec.turns or spec.rotate or spec.shift or spec.crop or spec.shrink:
            warps = self._warps(draws, size)
            drawn["terms"] = warps[:, :, :2, None] * ((2 * np.arange(size) + 1) / size - 1)
            drawn["terms"][:, :, 1] += warps[:, :, 2:]
        if spec.color:
            colors = np.stack([draws["brightness"], draws["contrast"], draws["saturation"]])
            drawn["factors"] = 1 + spec.color * _signed(colors)
        if spec.noise:
            drawn["noise_offsets"] = np.floor(draws["noise"] * _NOISE_OFFSETS)
        if alpha := spec.mixup:
            shares = np.array([np.random.default_rng(seed).beta(alpha, alpha) for seed in seeds.tolist()])
            drawn["shares"] = np.maximum(shares, 1 - shares)
        return Changes(**{name: self._send(values) for name, values in drawn.items()})

    def apply(self, images: Tensor, changes: Changes) -> Tensor:
        """`images` are floats from 0 to 1, and so is the result."""
        spec = self._spec
        if changes.terms is not None:
            # All of the geometry is one resampling. Moves by whole pixels stay sharp.
            columns, rows = changes.terms.unbind(2)
            grid = (columns.unsqueeze(2) + rows.unsqueeze(3)).permute(0, 2, 3, 1)
            mode = "bilinear" if spec.rotate or spec.crop or spec.shrink else "nearest"
            images = functional.grid_sample(images, grid, mode, padding_mode="border", align_corners=False)
        if changes.factors is not None:
            images = _recolor(images, changes.factors)
        if changes.noise_offsets is not None:
            images = images + (spec.noise or 0) * self._noise_like(images, changes.noise_offsets)
        if changes.factors is not None or changes.noise_offsets is not None:
            images = images.clamp(0, 1)
        if changes.shares is not None:
            images = torch.lerp(images.roll(1, 0), images, changes.shares.view(-1, 1, 1, 1))
        return images

    def warps(self, seeds: Tensor, size: int) -> NDArray[np.float64]:
        """The geometry alone, for a caller that also moves labels."""
        return self._warps(_draw(seeds), size)

    def _warps(self, draws: Draws, size: int) -> NDArray[np.float64]:
        """For each image, the 2x3 matrix from a place in the result to one in the source, whose sides are at ±1."""
        spec = self._spec
        warps = np.zeros((len(draws["area"]), 2, 3))
        # Each of these has a row for x and one for y. What is turned off is skipped: for small images, it is the cost.
        sides, moves = np.ones((2, len(warps))), warps[:, :, 2].T
        if reach := spec.shift:
            moves += (np.floor(np.array([draws["shift_x"], draws["shift_y"]]) * (2 * reach + 1)) - reach) * (2 / size)
        if spec.crop:
            area = 1 - (1 - spec.crop) * draws["area"]
            # No wider or taller than still fits, so that the area holds.
            aspect = np.minimum(_WIDEST_CROP, 1 / area) ** _signed(draws["aspect"])
            sides = np.sqrt([area * aspect, area / aspect])
            moves += (1 - sides) * _signed(np.array([draws["left"], draws["top"]]))
        if spec.shrink:
            view = sides / (1 - spec.shrink * draws["shrink"])
            moves += (view - sides) * _signed(np.array([draws["place_x"], draws["place_y"]]))
            sides = view
        if spec.flip in ("horizontal", "both"):
            sides[0] = np.copysign(sides[0], draws["flip_x"] - 0.5)
        if spec.flip in ("vertical", "both"):
            sides[1] = np.copysign(sides[1], draws["flip_y"] - 0.5)
        if spec.rotate or spec.turns:
            angle = math.radians(spec.rotate or 0) * _signed(draws["rotate"])
            if spec.turns:
                angle += np.floor(4 * draws["turns"]) * math.pi / 2
            cos, sin = np.cos(angle), np.sin(angle)
            warps[:, :, :2] = (sides[:, None] * np.array([[cos, -sin], [sin, cos]])).transpose(2, 0, 1)
        else:
            warps[:, 0, 0], warps[:, 1, 1] = sides
        return warps

    def _noise_like(self, images: Tensor, offsets: Tensor) -> Tensor:
        """Windows into one fixed table, which costs far less than a generator for each image."""
        values = images[0].numel()
        if self._noise is None:
            self._noise = self._send(np.random.default_rng(0).standard_normal(_NOISE_OFFSETS + values))
        return self._noise.unfold(0, values, 1)[offsets.long()].view(images.shape)

    def _send(self, values: NDArray[Any]) -> Tensor:
        sent: Tensor = to_device(torch.from_numpy(values.astype(np.float32)), self._device)
        return sent


def _recolor(images: Tensor, factors: Tensor) -> Tensor:
    brightness, contrast, saturation = factors.view(3, -1, 1, 1, 1)
    images = images * brightness
    images = torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast)
    return torch.lerp(to_grey(images), images, saturation) if images.shape[1] == 3 else images


def _draw(seeds: Tensor) -> Draws:
    """Numbers from 0 up to 1. Each has its own place, so turning one change on leaves the others as they were."""
    bits = derive_each(0, seeds.numpy() ^ np.arange(len(_DRAWS), dtype=np.int64)[:, None])
    return dict(zip(_DRAWS, (bits >> 10) / 2**53, strict=True))


def _signed(draws: NDArray[np.float64]) -> NDArray[np.float64]:
    return 2 * draws - 1
