"""Reads an attempt's journals into the store. The offset is committed with what was read, so each point counts once."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from sqlalchemy import func, select

from stoker.control.edit import Edit
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.journal import Record, read_journal
from stoker.store import series
from stoker.store.points import VALUE, as_points
from stoker.store.tables import AttemptRow, EventRow, RunRow

# Of each journal in one go, so that a flood from one run cannot hold up the rest.
_MOST_BYTES = 2**20


class Ingest:
    def __init__(self, edit: Edit, run: RunRow, attempt: AttemptRow) -> None:
        self.edit, self.session, self.run, self.attempt = edit, edit.session, run, attempt
        self.folder = edit.home.run(run.id).attempt(attempt.number)
        self.pending: defaultdict[str, list[float]] = defaultdict(list)
        # When each step was reached, by which hardware readings are given a step.
        self.times, self.steps = [0.0], [attempt.last_step]

    def read(self) -> bool:
        """Whether it has caught up."""
        caught_up = self._read_program()
        return self._read_supervisor(float("inf") if caught_up else self.times[-1]) and caught_up

    def find_checkpoint(self) -> None:
        newest = Checkpoints(self.folder.run.checkpoints).listed()[-1:]
        if newest:
            self.run.checkpoint = newest[0].path.name
            # It may have been killed between saving and saying so.
            if newest[0].mark.attempt == self.attempt.number and self.attempt.saved_at is None:
                self.attempt.saved_at = self.edit.now

    def _read_program(self) -> bool:
        start, saved_at = self.attempt.journal_offset, self.attempt.saved_at
        caught_up = True
        for record, end in read_journal(self.folder.journal, start):
            self.attempt.journal_offset = end
            handler: Callable[[Record], None] | None = getattr(self, f"_on_{record['kind']}", None)
            if handler:
                handler(record)
            if end - start > _MOST_BYTES:
                caught_up = False
                break
        self._store(self.attempt.number, self.attempt.segment)
        if self.attempt.saved_at != saved_at:
            # Its first checkpoint makes a command preemptible.
            self.edit.reschedule |= self.run.checkpoint is None
            self.find_checkpoint()
        return caught_up

    def _read_supervisor(self, until: float) -> bool:
        start = self.attempt.hardware_offset
        earlier = (AttemptRow.run == self.run.id, AttemptRow.number < self.attempt.number)
        # Steps that are done again keep the furthest number, so these curves do not double back either.
        furthest = (
            self.session.scalar(select(func.max(AttemptRow.last_step)).where(*earlier))
            if self.attempt.number > 1
            else 0
        )
        caught_up = True
        for record, end in read_journal(self.folder.hardware_journal, start):
            if record["time"] > until or self.attempt.hardware_offset - start > _MOST_BYTES:
                caught_up = False
                break
            self.attempt.hardware_offset = end
            if record["kind"] == "reading":
                step = max(furthest or 0, self.steps[bisect_right(self.times, record["time"]) - 1])
                for name, value in record["values"].items():
                    self.pending[name] += (step, round(record["time"] * 1000), value)
                self.attempt.energy = record["joules"]
            elif record["kind"] == "started":
                self.run.pids = record["pids"]
                if self.run.phase in ("setup", "starting"):
                    self.run.phase = (
                        "running" if self.run.kind == "command" and record["phase"] != "setup" else record["phase"]
                    )
            elif record["kind"] == "scalars":
                for name, step in record["first_steps"].items():
                    series.cut_curve(self.session, self.run.id, name, step)
                self._on_points(record)
            elif record["kind"] == "notice":
                self._on_notice(record)
        self._store(series.UNCUT, 0)
        return caught_up

    def _store(self, attempt: int, segment: int) -> None:
        if self.pending:
            points = {name: as_points(flat) for name, flat in self.pending.items()}
            series.append(self.session, self.run.id, points, attempt, segment)
            self.run.summary = self.run.summary | {name: float(each[-1, VALUE]) for name, each in points.items()}
            self.pending.clear()

    def _on_points(self, record: Record) -> None:
        for name, flat in record["series"].items():
            self.pending[name] += flat
        step, milliseconds = max(flat[-3:-1] for flat in record["series"].values())
        attempt, at = self.attempt, milliseconds / 1000
        self.run.step = attempt.last_step = max(attempt.last_step, step)
        self.times.append(max(at, self.times[-1]))
        self.steps.append(attempt.last_step)
        if attempt.pace_step is None or attempt.pace_time is None:
            attempt.pace_step, attempt.pace_time = step, at
        elif self.run.total_steps and step > attempt.pace_step:
            # Over the whole attempt, so that validations and checkpoints are in the estimate.
            pace = (at - attempt.pace_time) / (step - attempt.pace_step)
            self.run.seconds_left = max(0, self.run.total_steps - self.run.step) * pace

    def _on_mark(self, record: Record) -> None:
        self._store(self.attempt.number, self.attempt.segment)
        self.attempt.segment = self.attempt.journal_offset

    def _on_saved(self, record: Record) -> None:
        self.attempt.saved_at = record["time"]

    def _on_restored(self, record: Record) -> None:
        series.cut_at_mark(self.session, self.run.id, record["attempt"], record["journal_offset"])
        self._go_back_to(record["step"])
        self.find_checkpoint()

    def _on_rewound(self, record: Record) -> None:
        series.cut_from_step(self.session, self.run.id, record["step"])
        self._go_back_to(max(0, record["step"] - 1))

    def _go_back_to(self, step: int) -> None:
        self.run.step = self.attempt.first_step = self.attempt.last_step = step
        self.run.summary = series.last_values(self.session, self.run.id)

    def _on_settings(self, record: Record) -> None:
        settings = record["spec"]
        if self.run.kind == "command":
            settings = {"params": settings.get("params", {})}
        self.run.spec = self.run.spec | settings

    def _on_plan(self, record: Record) -> None:
        self.run.total_steps, self.run.steps_per_epoch = record["total_steps"], record.get("steps_per_epoch")
        self.attempt.device = record.get("device")

    def _on_accumulate(self, record: Record) -> None:
        self.run.spec = self.run.spec | {"accumulate": record["pieces"]}

    def _on_phase(self, record: Record) -> None:
        self.run.phase = record["name"]

    def _on_timing(self, record: Record) -> None:
        self.attempt.seconds = record["seconds"]

    def _on_resumed(self, record: Record) -> None:
        self.attempt.exact, self.attempt.inexact_because = record["exact"], record["because"] or None

    def _on_finished(self, record: Record) -> None:
        self.attempt.completed, self.attempt.completion_note = True, record["reason"]

    def _on_error(self, record: Record) -> None:
        self.attempt.error, self.attempt.worth_retrying = record["message"], record["retry"]

    def _on_notice(self, record: Record) -> None:
        told = {event.data["message"] for event in series.events(self.session, self.run.id, "notice")}
        if record["message"] not in told:
            self._keep(record)

    def _keep(self, record: Record) -> None:
        data: dict[str, Any] = {key: value for key, value in record.items() if key not in ("kind", "time", "step")}
        place = {
            "attempt": self.attempt.number,
            "segment": self.attempt.segment,
            "step": record.get("step", self.run.step),
        }
        self.session.add(EventRow(run=self.run.id, kind=record["kind"], time=record["time"], data=data, **place))

    _on_span = _on_image = _keep
