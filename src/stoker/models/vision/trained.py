"""A trained model, ready to answer."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stoker.datasets.packed import PackedDataset
from stoker.models.familiarity import Familiarity
from stoker.models.families import read_chosen
from stoker.models.head import Head
from stoker.models.review import open_familiarity
from stoker.models.vision import networks
from stoker.models.vision.anatomy import layout_for
from stoker.models.vision.inputs import Normalize, full_precision, laid_out, to_unit
from stoker.models.vision.probe import ImageProbe, infer
from stoker.models.vision.samples import Samples
from stoker.models.vision.saved import Saved, read_checkpoint, read_file
from stoker.runtime.errors import StokerError
from stoker.training.devices import CPU

# The mean gap between a pixel's channels, of 255, that compression or a scanner may give a grey image.
_MOST_TINT = 8


class Trained:
    def __init__(self, saved: Saved, source: Path, step: int | None = None, device: torch.device = CPU) -> None:
        self.metadata = saved.require_metadata()
        self.head = Head.of(self.metadata.target, self.metadata.calibration)
        # It keeps the colour that a model of grey images drops, for `answers` to see.
        self.in_colour = replace(self.metadata.preparation, channels=3)
        self.source, self.step, self.device = source, step, device
        self._layout = layout_for(self.metadata.network)
        self.model = networks.build(self.metadata.network, len(self.metadata.target.names), saved.code)
        saved.load_into(self.model)
        self.model.to(memory_format=self._layout).to(device).eval().requires_grad_(False)
        self.normalize = Normalize(self.metadata.network).to(device)

    @classmethod
    def open(cls, source: Path, which: str = "best", device: torch.device = CPU) -> Self:
        """`source` is a run's folder of checkpoints, or an exported bundle."""
        if source.is_file():
            return cls(read_file(source, source.name), source, device=device)
        name = f"Run {source.parent.name}"
        return read_chosen(
            source, which, lambda at, step: cls(read_checkpoint(at, name), source, step, device), verify=True
        )

    @cached_property
    def familiarity(self) -> Familiarity | None:
        def probe(folder: Path, frozen: bool) -> ImageProbe:
            dataset = PackedDataset(folder)
            sets = {name: Samples(dataset.split(name)) for name in ("train", "val")}
            return ImageProbe(dataset, sets, self.model, self._inputs, self.metadata.batch_size, frozen=frozen)

        return open_familiarity(self.source, self.step, probe)

    def inputs(self, pixels: NDArray[np.uint8]) -> Tensor:
        return self._inputs(torch.tensor(pixels))

    def answers(self, pixels: NDArray[np.uint8]) -> list[dict[str, Any]]:
        """For each image from `in_colour`, the task's answer and whether it is `unfamiliar`, or None if unknown."""
        preparation = self.metadata.preparation
        known, stored = self.familiarity, torch.tensor(np.stack([preparation.finish(each) for each in pixels]))
        outputs, _, views = infer(self.model, self._inputs(stored), stored, frozen=not known or known.frozen)
        marks = known.unfamiliar(views) if known else [None] * len(pixels)
        # A model takes grey only if all its dataset was. Made grey and padded, a small photo can pass for anything.
        has_colour = (
            np.ptp(pixels, axis=3).mean((1, 2)) > _MOST_TINT if preparation.channels == 1 else [False] * len(pixels)
        )
        return [
            {**self.head.answer(row), "unfamiliar": bool(is_new) or mark}
            for row, is_new, mark in zip(_finite(outputs), has_colour, marks, strict=True)
        ]

    def outputs(self, pixels: NDArray[np.uint8]) -> Tensor:
        with torch.no_grad(), full_precision(self.device):
            return _finite(self.model(self.inputs(pixels)).cpu())

    def _inputs(self, stored: Tensor) -> Tensor:
        return laid_out(self.normalize(to_unit(stored.to(self.device))), self._layout)


def _finite(outputs: Tensor) -> Tensor:
    if not outputs.isfinite().all():
        raise StokerError(
            "The model's scores are NaN or infinite. Use an earlier checkpoint, or train with a lower rate."
        )
    return outputs
