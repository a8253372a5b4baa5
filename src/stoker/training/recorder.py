"""Carries each step's values from the device to the journal, and notices a loss that is not finite."""

import math
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stoker.runtime.errors import StokerError
from stoker.runtime.run import Run
from stoker.runtime.values import flatten
from stoker.training.timing import Stamp, Stopwatch

# How far the host may run ahead of the device before it waits.
_MOST_IN_FLIGHT = 512
_REPORT_SECONDS = 1.0


class Diverged(StokerError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}. Try a lower optimizer.lr, some schedule.warmup, clip_grad_norm=1 or precision=float32, "
            "and look for NaN in the data. Checkpoints from before this step are kept."
        )


class _Row(NamedTuple):
    step: int
    samples: int
    values: dict[str, Any]
    copied: Stamp


class Recorder:
    def __init__(self, run: Run, device: torch.device) -> None:
        self.stopwatch = Stopwatch(device)
        self.latest: dict[str, float] = {}
        self._run = run
        self._device = device
        self._rows: deque[_Row] = deque()
        self._step = self._samples = 0
        self._reported_seconds = 0.0
        self._reported_at = time.monotonic()

    def add(self, step: int, samples: int, values: Mapping[str, Any]) -> None:
        """Start copying a step's values to the host, and journal those of earlier steps that have arrived."""
        copies = {
            name: value.to("cpu", non_blocking=True) if isinstance(value, Tensor) else value
            for name, value in values.items()
        }
        self._rows.append(_Row(step, samples, copies, Stamp(self._device)))
        while self._rows and (self._rows[0].copied.has_passed() or len(self._rows) > _MOST_IN_FLIGHT):
            self._write(self._rows.popleft())

    def drain(self) -> None:
        """Wait for every step so far. Nothing is validated or saved before its loss is known to be finite."""
        while self._rows:
            self._write(self._rows.popleft())

    def report_speed(self, *, now: bool = False) -> None:
        if not now and time.monotonic() - self._reported_at < _REPORT_SECONDS:
            return
        seconds = self.stopwatch.seconds
        training = seconds["data"] + seconds["compute"] + seconds["sync"]
        if self._samples and training > self._reported_seconds:
            self._run.points({"speed/samples_per_s": self._samples / (training - self._reported_seconds)}, self._step)
            self._samples, self._reported_seconds = 0, training
        self._run.event("timing", seconds=seconds)
        self._reported_at = time.monotonic()

    def _write(self, row: _Row) -> None:
        row.copied.wait()
        self.latest = flatten(row.values)
        self._run.points(self.latest, row.step)
        self._step = row.step
        self._samples += row.samples
        losses = ["train/loss"] if "train/loss" in self.latest else [name for name in self.latest if "loss" in name]
        for name in losses:
            if not math.isfinite(loss := self.latest[name]):
                raise Diverged(f"{name} became {'NaN' if math.isnan(loss) else 'infinite'} at step {row.step}")
