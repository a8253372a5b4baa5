"""Who held which hardware, and when. It outlives the runs, for the usage report and for fair share."""

from sqlalchemy import String, Subquery, cast, delete, func, insert, literal, null, select, union_all
from sqlalchemy.orm import Session

from stoker.store.tables import AttemptRow, JobRow, RemovedAttemptRow, RunRow

_OF_KEPT_RUNS = select(
    AttemptRow.run,
    RunRow.user,
    AttemptRow.began,
    AttemptRow.ended,
    AttemptRow.machine,
    AttemptRow.gpus,
    AttemptRow.energy,
    RunRow.cpus,
    cast(func.json_extract(RunRow.spec, "$.resources.gpu_memory"), String).label("gpu_memory"),
).join_from(AttemptRow, RunRow)
_OF_JOBS = select(
    literal(""), JobRow.user, JobRow.began, null(), JobRow.machine, JobRow.gpus, null(), null(), null()
).where(JobRow.machine.is_not(None))
_COLUMNS = [RemovedAttemptRow.__table__.c[name] for name in _OF_KEPT_RUNS.selected_columns.keys()]  # noqa: SIM118


def attempts_since(moment: float) -> Subquery:
    """The attempts, of runs and of jobs on GPUs, that had not ended by `moment`, in `RemovedAttemptRow`'s columns."""
    kept = _OF_KEPT_RUNS.where(AttemptRow.ended.is_(None) | (AttemptRow.ended > moment))
    return union_all(kept, _OF_JOBS, select(*_COLUMNS).where(RemovedAttemptRow.ended > moment)).subquery()


def keep(session: Session, runs: list[str]) -> None:
    """Set these runs' usage apart, before they are removed."""
    session.execute(insert(RemovedAttemptRow).from_select(_COLUMNS, _OF_KEPT_RUNS.where(RunRow.id.in_(runs))))


def take_back(session: Session, run: str) -> None:
    """A run from outside the queue that is pushed again brings its attempts again, and they must count once."""
    session.execute(delete(RemovedAttemptRow).where(RemovedAttemptRow.run == run, RemovedAttemptRow.machine.is_(None)))
