"""The tables. A change here needs a migration in migrations/versions."""

from collections.abc import Mapping
from typing import Any, ClassVar

from sqlalchemy import JSON, ForeignKey, Index, String
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from stoker.api.people import Role, TokenKind
from stoker.api.runs import Diagnosis, Kind, State
from stoker.spec.resolved import ResolvedSpec


class Base(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        State: String,
        Kind: String,
        Role: String,
        TokenKind: String,
        Diagnosis: JSON(none_as_null=True),
        dict[str, Any]: JSON,
        dict[str, float]: JSON,
        list[str]: JSON,
        list[int]: JSON,
    }


class Work:
    """What runs and jobs share: a life cycle, which `Edit.move` steps through."""

    id: Mapped[str] = mapped_column(primary_key=True, sort_order=-1)
    state: Mapped[State] = mapped_column(index=True, default="queued")
    reason: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    ended: Mapped[float | None]


class RunRow(Work, Base):
    __tablename__ = "runs"

    name: Mapped[str] = mapped_column(index=True)
    kind: Mapped[Kind]
    user: Mapped[str]
    priority: Mapped[int] = mapped_column(default=0)
    # As the API shows it, with the worker's choices once it has made them. Code reads it as `resolved`.
    spec: Mapped[dict[str, Any]]
    # Dotted keys that the user set and that had no effect.
    unused: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    dataset: Mapped[str | None]
    # A digest of the code that it executes.
    program: Mapped[str | None]
    sweep: Mapped[str | None] = mapped_column(index=True)
    # The queued command whose program began this run, by a further call of `stoker.init`.
    parent: Mapped[str | None] = mapped_column(index=True)
    stopped_early: Mapped[bool] = mapped_column(default=False)
    standalone: Mapped[bool] = mapped_column(default=False)
    # It holds hardware for `stoker shell`, which runs the program in its user's own terminal.
    shell: Mapped[bool] = mapped_column(default=False, server_default="0")
    notes: Mapped[str] = mapped_column(default="")
    project: Mapped[str | None] = mapped_column(index=True)
    tags: Mapped[list[str]] = mapped_column(default=list)
    created: Mapped[float] = mapped_column(index=True)
    started: Mapped[float | None]

    # Failures in a row without a new checkpoint.
    failures: Mapped[int] = mapped_column(default=0)
    # Time in attempts that have ended, since the user last resumed it.
    seconds_run: Mapped[float] = mapped_column(default=0)
    # The free bytes that it needs to go on, if a full disk ended its latest attempt.
    room_needed: Mapped[int | None]
    # Of the latest attempt.
    gpus: Mapped[list[str]] = mapped_column(default=list)
    cpus: Mapped[int | None]
    pids: Mapped[list[int]] = mapped_column(default=list)

    phase: Mapped[str | None]
    step: Mapped[int] = mapped_column(default=0)
    total_steps: Mapped[int | None]
    steps_per_epoch: Mapped[int | None]
    seconds_left: Mapped[float | None]
    summary: Mapped[dict[str, float]] = mapped_column(default=dict)
    checkpoint: Mapped[str | None]
    diagnosis: Mapped[Diagnosis | None]
    idle_gpu: Mapped[bool] = mapped_column(default=False)

    def take_labels(self, spec: Mapping[str, Any]) -> None:
        """The project and tags of a spec, which may be edited afterwards."""
        self.project, self.tags = spec.get("project"), list(dict.fromkeys(spec.get("tags") or ()))

    @property
    def resolved(self) -> ResolvedSpec:
        """What the run goes by. What was asked for is the `Spec` in its folder."""
        return ResolvedSpec.model_validate(self.spec)


class OfRun:
    run: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True, sort_order=-1)


class AttemptRow(OfRun, Base):
    __tablename__ = "attempts"

    number: Mapped[int] = mapped_column(primary_key=True)
    began: Mapped[float]
    ended: Mapped[float | None] = mapped_column(index=True)
    machine: Mapped[str | None]
    gpus: Mapped[list[str]] = mapped_column(default=list)
    # When it began by the server's monotonic clock, and the boot for which that holds.
    began_uptime: Mapped[float | None]
    boot: Mapped[str | None]
    # The requests to stop that stand, with commas between them.
    intent: Mapped[str | None]
    outcome: Mapped[str | None]

    # How far each journal has been read. Committed together with what was read.
    journal_offset: Mapped[int] = mapped_column(default=0)
    hardware_offset: Mapped[int] = mapped_column(default=0)
    # The end of the last checkpoint mark read.
    segment: Mapped[int] = mapped_column(default=0)

    device: Mapped[str | None]
    first_step: Mapped[int] = mapped_column(default=0)
    last_step: Mapped[int] = mapped_column(default=0)
    # The first step that it logged and when, from which the pace is measured.
    pace_step: Mapped[int | None]
    pace_time: Mapped[float | None]
    saved_at: Mapped[float | None]
    exact: Mapped[bool | None]
    inexact_because: Mapped[str | None]
    completed: Mapped[bool] = mapped_column(default=False)
    completion_note: Mapped[str | None]
    error: Mapped[str | None]
    worth_retrying: Mapped[bool] = mapped_column(default=True)
    seconds: Mapped[dict[str, float]] = mapped_column(default=dict)
    energy: Mapped[float | None]


class RemovedAttemptRow(Base):
    """What an attempt of a removed run had used, or a job on a GPU, whose `run` is empty."""

    __tablename__ = "removed_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    run: Mapped[str]
    user: Mapped[str]
    began: Mapped[float]
    ended: Mapped[float | None] = mapped_column(index=True)
    machine: Mapped[str | None]
    gpus: Mapped[list[str]]
    energy: Mapped[float | None]
    cpus: Mapped[int | None]
    # As the spec has it.
    gpu_memory: Mapped[str | None]


class ChunkRow(OfRun, Base):
    """Consecutive points of one metric in one attempt."""

    __tablename__ = "chunks"

    name: Mapped[str] = mapped_column(primary_key=True)
    serial: Mapped[int] = mapped_column(primary_key=True)
    attempt: Mapped[int]
    # The checkpoint mark that its last point came after, by which a resume cuts history.
    segment: Mapped[int]
    count: Mapped[int]
    highest_step: Mapped[int]
    points: Mapped[bytes]
    # The same for each point, where they differ.
    segments: Mapped[bytes | None]


class BatchRow(Base):
    """A few new points of several metrics. One row is far cheaper to write than each metric's chunk."""

    __tablename__ = "batches"

    id: Mapped[int] = mapped_column(primary_key=True)
    run: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), index=True)
    attempt: Mapped[int]
    segment: Mapped[int]
    # As a journal packs them.
    series: Mapped[dict[str, Any]]


class EventRow(Base):
    """A notice, a logged image, or a span of time such as an epoch."""

    __tablename__ = "events"
    __table_args__ = (Index("ix_events_run_kind", "run", "kind"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    run: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"))
    kind: Mapped[str]
    attempt: Mapped[int]
    segment: Mapped[int]
    step: Mapped[int]
    time: Mapped[float]
    data: Mapped[dict[str, Any]]


class SweepRow(Base):
    __tablename__ = "sweeps"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    user: Mapped[str]
    state: Mapped[State] = mapped_column(default="running")
    reason: Mapped[str | None]
    spec: Mapped[dict[str, Any]]
    # For each combination of the swept inputs: its staged folder, spec and dataset.
    templates: Mapped[dict[str, Any]]
    total: Mapped[int]
    # Known at once for a command, and otherwise from the first run that has settled its choices.
    metric: Mapped[str | None]
    goal: Mapped[str | None]
    # The length of the first run that finished, for runs that do not announce theirs.
    full_steps: Mapped[int | None]
    created: Mapped[float]
    ended: Mapped[float | None]


class MemberRow(Base):
    """One try of a sweep. It outlives its run, so that removing a run does not make the sweep try it again."""

    __tablename__ = "members"

    sweep: Mapped[str] = mapped_column(ForeignKey("sweeps.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    run: Mapped[str | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"), index=True)
    point: Mapped[dict[str, Any]]
    # The best value of the metric so far, negated where more is better.
    cost: Mapped[float | None]
    # The cost at each rung that it has been judged on; null where that was not finite.
    rungs: Mapped[list[Any]] = mapped_column(JSON, default=list)
    # Set at an early stop, so that a run which the user then resumes is not stopped again.
    was_stopped: Mapped[bool] = mapped_column(default=False)


class DatasetRow(Base):
    """One version of a named dataset. Several names may share the same packed images."""

    __tablename__ = "datasets"

    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(index=True)
    source: Mapped[str]
    added: Mapped[float]
    user: Mapped[str] = mapped_column(server_default="")
    job: Mapped[str | None]


class RemovedDatasetRow(Base):
    """A version that was deleted. Specs and papers may cite its number, so no other version ever gets that."""

    __tablename__ = "removed_datasets"

    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str]


class JobRow(Work, Base):
    __tablename__ = "jobs"

    kind: Mapped[str]
    user: Mapped[str] = mapped_column(server_default="")
    # What it reads, and so what cannot be deleted until it ends.
    run: Mapped[str | None]
    dataset: Mapped[str | None]
    journal_offset: Mapped[int] = mapped_column(default=0)
    done: Mapped[int] = mapped_column(default=0)
    total: Mapped[int | None]
    created: Mapped[float]
    # The same for jobs that give the same result.
    key: Mapped[str | None]
    # While it holds a GPU: which, where, and since when.
    gpus: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    machine: Mapped[str | None]
    began: Mapped[float | None]


class DrainRow(Base):
    """A GPU, by UUID, or a machine, by name, that takes no new runs."""

    __tablename__ = "drains"

    target: Mapped[str] = mapped_column(primary_key=True)


class DeliveryRow(Base):
    """A run's end that a webhook has yet to hear of."""

    __tablename__ = "deliveries"

    id: Mapped[int] = mapped_column(primary_key=True)
    # The same at each try, so that the receiver can tell a repeat.
    key: Mapped[str]
    event: Mapped[dict[str, Any]]
    # Whose webhook. None for the admin's, which hears of all runs.
    user: Mapped[str | None]
    tries: Mapped[int] = mapped_column(default=0)
    due: Mapped[float]


class UserRow(Base):
    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[Role]
    password_hash: Mapped[str]
    created: Mapped[float]


class TokenRow(Base):
    """One sign-in: a browser's, a terminal's or a script's."""

    __tablename__ = "tokens"

    id: Mapped[str] = mapped_column(primary_key=True)
    user: Mapped[str] = mapped_column(ForeignKey("users.name", ondelete="CASCADE"), index=True)
    kind: Mapped[TokenKind]
    label: Mapped[str]
    # The secret itself is never stored.
    digest: Mapped[str]
    created: Mapped[float]
