"""Carries each step's values from the device to the journal, and notices a loss that is not finite."""

import math
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from stoker.runtime.errors import StokerError
from stoker.runtime.values import flatten
from stoker.training.loss_weights import Weight, as_weight
from stoker.training.process_group import ProcessGroup
from stoker.training.stopwatch import Stamp

# How far the host may run ahead of the device before it waits.
_MOST_IN_FLIGHT = 512
_REPORT_SECONDS = 1.0
RATE = "train/lr"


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
    weight: Any
    copied: Stamp


class Result(NamedTuple):
    step: int
    samples: int
    values: dict[str, float]
    # What the values are means over.
    weight: float

    @classmethod
    def read(cls, step: int, samples: int, values: Mapping[str, Any], weight: Any) -> "Result":
        """A mean over nothing is no value, so such a step has only its rate."""
        weight = as_weight(float(weight))
        return cls(step, samples, flatten(values if weight else {RATE: values[RATE]}), float(weight))


class Recorder:
    def __init__(self, process_group: ProcessGroup) -> None:
        self.stopwatch = process_group.stopwatch
        self.latest: dict[str, float] = {}
        self._process_group = process_group
        self._run = process_group.run
        self._device = process_group.device
        self._rows: deque[_Row] = deque()
        # By rank: results that wait for those of the other ranks, and where the time has gone.
        self._results: list[deque[Result]] = [deque() for _ in range(process_group.size)]
        self._seconds: list[Mapping[Any, float]] = [self.stopwatch.seconds]
        self._step = self._samples = 0
        self._reported_seconds = 0.0
        self._reported_at = time.monotonic()

    def add(self, step: int, samples: int, values: Mapping[str, Any], weight: Weight) -> None:
        """Start copying a step's values to the host."""
        copies = {name: _sent_to_host(value) for name, value in values.items()}
        self._rows.append(_Row(step, samples, copies, _sent_to_host(weight), Stamp(self._device)))

    def drain(self) -> None:
        """Wait for every step so far. Nothing is validated or saved before its loss is known to be finite."""
        self.pass_on(keep_at_most=0)

    def report_speed(self, *, now: bool = False) -> None:
        if not now and time.monotonic() - self._reported_at < _REPORT_SECONDS:
            return
        seconds = self.stopwatch.seconds
        training = seconds["data"] + seconds["compute"] + seconds["sync"]
        if self._samples and training > self._reported_seconds:
            self._run.points({"speed/samples_per_s": self._samples / (training - self._reported_seconds)}, self._step)
            self._samples, self._reported_seconds = 0, training
        self._run.event("timing", seconds=self._timing())
        self._reported_at = time.monotonic()

    def _timing(self) -> dict[str, float]:
        """That of the rank which waits the most, with how long each one worked."""
        if len(self._seconds) == 1:
            return dict(self._seconds[0])
        work = {f"rank/{rank}": each["data"] + each["compute"] for rank, each in enumerate(self._seconds)}
        return {**max(self._seconds, key=lambda each: each["sync"]), **work}

    def pass_on(self, note: Any = None, keep_at_most: int = _MOST_IN_FLIGHT) -> list[Any]:
        """Journal the steps that have arrived. Returns every rank's `note`, so that a step needs no second exchange."""
        arrived = []
        while self._rows and (self._rows[0].copied.has_passed() or len(self._rows) > keep_at_most):
            row = self._rows.popleft()
            row.copied.wait()
            arrived.append(Result.read(row.step, row.samples, row.values, row.weight))
        said = self._process_group.all_gather((arrived, self.stopwatch.seconds, note))
        self._seconds = [seconds for _, seconds, _ in said]
        for waiting, (results, _, _) in zip(self._results, said, strict=True):
            waiting.extend(results)
        while all(self._results):
            self.write(_merged([waiting.popleft() for waiting in self._results]))
        return [each for _, _, each in said]

    def write(self, row: Result) -> None:
        self.latest = row.values
        self._run.points(self.latest, row.step)
        self._step = row.step
        self._samples += row.samples
        losses = ["train/loss"] if "train/loss" in self.latest else [name for name in self.latest if "loss" in name]
        for name in losses:
            if not math.isfinite(loss := self.latest[name]):
                raise Diverged(f"{name} became {'NaN' if math.isnan(loss) else 'infinite'} at step {row.step}")


def _sent_to_host(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.item() if value.is_cpu and not value.dim() else value.to("cpu", non_blocking=True)


def _merged(results: list[Result]) -> Result:
    """The weighted mean over the ranks."""
    if len(results) == 1:
        return results[0]
    means = {RATE: results[0].values[RATE]}
    seen: dict[str, float] = {}
    for _, _, values, weight in results:
        for name, value in values.items() if weight else ():
            seen[name] = seen.get(name, 0) + weight
            # In this form, a value on which all ranks agree, such as the rate, keeps every bit.
            mean = means.setdefault(name, value)
            means[name] = mean if value == mean else mean + (value - mean) * weight / seen[name]
    return Result(results[0].step, sum(each.samples for each in results), means, sum(each.weight for each in results))
