"""A trained model, ready to answer."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stoker.datasets.packed import PackedDataset
from stoker.models.familiarity import Familiarity
from stoker.models.head import Head
from stoker.models.kernels import quick_kernels
from stoker.models.review import open_familiarity
from stoker.models.trained import TrainedModel, Uninitialized, finite
from stoker.models.vision import networks
from stoker.models.vision.anatomy import layout_for
from stoker.models.vision.inputs import Normalize, full_precision, laid_out, to_unit
from stoker.models.vision.probe import ImageProbe, infer, is_convolutional
from stoker.models.vision.quick_network import quick_network
from stoker.models.vision.samples import Samples
from stoker.models.vision.saved import Saved, read_checkpoint, read_file
from stoker.training import devices

# The mean gap between a pixel's channels, of 255, that compression or a scanner may give a grey image.
_MOST_TINT = 8
# Larger images in colour may be photos.
_LARGEST_ICON = 64
_PIXELS_AT_ONCE = 16 * 224**2


class TrainedOnImages(TrainedModel):
    @staticmethod
    def read(path: Path, name: str, *, is_bundle: bool) -> Saved:
        return read_file(path, name) if is_bundle else read_checkpoint(path, name)

    @staticmethod
    def loaded(saved: Saved, build: Callable[[], nn.Module]) -> nn.Module:
        # A user's code may compute with its first weights.
        with nullcontext() if saved.require_metadata().network.is_code else Uninitialized():
            model = build()
        saved.load_into(model)
        return model.eval().requires_grad_(False)


class Trained(TrainedOnImages):
    def __init__(self, saved: Saved, source: Path, step: int | None, device: torch.device) -> None:
        super().__init__(saved, source, step, device)
        self.metadata = metadata = saved.require_metadata()
        self.head = Head.of(metadata.target, metadata.calibration)
        # It keeps the colour that a model of grey images drops, for `answers` to see.
        self.in_colour = replace(metadata.preparation, channels=3)
        self._layout = layout_for(metadata.network)
        model = self.loaded(saved, lambda: networks.build(metadata.network, len(metadata.target.names), saved.code))
        self.model = model.to(memory_format=self._layout).to(device)
        # A user's code may hold anything, and use its layers in any way.
        self._quick = self.model if metadata.network.is_code else quick_network(self.model, device)
        self.normalize = Normalize(metadata.network).to(device)

    @property
    def batch_size(self) -> int:
        """No more than training had room for. A CPU is quickest while a batch's activations fit in its cache."""
        pixels = _PIXELS_AT_ONCE * (64 if devices.is_accelerator(self.device) else 1)
        return max(1, min(self.metadata.batch_size, pixels // self.metadata.network.size**2))

    @cached_property
    def familiarity(self) -> Familiarity | None:
        def probe(folder: Path, frozen: bool) -> ImageProbe:
            dataset = PackedDataset(folder)
            sets = {name: Samples(dataset.split(name)) for name in ("train", "val")}
            return ImageProbe(dataset, sets, self._quick, self._inputs, self.metadata.batch_size, frozen=frozen)

        with quick_kernels(self.device):
            return open_familiarity(self.source, self.step, probe)

    def inputs(self, pixels: NDArray[np.uint8]) -> Tensor:
        return self._inputs(torch.tensor(pixels))

    def answers(self, pixels: NDArray[np.uint8]) -> list[dict[str, Any]]:
        """For each image from `in_colour`, the task's answer and whether it is `unfamiliar`, or None if unknown."""
        preparation = self.metadata.preparation
        known, stored = self.familiarity, torch.tensor(np.stack([preparation.finish(each) for each in pixels]))
        with quick_kernels(self.device):
            outputs, _, views = infer(self._quick, self._inputs(stored), stored, frozen=not known or known.frozen)
        marks: Sequence[bool | None] = known.unfamiliar(views) if known else [None] * len(pixels)
        if preparation.channels == 3 and preparation.size > _LARGEST_ICON and is_convolutional(self.model):
            # Such a network passes most photos of other things, so it can tell a stranger but cannot rule one out.
            marks = [mark or None for mark in marks]
        # A model takes grey only if all its dataset was. Made grey and padded, a small photo can pass for anything.
        has_colour = (
            np.ptp(pixels, axis=3).mean((1, 2)) > _MOST_TINT if preparation.channels == 1 else [False] * len(pixels)
        )
        return [
            {**self.head.answer(row), "unfamiliar": bool(is_new) or mark}
            for row, is_new, mark in zip(finite(outputs), has_colour, marks, strict=True)
        ]

    def outputs(self, pixels: NDArray[np.uint8]) -> Tensor:
        with torch.no_grad(), full_precision(self.device), quick_kernels(self.device):
            return finite(self._quick(self.inputs(pixels)).cpu())

    def _inputs(self, stored: Tensor) -> Tensor:
        return laid_out(self.normalize(to_unit(stored.to(self.device))), self._layout)
