"""What a supervisor asks of capture. Nothing that goes wrong here ends an attempt."""

import json
import math
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.launch.capture.axis import Axis
from stoker.launch.capture.backlog import Backlog
from stoker.launch.capture.curves import Curves, Source
from stoker.launch.capture.patterns import Patterns
from stoker.launch.capture.wandb_runs import Save, WandbRuns
from stoker.launch.plan import Plan
from stoker.launch.site.stoker_capture import PIPES
from stoker.launch.sparse import free_start
from stoker.launch.tensorboard.follower import EventFollower
from stoker.runtime.checkpoints import COPY_RECORD, Checkpoint, Checkpoints
from stoker.runtime.files import read_json, remove_tree
from stoker.runtime.folders import AttemptFolder, Flag
from stoker.runtime.journal import Journal
from stoker.runtime.params import merged
from stoker.runtime.reports import REPORTS_VARIABLE

if TYPE_CHECKING:
    from stoker.launch.capture.printed import PrintedCurves

# For printed lines: at each turn of the supervisor, which is half a second, and when the program has ended.
_TURN_SECONDS, _SHORT_SECONDS, _LAST_SECONDS = 0.05, 0.25, 20.0
_FLOOD = "The program printed faster than its lines are read, so its curves lack some points. The log has them."


class Capture:
    """Made just before the command starts. For the main thread only, but for `output`."""

    def __init__(self, attempt: AttemptFolder, plan: Plan, journal: Journal, work: Path, secrets: list[str]) -> None:
        run = attempt.run
        self._attempt, self._journal, self._spec = attempt, journal, run.read_record().spec
        self._state: dict[str, Any] = {}
        # A power cut may have left it empty.
        with suppress(OSError, ValueError):
            self._state = read_json(run.capture_file)
        saved = Checkpoints(run.checkpoints).listed()
        restored = Save(saved[-1].mark.step, _time_of(saved[-1])) if saved else None
        self._curves = Curves(attempt, journal, secrets, self._state)
        self._failed: set[str] = set()

        attempt.reports.parent.mkdir(exist_ok=True)
        attempt.reports.touch()
        self._offset = 0
        self._trainer_logs: deque[dict[str, Any]] = deque(maxlen=10_000)
        self._wandb = WandbRuns(self._curves, attempt.reports.parent, self._state.get("wandb", {}), restored)
        self._events = EventFollower(run, work, plan.tensorboard, self._curves)

        self.output = Backlog()
        self._axis = Axis(**self._state.get("axis", {}))
        if "axis" in self._state:
            self._axis.begin_attempt(goes_on=bool(saved))
        self._patterns = Patterns(self._spec["metrics"], self._curves.notice) if "metrics" in self._spec else None
        self._source = Source.PATTERNS if self._patterns else Source.PRINTED

    @cached_property
    def _printed(self) -> "PrintedCurves":
        # Its expressions take a while to compile, which the program's start need not wait for.
        from stoker.launch.capture.printed import PrintedCurves

        return PrintedCurves(
            lambda name, step, value: self._curves.add(self._source, name, step, value, self.output.time),
            self._axis,
            [*self._curves.names(self._source), *filter(None, [self._spec.get("best", {}).get("metric")])],
            self._patterns,
            self._trainers_step,
        )

    def _trainers_step(self, epoch: float) -> int | None:
        # It was reported just before its line was printed.
        if not self._trainer_logs:
            self._read_reports()
        while self._trainer_logs:
            # The line has the epoch rounded.
            if math.isclose((log := self._trainer_logs.popleft())["epoch"], epoch, rel_tol=1e-3, abs_tol=0.0051):
                return int(log["step"])
        return None

    def variables(self, pipes: list[str]) -> dict[str, str]:
        """For the command. `pipes` are the paths of the one that `output` gets, and of the one for other ranks."""
        return {REPORTS_VARIABLE: str(self._attempt.reports), PIPES: " ".join(pipes)}

    def read(self) -> None:
        """The better sources first, so that a number from a worse one is seldom shown and then withdrawn."""
        self._try(self._events.search, self._read_reports, self._events.read)
        self._try(lambda: self._read_lines(_TURN_SECONDS), self._hand_over)

    def finish(self) -> None:
        """Once the program has ended, and all its output has arrived."""
        self._try(
            lambda: self._events.search(to_the_end=True), self._read_reports, self._wandb.finish, self._events.read
        )
        self._try(self._finish_lines, self._tell_of_absences, self._hand_over, self._journal.sync)
        remove_tree(self._attempt.reports.parent)

    def _try(self, *steps: Callable[[], object]) -> None:
        for step in steps:
            try:
                step()
            except OSError:
                # On a full disk, the journal keeps what it could not write.
                pass
            except Exception as error:
                if (kind := type(error).__name__) not in self._failed:
                    self._failed.add(kind)
                    self._curves.notice(f"Some of the program's figures could not be read: {kind}: {error!s:.200}")

    def _read_reports(self) -> None:
        with self._attempt.reports.open("rb") as file:
            size, start = os.fstat(file.fileno()).st_size, file.seek(self._offset)
            while self._offset < size and (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                self._try(lambda: self._take(json.loads(line)))
        if self._offset >> 20 > start >> 20:
            free_start(self._attempt.reports, self._offset)

    def _take(self, report: dict[str, Any]) -> None:
        if report["kind"] == "own":
            for name, value in report["values"].items():
                self._curves.add(Source.OWN, name, 0, value)
        elif report["kind"] == "events":
            self._events.note(Path(report["file"]), is_wanted=not report["rank"])
        elif report["kind"] == "trainer":
            self._trainer_logs.append(report)
        elif report["kind"] == "notice":
            self._curves.notice(report["message"])
        elif report["kind"] == "labels":
            self._curves.event("labels", project=report["project"], tags=report["tags"])
        elif report["kind"] == "config":
            self._curves.event("config", params=merged(report["params"], self._spec.get("params", {})))
        else:
            self._wandb.take(report)

    @property
    def _reads_lines(self) -> bool:
        return bool(self._spec["metrics"]) if self._patterns else not self._curves.is_reported

    def _read_lines(self, seconds: float) -> bool:
        """Whether it has caught up."""
        if not self._reads_lines:
            self.output.close()
        deadline = time.thread_time() + seconds
        for line in self.output.lines():
            self._printed.take(line)
            if time.thread_time() > deadline:
                return False
        return True

    def _finish_lines(self) -> None:
        self.output.append(b"\n")
        # The next run may be waiting for the GPU, so much time is given only to curves that someone wants.
        if not self._read_lines(_SHORT_SECONDS):
            is_wanted = self._curves.names(self._source) and not self._attempt.has(Flag.CANCEL)
            if not (is_wanted and self._read_lines(_LAST_SECONDS)):
                self.output.skip_to_end()
                self._read_lines(_SHORT_SECONDS)
        if "_printed" in vars(self):
            self._curves.add_results(self._printed.finish())

    def _tell_of_absences(self) -> None:
        if self.output.has_skipped and self._reads_lines and self._curves.names(self._source):
            self._curves.notice(_FLOOD)
        if self._attempt.number > 1:
            return
        place, is_cancelled = self._spec.get("checkpoints"), self._attempt.has(Flag.CANCEL)
        if place and not is_cancelled and not Checkpoints(self._attempt.run.checkpoints).listed():
            self._curves.notice(f"No whole checkpoint appeared in {place}, so there was none to resume or fork from.")
        for name in sorted(self._patterns.unmatched if self._patterns else ()):
            self._curves.notice(f"metrics.{name} matched no number in the output. Its group must hold only the number.")
        if (folder := self._spec.get("tensorboard")) and not self._curves.names(Source.NAMED_TENSORBOARD):
            self._curves.notice(
                f"No TensorBoard scalars appeared in {folder}. Set `tensorboard` to the script's log folder."
            )

    def _hand_over(self) -> None:
        self._curves.hand_over()
        self._journal.flush()
        if self._wandb.has_logged:
            saved = {each.mark.step: each for each in Checkpoints(self._attempt.run.checkpoints).listed()}
            self._wandb.note_saves(list(saved), lambda step: _time_of(saved[step]))
        state = {**self._curves.state, "wandb": dict(self._wandb.state), "axis": asdict(self._axis)}
        if state != self._state and state["curves"]:
            # Not synced, which would keep the supervisor waiting behind a checkpoint that is being written.
            (aside := self._attempt.reports.with_name("state")).write_text(json.dumps(state))
            aside.replace(self._attempt.run.capture_file)
            self._state = state


def _time_of(checkpoint: Checkpoint) -> float:
    """When the program wrote it, which for a script that saves by itself was before it was copied."""
    if COPY_RECORD in checkpoint.digests:
        return float(max(modified for _, modified in read_json(checkpoint.path / COPY_RECORD).values()) / 1e9)
    return checkpoint.path.stat().st_mtime
