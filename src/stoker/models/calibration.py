"""What a head fits on validation outputs, such as a temperature or thresholds, on its way into every checkpoint."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stoker.models.families import METADATA_FILE
from stoker.models.head import Calibration, Head
from stoker.training.trial import Callback, Metric, Trial

_METRIC = "outputs"
# A fit holds up training, and gains nothing from more.
_MOST_VALUES, _LEAST_ROWS = 2**20, 2000


def metrics_for(head: Head, device: torch.device) -> Mapping[str, Metric]:
    """What `Trial.build_metrics` returns in a run that has a `Calibrator`: the head's metrics, and its feed."""
    fits = type(head).calibrate is not Head.calibrate
    return {**head.metrics(device), **({_METRIC: _Outputs(head)} if fits else {})}


def read_calibration(checkpoint: Path) -> Calibration:
    """What a checkpoint's metadata holds of it."""
    return dict(json.loads((checkpoint / METADATA_FILE).read_text(encoding="utf-8")).get("calibration", {}))


class Calibrator(Callback):
    """Keeps `calibration` at what the head made of the latest validation. Training never reads it.

    The callback that writes a model's metadata derives from this, and stores it there under `calibration`.
    """

    def __init__(self, head: Head) -> None:
        self._head = head
        self._fitted: Calibration = {}
        self._waiting: list[tuple[Tensor, ...]] = []

    @property
    def calibration(self) -> Calibration:
        """It is fitted only when asked for, since most validations are followed by no checkpoint."""
        if self._waiting:
            outputs, truths = (torch.cat(parts) for parts in zip(*self._waiting, strict=True))
            every = math.ceil(len(outputs) / max(_LEAST_ROWS, _MOST_VALUES // outputs[0].numel()))
            outputs, truths, self._waiting = outputs[::every].cpu().float(), truths[::every].cpu(), []
            self._fitted = self._head.calibrate(outputs, truths) if outputs.isfinite().all() else {}
        return self._fitted

    def on_validation(self, trial: Trial, step: int, metrics: Mapping[str, float]) -> None:
        if isinstance(outputs := trial.metrics.get(_METRIC), _Outputs):
            self._waiting = outputs.batches

    def on_test(self, trial: Trial, checkpoint: Path) -> None:
        """So that the run's own test scores are those of `stoker evaluate`."""
        if isinstance(outputs := trial.metrics.get(_METRIC), _Outputs):
            outputs.head.calibration = read_calibration(checkpoint)

    def state_dict(self) -> Calibration:
        return self.calibration

    def load_state_dict(self, state: Any) -> None:
        self._fitted = state or {}


class _Outputs:
    """A metric that reports nothing. As a metric, it sees each sample once and in order, however many ranks share."""

    def __init__(self, head: Head) -> None:
        # That of the other metrics.
        self.head = head

    def reset(self) -> None:
        self.batches: list[tuple[Tensor, ...]] = []

    def update(self, *batch: Tensor) -> None:
        self.batches.append(batch)

    def compute(self) -> dict[str, float]:
        return {}
