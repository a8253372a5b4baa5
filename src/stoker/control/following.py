"""Keeps the store in step with running attempts, touching the database only when there is something to read."""

from dataclasses import dataclass

from stoker.control import attempts, judging
from stoker.control.diagnosing import update_diagnosis
from stoker.control.edit import Edit
from stoker.control.ingest import Ingest
from stoker.runtime.errors import StokerError
from stoker.runtime.exits import Exit
from stoker.runtime.folders import AttemptFolder
from stoker.spec.units import parse_seconds
from stoker.store.tables import RunRow

# Often enough for a curve to look live; each read is a transaction, and so most of what watching costs.
_READ_EVERY = 0.4
_DIAGNOSE_EVERY = 5.0


@dataclass
class Followed:
    folder: AttemptFolder
    sizes: tuple[int, ...] | None = None
    read_at: float = 0
    diagnosed_at: float = 0
    is_behind: bool = False

    def has_news(self, now: float) -> bool:
        return self.is_behind or (abs(now - self.read_at) >= _READ_EVERY and self._sizes() != self.sizes)

    def catch_up(self, edit: Edit, ending: Exit | None) -> None:
        """`ending` must have been polled before this call, so that nothing is written after the last read."""
        run = edit.session.get_one(RunRow, self.folder.run.id)
        attempt = edit.attempt(run)
        # Still set if this fails, so that the next tick tries again.
        self.is_behind = True
        self.sizes, self.read_at = self._sizes(), edit.now
        try:
            caught_up = Ingest(edit, run, attempt).read()
        except StokerError as error:
            # A trial's environment may hold a newer Stoker than the server's.
            caught_up, attempt.error, attempt.worth_retrying = True, str(error), False
        if ending or abs(edit.now - self.diagnosed_at) >= _DIAGNOSE_EVERY or (attempt.seconds and not run.diagnosis):
            self.diagnosed_at = edit.now
            update_diagnosis(edit, run)
        if ending and caught_up:
            attempts.end(edit, run, attempt, ending)
        elif not ending:
            limit = parse_seconds(run.spec.get("time_limit"))
            if limit and run.seconds_run + edit.now - attempt.began > limit:
                attempts.request_stop(edit, run, "time_limit")
            attempts.pass_on_stop(edit, run, attempt)
        if run.sweep and caught_up:
            judging.observe(edit, run)
        self.is_behind = not caught_up

    def _sizes(self) -> tuple[int, ...]:
        return tuple(
            path.stat().st_size for path in (self.folder.journal, self.folder.hardware_journal) if path.exists()
        )
