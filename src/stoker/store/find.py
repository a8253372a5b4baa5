"""From what a user types to a row."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from stoker.runtime.errors import NotFoundError, StokerError, did_you_mean
from stoker.runtime.folds import parse_fold_id
from stoker.store.ranking import best_run, members_of, ranked
from stoker.store.tables import DatasetRow, JobRow, RemovedDatasetRow, RunRow, SweepRow

_SHORTEST_PREFIX = 3


def find_run(session: Session, reference: str) -> RunRow:
    """By id, by name, or by the start of an id, as long as only one run fits."""
    if run := session.get(RunRow, reference):
        return run
    newest_first = select(RunRow).order_by(RunRow.created.desc()).limit(6)
    found = session.scalars(newest_first.where(RunRow.name == reference)).all()
    if not found and len(reference) >= _SHORTEST_PREFIX:
        found = session.scalars(newest_first.where(RunRow.id.startswith(reference, autoescape=True))).all()
    if not found and session.get(SweepRow, reference) is not None:
        raise NotFoundError(f"{reference} is a sweep. `stoker show {reference}` lists its runs; name one of them.")
    if not found:
        raise NotFoundError(f"There is no run {reference!r}. `stoker ls` lists them.")
    if len(found) > 1:
        raise StokerError(
            f"{reference!r} fits several runs. Use an id; the newest are {', '.join(run.id for run in found)}."
        )
    return found[0]


def find_sweep(session: Session, reference: str) -> SweepRow:
    """By id, or by name if only one sweep has it."""
    found = session.scalars(select(SweepRow).where((SweepRow.id == reference) | (SweepRow.name == reference))).all()
    if not found:
        raise NotFoundError(f"There is no run or sweep {reference!r}. `stoker ls` and `stoker sweeps` list them.")
    if len(found) > 1:
        raise StokerError(f"{reference!r} fits several sweeps. Use an id: {', '.join(each.id for each in found[-6:])}.")
    return found[0]


def find_trained(session: Session, reference: str) -> RunRow:
    """A run, or the best run of a sweep."""
    try:
        return find_run(session, reference)
    except NotFoundError:
        sweep = find_sweep(session, reference)
    if run := best_run(ranked(sweep, members_of(session, sweep.id))):
        return run
    raise NotFoundError(
        f"Sweep {sweep.id} has no best run, since none has reported {sweep.metric or 'its metric'} without failing."
    )


def find_dataset(session: Session, reference: str) -> DatasetRow:
    """`NAME` for the version that was added last, `NAME@VERSION`, or the id of a version or a fold."""
    rows = session.scalars(select(DatasetRow).order_by(DatasetRow.added.desc())).all()
    for row in rows:
        if reference in (row.name, f"{row.name}@{row.version}") or parse_fold_id(reference)[0] == row.id:
            return row
    for gone in session.scalars(select(RemovedDatasetRow)):
        if reference == f"{gone.name}@{gone.version}":
            raise NotFoundError(f"Version {gone.version} of {gone.name} has been deleted. See `stoker data ls`.")
    hint = did_you_mean(reference, (row.name for row in rows)) or " Check the path, or see `stoker data ls`."
    raise NotFoundError(f"There is no folder, file or dataset named {reference!r}.{hint}")


def find_job(session: Session, job_id: str) -> JobRow:
    if job := session.get(JobRow, job_id):
        return job
    raise NotFoundError(f"There is no job {job_id!r}. Results are kept for a day.")
