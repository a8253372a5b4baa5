"""The named datasets, their versions, and the jobs that import them."""

from itertools import count
from pathlib import PurePosixPath

from sqlalchemy import select, union
from sqlalchemy.orm import Session

from stoker.control import jobs
from stoker.control.edit import UNFINISHED, Edit
from stoker.runtime.errors import ConflictError
from stoker.spec.data import DataSpec
from stoker.store.find import find_dataset
from stoker.store.tables import DatasetRow, JobRow, RemovedDatasetRow, RunRow

_FILE_SUFFIXES = {
    ".zip",
    ".tar",
    ".gz",
    ".tgz",
    ".bz2",
    ".xz",
    ".txt",
    ".csv",
    ".tsv",
    ".xlsx",
    ".jsonl",
    ".json",
    ".parquet",
}


def add(
    edit: Edit, spec: DataSpec, content: str, family: str, *, name: str | None, source: str, user: str, bounds: object
) -> DatasetRow:
    """`content` is the id that a survey gave, and `family` what it found. The same content is never imported twice.

    `source` is where the user has the images, and `bounds` what the import may read.
    """
    rows = edit.session.scalars(select(DatasetRow).order_by(DatasetRow.added.desc())).all()
    owners = {row.name: row.user for row in rows}
    # Unasked, nobody makes a new version of someone else's dataset.
    from_source = [row for row in rows if row.source == source and (row.user == user or row.name == name)]
    same = [row for row in rows if row.id == content]
    name = name or next((row.name for row in same + from_source), None) or free_name(spec.path, set(owners))
    if known := next((row for row in same if row.name == name), None):
        if known.user == user:
            # A name means the version that was added last.
            known.added = edit.now
        return known
    if same:
        job = same[0].job
    else:
        previous = next((row.id for row in from_source if row.job is None), None)
        request = {"data": spec.dump(), "dataset": content, "family": family, "previous": previous, "bounds": bounds}
        job = jobs.add(edit, "import", request, user=user, dataset=previous).id
    place = {"name": name, "version": next_version(edit.session, name), "user": owners.get(name, user)}
    row = DatasetRow(id=content, source=source, added=edit.now, job=job, **place)
    edit.session.add(row)
    return row


def next_version(session: Session, name: str) -> int:
    """Above every number that has stood for a version of this name."""
    known = (select(table.version).where(table.name == name) for table in (DatasetRow, RemovedDatasetRow))
    # Where no row tells of a deletion, as after a rebuild without the mirror, runs may still cite the version.
    path = RunRow.spec[("data", "path")].as_string()
    cited = session.scalars(select(path).where(path.startswith(f"{name}@", autoescape=True)).distinct())
    numbers = (int(number) for each in cited if (number := each[len(name) + 1 :]).isdecimal())
    return 1 + max([0, *session.scalars(union(*known)), *numbers])


def import_ended(edit: Edit, job: JobRow) -> None:
    for row in edit.session.scalars(select(DatasetRow).where(DatasetRow.job == job.id)).all():
        row.job = None
        if job.state == "failed":
            edit.session.delete(row)
            for scratch in edit.home.datasets.glob(f".{row.id}*"):
                edit.discard(scratch)
            for run in edit.session.scalars(
                select(RunRow).where(RunRow.dataset == row.id, RunRow.state == "queued")
            ).all():
                edit.move(run, "failed", f"The import failed. {job.reason}")
    edit.reschedule = True


def remove(edit: Edit, reference: str) -> None:
    """`NAME` removes every version, and `NAME@VERSION` one."""
    going, contents = removable(edit.session, reference)
    for row in going:
        edit.session.delete(row)
        edit.session.merge(RemovedDatasetRow(name=row.name, version=row.version, id=row.id))
    for content in contents:
        edit.discard(edit.home.datasets / content)


def removable(session: Session, reference: str) -> tuple[list[DatasetRow], set[str]]:
    """The versions that `remove` would take, and the contents that only they have. Refuses those that are in use."""
    named = find_dataset(session, reference)
    rows = session.scalars(select(DatasetRow)).all()
    going = [row for row in rows if row.name == reference] or [named]
    contents = {row.id for row in going} - {row.id for row in rows if row not in going}
    if run := session.scalar(select(RunRow).where(RunRow.dataset.in_(contents), RunRow.state.in_(UNFINISHED))):
        raise ConflictError(f"Run {run.id}, which is {run.state}, uses {named.name}. Let it finish, or cancel it.")
    is_read = session.scalar(select(JobRow.id).where(JobRow.dataset.in_(contents), JobRow.ended.is_(None)))
    if is_read or any(row.job for row in going):
        raise ConflictError(f"{named.name} is being imported or read by a job. Remove it when that has ended.")
    return going, contents


def free_name(source: str, taken: set[str]) -> str:
    path = PurePosixPath(source)
    while path.suffix.lower() in _FILE_SUFFIXES:
        path = path.with_suffix("")
    stem = path.name.replace("@", "-") or "dataset"
    return next(name for number in count(1) if (name := stem if number == 1 else f"{stem}-{number}") not in taken)
