"""Freeing disk space: what is left over, by itself, and what is spare, when asked."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from stoker.control import precedence
from stoker.control.edit import Edit
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.files import remove_tree
from stoker.runtime.folders import Home
from stoker.store.tables import DatasetRow, JobRow, RunRow, SweepRow

_SCRATCH_SECONDS = 3600
_UPLOAD_SECONDS = 24 * 3600
# In an upload's folder: an empty file for each run or sweep that has links into it.
HOLDERS = "holders"


def tidy_files(home: Home, now: float) -> None:
    for path in home.scratch.iterdir():
        with suppress(OSError):
            if now - path.lstat().st_ctime > _SCRATCH_SECONDS:
                remove_tree(path) if path.is_dir() else path.unlink()


def forget_uploads(edit: Edit) -> None:
    """Each use of an upload touches its folder. A job may be reading one for longer, so none goes while any is open."""
    if edit.session.scalar(select(JobRow.id).where(JobRow.ended.is_(None))):
        return
    for upload in edit.home.uploads.glob("*/*"):
        holders = (
            place / path.name for path in upload.glob(f"{HOLDERS}/*") for place in (edit.home.runs, edit.home.sweeps)
        )
        if edit.now - upload.stat().st_mtime > _UPLOAD_SECONDS and not any(map(Path.exists, holders)):
            edit.discard(upload)


def spare_checkpoints(home: Home, run: RunRow) -> list[Path]:
    """A run that has reached its end cannot be resumed, so it needs only the checkpoint that commands use."""
    checkpoints = Checkpoints(home.run(run.id).checkpoints)
    if run.state != "finished" or run.stopped_early or run.standalone or not (listed := checkpoints.listed()):
        return []
    best = checkpoints.select("best")
    return [each.path for each in listed if each != best]


def spare_datasets(session: Session) -> list[DatasetRow]:
    """Versions that a newer one has replaced, and that no run was trained on."""
    rows = session.scalars(select(DatasetRow).order_by(DatasetRow.added)).all()
    newest = {row.name: row for row in rows if row.job is None}
    templates = (each for every in session.scalars(select(SweepRow.templates)) for each in every.values())
    needed = {
        *session.scalars(select(RunRow.dataset).distinct()),
        *session.scalars(select(JobRow.dataset).where(JobRow.ended.is_(None))),
        *(template["dataset"] for template in templates),
        *(row.id for row in newest.values()),
    }
    return [row for row in rows if row.id not in needed and row.job is None]


def drop_spare_checkpoints(edit: Edit, run: RunRow) -> list[Path]:
    is_read = edit.session.scalar(select(JobRow.id).where(JobRow.run == run.id, JobRow.ended.is_(None)))
    if spare := [] if is_read else spare_checkpoints(edit.home, run):
        precedence.release_followers(edit, run)
        checkpoints = Checkpoints(edit.home.run(run.id).checkpoints)
        if checkpoints.listed()[-1].path in spare:
            checkpoints.note_last()
        run.checkpoint = checkpoints.select("best").path.name
    for path in spare:
        edit.discard(path)
    return spare
