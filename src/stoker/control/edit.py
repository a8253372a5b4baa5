"""One change to the server's state: a transaction, and what follows once it is committed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from stoker.api.runs import State
from stoker.control.changes import Change
from stoker.control.clock import Moment
from stoker.launch.launcher import Launcher
from stoker.launch.secret_store import Secrets
from stoker.runtime.errors import ConflictError
from stoker.runtime.files import remove_tree
from stoker.runtime.folders import Home, new_id
from stoker.store.tables import AttemptRow, DeliveryRow, JobRow, RunRow

TRANSITIONS: dict[State, set[State]] = {
    # One that waits or is paused is finished if its sweep finds from its last points that it is behind.
    "queued": {"running", "paused", "cancelled", "failed", "finished"},
    "running": {"queued", "paused", "finished", "failed", "cancelled"},
    # A run on its own goes straight back to running when its process resumes it.
    "paused": {"queued", "cancelled", "running", "finished"},
    "failed": {"queued", "running"},
    "cancelled": {"queued", "running"},
    # One that a sweep stopped early can go on to its full length.
    "finished": {"queued", "running"},
}
UNFINISHED: tuple[State, ...] = ("queued", "running", "paused")
_ANNOUNCED = ("id", "name", "user", "kind", "state", "reason", "sweep", "step", "summary", "started", "ended")
# Built once, since that takes longer than running them.
_IS_LATEST = (AttemptRow.run == RunRow.id) & (AttemptRow.number == RunRow.attempts)
_RUNNING = select(RunRow, AttemptRow).join(AttemptRow, _IS_LATEST).where(RunRow.state == "running")
_RUNNING_AMONG = _RUNNING.where(RunRow.id.in_(bindparam("ids", expanding=True)))


@dataclass
class Edit:
    session: Session
    home: Home
    launcher: Launcher
    moment: Moment
    changes: set[Change] = field(default_factory=set)
    # Whether the queue has to be looked at again.
    reschedule: bool = False
    # Things that cannot be rolled back, such as a launch, wait for the commit.
    after_commit: list[Callable[[], object]] = field(default_factory=list)
    trash: list[Path] = field(default_factory=list)

    @property
    def now(self) -> float:
        return self.moment.wall

    def move(self, run: RunRow | JobRow, state: State, reason: str | None = None) -> None:
        """The one way in which a run or a job changes state."""
        if state not in TRANSITIONS[run.state]:
            raise ConflictError(f"Run {run.id} is {run.state}, so it cannot become {state}.")
        row = type(run)
        is_unchanged = (row.id == run.id, row.state == run.state, row.attempts == run.attempts)
        if not self.session.scalar(update(row).where(*is_unchanged).values(state=state).returning(row.id)):
            raise ConflictError(f"Run {run.id} changed meanwhile. Try again.")
        run.state, run.reason, run.ended = state, reason, None if state in UNFINISHED else self.now
        if isinstance(run, JobRow):
            self.changes.add(("job", run.id))
            return
        run.phase, run.seconds_left, run.pids, run.idle_gpu = None, None, [], False
        self.changes.add(("run", run.id))
        if run.sweep:
            self.changes.add(("sweep", run.sweep))
        self.reschedule = True
        if state in ("finished", "failed") and not run.shell:
            event = {key: getattr(run, key) for key in _ANNOUNCED}
            self.session.add(DeliveryRow(key=new_id(), event=event, due=self.now))
            if Secrets.of_webhook(self.home, run.user).path.exists():
                self.session.add(DeliveryRow(key=new_id(), event=event, due=self.now, user=run.user))
            self.changes.add(("delivery", run.id))

    def attempt(self, run: RunRow) -> AttemptRow:
        return self.session.get_one(AttemptRow, (run.id, run.attempts))

    def running(self, among: list[str] | None = None) -> list[tuple[RunRow, AttemptRow]]:
        rows = self.session.execute(_RUNNING) if among is None else self.session.execute(_RUNNING_AMONG, {"ids": among})
        return [(run, attempt) for run, attempt in rows]

    def discard(self, folder: Path) -> None:
        """Delete a folder after the commit. It leaves its place at once, and the slow part holds nobody up."""

        def move_aside() -> None:
            if folder.exists():
                self.trash.append(folder.rename(self.home.scratch / new_id()))

        self.after_commit.append(move_aside)

    def empty_trash(self) -> None:
        for folder in self.trash:
            remove_tree(folder)
