"""A dense model that answers for whole images, tile by tile, in memory that does not grow with their tiles."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stoker.datasets.dense.framing import Tile
from stoker.datasets.dense.packed import DenseSplit
from stoker.models.dense import networks
from stoker.models.dense.head import DenseHead, Shape
from stoker.models.dense.metadata import DenseMetadata
from stoker.models.kernels import quick_kernels
from stoker.models.trained import finite
from stoker.models.vision.anatomy import layout_for
from stoker.models.vision.inputs import full_precision, laid_out, to_unit
from stoker.models.vision.saved import Saved
from stoker.models.vision.trained import TrainedOnImages
from stoker.training.batches import to_device

_PIXELS_AT_ONCE = 2**19


class Finder:
    """Validation, evaluation and prediction all come through here. The model must be in evaluation mode."""

    def __init__(self, model: nn.Module, metadata: DenseMetadata, head: DenseHead, device: torch.device) -> None:
        self.model, self.metadata, self.head, self.device = model, metadata, head, device
        self.normalize = networks.Inputs(metadata.network).to(device)

    def inputs(self, images: Tensor) -> Tensor:
        return laid_out(self.normalize(images), layout_for(self.metadata.network))

    def outputs(self, pixels: NDArray[np.uint8]) -> Tensor:
        """For a batch of tiles."""
        with torch.no_grad(), full_precision(self.device):
            images = to_unit(to_device(torch.from_numpy(pixels), self.device))
            return networks.outputs_of(self.model(self.inputs(images)))

    def find(self, pixels: NDArray[np.uint8], original: Shape) -> Any:
        """For an image as `Scaling` read it, in the pixels of its original."""
        framing = self.metadata.framing
        return self._assemble(framing.tiles(pixels), framing.scaled((pixels.shape[0], pixels.shape[1])), original)

    def find_in(self, split: DenseSplit, index: int) -> Any:
        """For an image of a dataset, in the pixels that it is scored in."""
        framing, shape = self.metadata.framing, split.shape(index)
        tiles = framing.tiles(split.image(index, level=framing.level_of(shape)), shape)
        return self._assemble(tiles, framing.scaled(shape), self.head.labelled_shape(split, index))

    def compare(self, split: DenseSplit, index: int) -> Any:
        return self.head.compare(self.find_in(split, index), split, index)

    def _assemble(self, tiles: Iterator[Tile], scaled: Shape, shape: Shape) -> Any:
        def answered() -> Iterator[tuple[Tile, Tensor]]:
            while some := list(islice(tiles, max(1, _PIXELS_AT_ONCE // math.prod(self.metadata.framing.tile)))):
                yield from zip(some, self.outputs(np.stack([tile.pixels for tile in some])), strict=True)

        with torch.autocast(self.device.type, enabled=False):
            return self.head.assemble(answered(), scaled, shape)


class Trained(Finder, TrainedOnImages):
    """A model from a checkpoint or an exported bundle."""

    def __init__(self, saved: Saved, source: Path, step: int | None, device: torch.device) -> None:
        TrainedOnImages.__init__(self, saved, source, step, device)
        metadata = DenseMetadata.of(saved.require_metadata())
        head = DenseHead.of(metadata.target)
        head.threshold = metadata.threshold
        model = self.loaded(saved, lambda: networks.build(metadata.network, metadata.maps, head, saved.code, False))
        super().__init__(model.to(device), metadata, head, device)

    def outputs(self, pixels: NDArray[np.uint8]) -> Tensor:
        with quick_kernels(self.device):
            return finite(super().outputs(pixels))
