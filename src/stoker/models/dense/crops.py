"""From whole images to batches of square crops. The host reads a window around each; the device does the rest."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from stoker.datasets.dense.framing import PADDING, Framing
from stoker.datasets.dense.packed import DenseSplit
from stoker.models.dense.head import DenseHead, Warps, padded
from stoker.models.vision.augment import Augmenter, Changes
from stoker.models.vision.inputs import to_unit
from stoker.runtime.errors import StokerError
from stoker.spec.augment import AugmentSpec
from stoker.training.batches import to_device

# An epoch of fewer would be mostly its short last batch.
_LEAST_CROPS = 64
# In an image with room for this many crops, objects may be so sparse that random ones seldom show any.
_ROOMY, _SHARE_AT_OBJECTS = 4, 1 / 3
_MOST_ANCHORED = 1024


class Windows(NamedTuple):
    pixels: Tensor
    labels: Tensor
    # The share of each window's side that its crop takes, before augmentation.
    spans: NDArray[np.float64]
    # The places of the images in their split.
    images: NDArray[np.int64]
    split: str


class Batch(NamedTuple):
    pixels: Tensor
    labels: Tensor
    warps: Warps
    changes: Changes


def crops_in(split: DenseSplit, framing: Framing, size: int) -> NDArray[np.int64]:
    """For each image, how many would about cover it."""
    return np.array([max(1, round(math.prod(framing.scaled(shape)) / size**2)) for shape in split.shapes.tolist()])


def epoch_length(split: DenseSplit, framing: Framing, size: int) -> int:
    covering = int(crops_in(split, framing, size).sum())
    return covering * math.ceil(_LEAST_CROPS / covering)


class Crops:
    """With `augment`, an epoch about covers each image with random crops. Without, each image has its central one."""

    def __init__(
        self, split: DenseSplit, head: DenseHead, framing: Framing, size: int, augment: AugmentSpec | None = None
    ) -> None:
        self.split, self._head, self._framing, self._size, self._augment = split, head, framing, size, augment
        self._counts = crops_in(split, framing, size)
        self._ends = self._counts.cumsum()
        # As many as cover each image once.
        self.covering = int(self._ends[-1])
        self._length = len(split) if augment is None else epoch_length(split, framing, size)
        self._anchors: dict[int, list[NDArray[Any]]] = {}
        reach = 1 / (1 - (augment.shrink or 0)) * (math.sqrt(2) if augment.rotate else 1) if augment else 1
        widest = max(self._crop_side(shape) for shape in set(map(tuple, split.shapes.tolist())))
        self._window = 2 * math.ceil(widest * reach / 2)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, place: int) -> tuple[Any, ...]:
        index = place if self._augment is None else int(self._ends.searchsorted(place % self.covering, "right"))
        shape = self.split.shape(index)
        level, side = self._framing.level_of(shape), self._crop_side(shape)
        extent = np.array(self.split.shape(index, level))
        centre = extent / 2 if self._augment is None else self._random_centre(index, extent, side, level)
        top, left = np.floor(centre - self._window / 2).astype(int).tolist()
        window = top, left, self._window, self._window
        pixels = padded(self.split.image(index, window, level), window, PADDING)
        labels = self._head.labels_in(self.split, index, window, level)
        return pixels, labels, side / self._window, index, self.split.name

    def _crop_side(self, shape: tuple[int, int]) -> float:
        """In pixels of the level that is read."""
        return float(self._size / self._framing.scale_of(shape) / 2 ** self._framing.level_of(shape))

    def _random_centre(self, index: int, extent: NDArray[Any], side: float, level: int) -> NDArray[Any]:
        draws = torch.rand(7, dtype=torch.float64, device="cpu").numpy()
        spot, nudge, (whether, which, where) = draws[:2], 2 * draws[2:4] - 1, draws[4:]
        # Drawn from a little beyond where a crop fits, so that the edges are seen as often as the middle.
        centre = side / 3 + spot * (extent - 2 * side / 3)
        if self._counts[index] >= _ROOMY and whether < _SHARE_AT_OBJECTS and (anchors := self._anchors_of(index)):
            own = anchors[int(which * len(anchors))]
            centre = own[int(where * len(own))] / 2**level + (spot - 0.5) * side * 0.7
        # An image that is smaller than the crop lies anywhere within it.
        centre = np.where(extent > side, centre.clip(side / 2, extent - side / 2), side / 2 + spot * (extent - side))
        shift = (self._augment and self._augment.shift) or 0
        return np.asarray(centre + nudge * min(shift * side / self._size, extent.min() / 2))

    def _anchors_of(self, index: int) -> list[NDArray[Any]]:
        if index not in self._anchors:
            if len(self._anchors) >= _MOST_ANCHORED:
                self._anchors.clear()
            self._anchors[index] = self._head.anchors(self.split, index)
        return self._anchors[index]


def collate(head: DenseHead, samples: Sequence[tuple[Any, ...]]) -> Windows:
    pixels, labels, spans, images, splits = zip(*samples, strict=True)
    return Windows(torch.from_numpy(np.stack(pixels)), head.stack(labels), np.array(spans), np.array(images), splits[0])


class Cutter:
    """Cuts crops from windows, in one resampling. Drawing needs the host and cutting does not."""

    def __init__(self, spec: AugmentSpec, size: int, device: torch.device) -> None:
        if spec.mixup:
            raise StokerError("augment.mixup: masks and boxes cannot be blended. Remove it.")
        self._size, self._device = size, device
        self._geometry = Augmenter(spec, device)
        self._colours = Augmenter(AugmentSpec(color=spec.color, noise=spec.noise), device)

    def draw(self, windows: Windows, seeds: Tensor) -> Batch:
        # A crop's place was drawn with its window.
        to_window = self._geometry.warps(seeds, self._size)[:, :, :2] * windows.spans[:, None, None]
        matrices = torch.from_numpy(np.stack([to_window, np.linalg.inv(to_window)]).astype(np.float32))
        warps = Warps(*to_device(matrices, self._device))
        return Batch(windows.pixels, windows.labels, warps, self._colours.draw(seeds, self._size))

    def cut(self, batch: Batch) -> Tensor:
        """Floats from 0 to 1."""
        grid = batch.warps.grid(self._size)
        crops = functional.grid_sample(to_unit(batch.pixels), grid, padding_mode="border", align_corners=False)
        return self._colours.apply(crops, batch.changes)
