"""Gives what a script passed to wandb the steps that W&B would show it at."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from stoker.launch.capture.curves import Curves, Source
from stoker.runtime.errors import StokerError
from stoker.runtime.metric_names import meaning

Report = dict[str, Any]
_COUNTERS = ("global_step", "step", "iter", "iteration", "epoch")
_MOST_UNSAVED = 100_000
_RECENT_ROWS = 17
# Rows are read sooner than this, so a longer silence before a save was the script's own.
_UNREAD_SECONDS = 1.0


class Save(NamedTuple):
    """A checkpoint's step, and when the program wrote it."""

    step: int
    time: float


@dataclass
class _Run:
    number: int
    goes_on: bool = False
    # Of the open row. None until it has logged.
    step: int | None = None
    last_row: int = 0
    # From `define_metric`: a name, which may end in a star, and the key that is its axis.
    axes: dict[str, str] = field(default_factory=dict)
    latest: dict[str, float] = field(default_factory=dict)
    uncommitted: list[Report] = field(default_factory=list)
    # For each of its names: the curve's title, and its axis or None.
    curves: dict[str, tuple[str, str | None]] = field(default_factory=dict)


class WandbRuns:
    def __init__(self, curves: Curves, folder: Path, earlier: Mapping[str, Any], restored: Save | None) -> None:
        """`earlier` is the `state` of the attempt before, and `restored` is the checkpoint that this one has."""
        self._curves, self._folder = curves, folder
        self._runs: dict[str, _Run] = {}
        self._last_steps: dict[str, int] = {}
        self._shifts: dict[str, int] = {}
        # The next row's number, for the script's own counter its first and last values with their rows, and by each
        # checkpoint's step the first row that it does not hold.
        self.state: dict[str, Any] = dict(earlier)
        self._restored_row = self._row_after(restored) if restored else None
        # When each row that no checkpoint holds yet was logged, and its number.
        self._unsaved: deque[tuple[float, int]] = deque(maxlen=_MOST_UNSAVED)
        self._recent: deque[float] = deque(maxlen=_RECENT_ROWS)
        self._held = self._restored_row or 0
        if restored and earlier:
            self.state["saves"] = self.state.get("saves", {}) | {str(restored.step): self._held}

    @property
    def has_logged(self) -> bool:
        return bool(self._recent)

    def note_saves(self, steps: Sequence[int], time_of: Callable[[int], float]) -> None:
        """Takes the steps of the run's checkpoints, oldest first. A later attempt does the rows after one again."""
        rows, known, saves = self._unsaved, self.state.get("saves", {}), {}
        # The upper quartile, since a validation makes one long gap, and a step may log several rows at once.
        gaps = sorted(later - sooner for sooner, later in pairwise(self._recent))
        gap = gaps[(len(gaps) - 1) * 3 // 4] if gaps else 0.0
        for step in steps:
            if step != steps[-1] and str(step) in known:
                saves[str(step)] = known[str(step)]
                continue
            # A step's row may be logged just after its save.
            until = time_of(step) + gap / 2
            while rows and rows[0][0] < until:
                self._held = rows.popleft()[1] + 1
            saves[str(step)] = self._held
        pace = (self._recent[-1] - self._recent[0]) / max(1, len(gaps))
        self.state |= {"saves": saves, "logged": [self._recent[-1], pace]}

    def _row_after(self, save: Save) -> int:
        row: int = self.state.get("next", 0)
        if str(save.step) in self.state.get("saves", ()):
            return int(self.state["saves"][str(save.step)])
        # The supervisor was killed before it saw this save, so the rows' pace must tell.
        at, pace = self.state.get("logged", (0, 0))
        is_near = pace and save.time - at < _UNREAD_SECONDS
        return max(0, row + math.floor((save.time - at) / pace + 0.5)) if is_near else row

    def take(self, report: Report) -> None:
        run = self._runs.setdefault(report["run"], _Run(len(self._runs) + 1))
        if report["kind"] == "init":
            run.goes_on = report["resumes"]
        elif report["kind"] == "axis":
            run.axes[report["name"]] = report["axis"]
        elif report["kind"] == "summary":
            logged = {meaning(name) for name in run.latest}
            report["values"] = {name: each for name, each in report["values"].items() if meaning(name) not in logged}
            self._write(run, report, run.last_row)
        else:
            self._log(run, report)

    def finish(self) -> None:
        for run in self._runs.values():
            self._commit(run)

    def _log(self, run: _Run, report: Report) -> None:
        given, commit = report["step"], report["commit"]
        if run.step is None:
            run.step = self._first_row(run, report["values"]) if given is None else given
        if given is not None and given > run.step:
            self._commit(run)
            run.step = given
        run.latest |= report["values"]
        run.last_row = run.step
        run.uncommitted.append(report)
        if run.number == 1:
            self._remember_row(run.step, report["values"])
            self._unsaved.append((report["time"], run.step))
            self._recent.append(report["time"])
        # Its axis may come with a later part of the row.
        if commit is not False or not run.axes:
            self._commit(run)
        run.step += bool(commit or (commit is None and given is None))

    def _first_row(self, run: _Run, values: Mapping[str, float]) -> int:
        """W&B counts from 0 in each process, but a script that has loaded a checkpoint is further on."""
        if run.number > 1:
            return 0
        key, row = self.state.get("counter", ""), self.state.get("next", 0)
        if key and key in values and self.state["last"][0] > self.state["first"][0]:
            (first, first_row), (last, last_row) = self.state["first"], self.state["last"]
            return max(0, min(row, round(first_row + (values[key] - first) * (last_row - first_row) / (last - first))))
        return self._restored_row if self._restored_row is not None else row if run.goes_on else 0

    def _remember_row(self, row: int, values: Mapping[str, float]) -> None:
        self.state["next"] = row + 1
        key = self.state.get("counter") or next((each for each in _COUNTERS if each in values), "")
        if key in values and abs(values[key]) < 2**53 and values[key] != self.state.get("last", [None])[0]:
            self.state |= {"counter": key, "last": [values[key], row]}
            self.state.setdefault("first", self.state["last"])

    def _commit(self, run: _Run) -> None:
        reports, run.uncommitted = run.uncommitted, []
        for report in reports:
            self._write(run, report, (run.step or 0) if report["step"] is None else report["step"])

    def _write(self, run: _Run, report: Report, row: int) -> None:
        for name, value in report["values"].items():
            for title, step in self._places(run, name, row) if name not in run.axes.values() else ():
                self._curves.add(Source.WANDB, title, step, value, report["time"])
        for kind, name, content in report.get("media", ()):
            if kind == "image":
                file = self._folder / Path(content["file"]).name
                content = {"data": file.read_bytes()}
                file.unlink()
            # An image may be of a format that is not shown.
            with suppress(StokerError):
                for title, step in self._places(run, name, row):
                    self._curves.add_media(Source.WANDB, kind, title, step, content)

    def _places(self, run: _Run, name: str, row: int) -> Iterator[tuple[str, int]]:
        """The curve and the step, or nothing for a step that lies behind the curve."""
        title, axis = run.curves.get(name) or (name, _axis_of(run, name))
        step = round(run.latest[axis]) if axis and 0 <= run.latest.get(axis, -1) < 2**53 else 0 if axis else row
        if name not in run.curves:
            # Another `wandb.init`, such as the next fold's, begins again.
            title = f"run{run.number}/{name}" if step <= self._last_steps.get(name, -1) else name
            run.curves[name] = title, axis
        step, last = step + self._shifts.get(title, 0), self._last_steps.get(title, 0)
        if axis and step < last:
            self._shifts[title], step = self._shifts.get(title, 0) + last + 1 - step, last + 1
        if step >= last:
            self._last_steps[title] = step
            yield title, step


def _axis_of(run: _Run, name: str) -> str | None:
    """Only whole numbers are steps. 0.0 is likely to be the start of a fraction, such as of an epoch."""
    globs = [each for each in run.axes if each.endswith("*") and name.startswith(each[:-1])]
    axis = run.axes.get(name) or run.axes.get(max(globs, key=len, default=""))
    value = run.latest.get(axis or "", 0)
    return axis if isinstance(value, int) or (value > 0 and value.is_integer()) else None
