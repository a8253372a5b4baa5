"""Reads an attempt's journals into the store. The offset is committed with what was read, so each point counts once."""

import time
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import func, insert, select

from stoker.control.edit import Edit
from stoker.control.records import checked, malformed, notice
from stoker.launch.submitter import Submitter
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.folders import AttemptFolder
from stoker.runtime.journal import Record, read_journal
from stoker.runtime.limits import MAX_METRICS, TOO_MANY_METRICS
from stoker.runtime.params import merged, unread
from stoker.spec.base import SpecError
from stoker.spec.limits import MAX_TAGS
from stoker.spec.run import Spec
from stoker.store import redone, series
from stoker.store.tables import AttemptRow, EventRow, RunRow

# Of each journal in one go, so that a flood from one run cannot hold up the rest.
_MOST_BYTES = 8 * 2**20
_MOST_SECONDS = 0.15
_MOST_NOTICES = 200
# Hardware readings are not the program's, and must not be crowded out by its names.
_ROOM_FOR_HARDWARE = 200
_CAPTURED = ("scalars", "results", "withdrawn", "redone", "config", "labels", *series.MEDIA)


class Ingest:
    def __init__(self, edit: Edit, run: RunRow, attempt: AttemptRow, folder: AttemptFolder) -> None:
        self.edit, self.session, self.run, self.attempt, self.folder = edit, edit.session, run, attempt, folder
        self.pending: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self.events: list[dict[str, Any]] = []
        # How many points each metric has gained, and whether any has lost some.
        self.added: Counter[str] = Counter()
        self.has_cut = False
        # When each step was reached, by which hardware readings are given a step.
        self.times, self.steps = [0.0], [attempt.last_step]
        self.is_behind = False
        self._told: set[str] | None = None

    def read(self) -> bool:
        """Whether it has caught up."""
        self._read_program()
        self._read_supervisor(self.times[-1] if self.is_behind else float("inf"))
        return not self.is_behind

    def find_checkpoint(self) -> None:
        newest = Checkpoints(self.folder.run.checkpoints).listed()[-1:]
        if newest:
            self.run.checkpoint = newest[0].path.name
            # It may have been killed between saving and saying so.
            if newest[0].mark.attempt == self.attempt.number and self.attempt.saved_at is None:
                self.attempt.saved_at = self.edit.now

    def mark_unread_params(self) -> None:
        """For a command that has finished. Only then is it known that none of its programs will read them."""
        keys = unread(self.folder.run, with_seed=Submitter.read(self.folder.run).chose_seed)
        self.run.unused = sorted({*self.run.unused, *keys})

    def _records(self, journal: Path, start: int) -> Iterator[tuple[Record | None, int]]:
        deadline = time.monotonic() + _MOST_SECONDS
        for record, end in read_journal(journal, start):
            yield checked(record), end
            if end - start > _MOST_BYTES or time.monotonic() > deadline:
                self.is_behind = True
                return

    def _read_program(self) -> None:
        saved_at = self.attempt.saved_at
        for record, end in self._records(self.folder.journal, self.attempt.journal_offset):
            self.attempt.journal_offset = end
            if record and (handler := getattr(self, f"_on_{record['kind']}", None)):
                handler(record)
        self._store(self.attempt.number, self.attempt.segment)
        if self.attempt.saved_at != saved_at:
            # Its first checkpoint makes a command preemptible.
            self.edit.reschedule |= self.run.checkpoint is None
            self.find_checkpoint()

    def _read_supervisor(self, until: float) -> None:
        # Steps that are done again keep the furthest number, so these curves do not double back either.
        furthest = 0
        if self.attempt.number > 1:
            earlier = (AttemptRow.run == self.run.id, AttemptRow.number < self.attempt.number)
            furthest = self.session.scalar(select(func.max(AttemptRow.last_step)).where(*earlier)) or 0
        for record, end in self._records(self.folder.hardware_journal, self.attempt.hardware_offset):
            if record and record.get("time", 0) > until:
                break
            self.attempt.hardware_offset = end
            if record is None:
                continue
            if record["kind"] == "reading":
                step = max(furthest, self.steps[bisect_right(self.times, record["time"]) - 1])
                for name, value in record["values"].items():
                    self.pending[name].extend((step, round(record["time"] * 1000), value))
                self.attempt.energy = record["joules"]
            elif record["kind"] == "saved":
                # The supervisor has copied what a command saved by itself.
                self._on_saved(record)
                self.edit.reschedule |= self.run.checkpoint is None
                self.find_checkpoint()
            elif record["kind"] == "restored":
                self.attempt.first_step = self.attempt.last_step = record["step"]
            elif record["kind"] == "started":
                self.run.pids = record["pids"]
                if self.run.phase in ("setup", "starting"):
                    self.run.phase = (
                        "running" if self.run.kind == "command" and record["phase"] != "setup" else record["phase"]
                    )
            elif record["kind"] in _CAPTURED:
                getattr(self, f"_on_{record['kind']}")(record)
            elif record["kind"] == "notice":
                self._on_notice(record)
        self._store(series.UNCUT, 0)

    def _store(self, attempt: int, segment: int) -> None:
        self._refuse_excess_names(MAX_METRICS + _ROOM_FOR_HARDWARE * (1 if attempt else 2))
        if self.pending:
            series.append(self.session, self.run.id, self.pending, attempt, segment)
            self.run.summary = self.run.summary | {name: flat[-1] for name, flat in self.pending.items()}
            self.added.update({name: len(flat) // 3 for name, flat in self.pending.items()})
            self.pending.clear()
        if self.events:
            self.session.connection().execute(insert(EventRow), self.events)
            self.events.clear()

    def _refuse_excess_names(self, most: int) -> None:
        """`run.log` holds each attempt to the limit. This holds a run's attempts together, and event files."""
        known = self.run.summary
        if excess := [name for name in self.pending if name not in known][max(0, most - len(known)) :]:
            for name in excess:
                del self.pending[name]
            self._on_notice({"kind": "notice", "time": self.edit.now, "message": TOO_MANY_METRICS})

    def _on_points(self, record: Record) -> None:
        for name, flat in record["series"].items():
            self.pending[name] += flat
        last, milliseconds = max(flat[-3:-1] for flat in record["series"].values())
        attempt, step, at = self.attempt, int(last), milliseconds / 1000
        self.run.step = attempt.last_step = max(attempt.last_step, step)
        self.times.append(max(at, self.times[-1]))
        self.steps.append(attempt.last_step)
        if attempt.pace_step is None or attempt.pace_time is None or at < attempt.pace_time:
            attempt.pace_step, attempt.pace_time = step, at
        elif self.run.total_steps and step > attempt.pace_step:
            # Over the whole attempt, so that validations and checkpoints are in the estimate.
            pace = (at - attempt.pace_time) / (step - attempt.pace_step)
            self.run.seconds_left = max(0, self.run.total_steps - self.run.step) * pace

    def _on_scalars(self, record: Record) -> None:
        if cuts := record["first_steps"] | record.get("replaced", {}):
            self._store(series.UNCUT, 0)
            self.has_cut = True
        for name, step in cuts.items():
            if name in record["first_steps"] and self.attempt.number > 1:
                redone.keep(self.session, self.run.id, step, self.attempt.number, name)
            series.cut_curve(self.session, self.run.id, name, step)
        self._on_points(record)

    def _on_results(self, record: Record) -> None:
        """Scores that were printed once. They are no curve."""
        self.run.summary = self.run.summary | record["values"]

    def _on_withdrawn(self, record: Record) -> None:
        """A better source has turned out to report the same."""
        self._store(series.UNCUT, 0)
        series.forget_captured(self.session, self.run.id, record["names"])
        self.run.summary = redone.last_values(self.session, self.run.id)
        self.run.step = self.attempt.last_step = series.last_step(self.session, self.run.id)
        self.steps[-1], self.has_cut = self.run.step, True

    def _on_redone(self, record: Record) -> None:
        series.cut_media(self.session, self.run.id, record["of"], record["name"], record["step"])

    def _on_config(self, record: Record) -> None:
        self._on_settings({"spec": {"params": merged(self.run.spec.get("params", {}), record["params"])}})

    def _on_mark(self, record: Record) -> None:
        self._store(self.attempt.number, self.attempt.segment)
        self.attempt.segment = self.attempt.journal_offset

    def _on_saved(self, record: Record) -> None:
        self.attempt.saved_at = record["time"]

    def _on_restored(self, record: Record) -> None:
        self._store(self.attempt.number, self.attempt.segment)
        if record["journal_offset"]:
            series.cut_at_mark(self.session, self.run.id, record["attempt"], record["journal_offset"])
        else:
            # A forked child saved it, and has no place in the journal.
            series.cut_from_step(self.session, self.run.id, record["step"] + 1)
        self._go_back_to(record["step"])
        self.find_checkpoint()

    def _on_rewound(self, record: Record) -> None:
        self._store(self.attempt.number, self.attempt.segment)
        redone.keep(self.session, self.run.id, record["step"], self.attempt.number)
        series.cut_from_step(self.session, self.run.id, record["step"])
        self._go_back_to(max(0, record["step"] - 1))

    def _go_back_to(self, step: int) -> None:
        self.run.step = self.attempt.first_step = self.attempt.last_step = step
        self.run.summary = redone.last_values(self.session, self.run.id)
        self.has_cut = True

    def _on_settings(self, record: Record) -> None:
        is_command = self.run.kind == "command"
        settings = {"params": record["spec"].get("params", {})} if is_command else record["spec"]
        try:
            Spec.parse({"command": "any", **settings} if is_command else settings)
        except SpecError:
            self._on_notice(malformed("settings"))
        else:
            self.run.spec = self.run.spec | settings

    def _on_labels(self, record: Record) -> None:
        """The script's project and tags, under those that its user gave."""
        # A further training began with its parent's, among which are those of the script's first training.
        parent = self.session.get(RunRow, self.run.parent or "")
        given: dict[str, Any] = parent.spec if parent else {"project": self.run.project, "tags": self.run.tags}
        try:
            own = Spec.parse({"command": "any", "project": record["project"], "tags": record["tags"]})
        except SpecError as error:
            self._on_notice(notice(f"The script's project and tags were left out. {error}"))
        else:
            tags = list(dict.fromkeys([*given.get("tags", ()), *(own.tags or ())]))
            self.run.take_labels({"project": given.get("project") or own.project, "tags": tags[:MAX_TAGS]})

    def _on_unused(self, record: Record) -> None:
        self.run.unused = sorted({*self.run.unused, *record["keys"]})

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
        if self._told is None:
            self._told = {event.data["message"] for event in series.events(self.session, self.run.id, "notice")}
        if record["message"] not in self._told and len(self._told) < _MOST_NOTICES:
            self._told.add(record["message"])
            self._keep(record)

    def _keep(self, record: Record) -> None:
        data: dict[str, Any] = {key: value for key, value in record.items() if key not in ("kind", "time", "step")}
        place = {
            "attempt": self.attempt.number,
            "segment": self.attempt.segment,
            "step": record.get("step", self.run.step),
        }
        self.events.append({"run": self.run.id, "kind": record["kind"], "time": record["time"], "data": data, **place})

    _on_span = _on_image = _on_text = _on_table = _on_histogram = _on_verdict = _keep
