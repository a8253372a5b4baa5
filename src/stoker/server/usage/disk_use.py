"""What takes the disk's space, and freeing what is spare."""

import os
import stat
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from stoker.api.usage import Cleaning, CleaningRequest, DiskItem, DiskUse
from stoker.control import cleanup, datasets
from stoker.control.control import Control
from stoker.runtime import disk
from stoker.runtime.folders import Home
from stoker.server.people.person import Person
from stoker.store.tables import DatasetRow, RunRow


def disk_use(home: Home, session: Session) -> DiskUse:
    spare = cleanup.spare_datasets(session)
    every = session.scalars(select(DatasetRow)).all()
    return {
        "runs": _largest_first(_run_item(home, run) for run in session.scalars(select(RunRow))),
        "datasets": _largest_first(_dataset_item(home, row, is_spare=row in spare) for row in every),
        "database": sum(map(_size, home.path.glob(f"{home.database.name}*"))),
        "uploads": _size(home.uploads),
        "other": sum(map(_size, (home.sweeps, home.jobs, home.scratch, home.features))),
        "free": disk.free(home.path),
    }


def clean(control: Control, person: Person, request: CleaningRequest) -> Cleaning:
    """Only what is the person's own, unless they are an admin."""
    home, before = control.home, time.time() - request["days"] * 86400
    with control.database() as session:
        ended = session.scalars(select(RunRow).where(RunRow.state == "finished", RunRow.ended <= before))
        chosen = [run for run in ended if person.controls(run.user) and cleanup.spare_checkpoints(home, run)]
    runs = []
    for run in chosen:
        item = _run_item(home, run)
        # One at a time, so that the queue keeps moving.
        with control.edit() as edit:
            row = edit.session.get(RunRow, run.id)
            if row and (not request["delete"] or cleanup.drop_spare_checkpoints(edit, row)):
                runs.append(item)
    with control.edit() as edit:
        spare = [
            row for row in cleanup.spare_datasets(edit.session) if person.controls(row.user) and row.added <= before
        ]
        versions = [_dataset_item(home, row, is_spare=True) for row in spare]
        for item in versions if request["delete"] else ():
            datasets.remove(edit, item["id"])
    return {"runs": runs, "datasets": versions, "bytes": sum(item["spare"] for item in runs + versions)}


def _run_item(home: Home, run: RunRow) -> DiskItem:
    size, spare = _size(home.run(run.id).path), _freed_with(cleanup.spare_checkpoints(home, run))
    return {"id": run.id, "name": run.name, "user": run.user, "bytes": size, "spare": spare}


def _dataset_item(home: Home, row: DatasetRow, *, is_spare: bool) -> DiskItem:
    size = _size(home.datasets / row.id)
    return {
        "id": f"{row.name}@{row.version}",
        "name": row.name,
        "user": row.user,
        "bytes": size,
        "spare": size * is_spare,
    }


def _largest_first(items: Iterable[DiskItem]) -> list[DiskItem]:
    return sorted(items, key=lambda item: item["bytes"], reverse=True)


def _freed_with(folders: Iterable[Path]) -> int:
    """A file that is also linked from elsewhere stays."""
    found = []
    for folder in folders:
        with suppress(OSError):
            found += [path.lstat() for path in folder.rglob("*") if not path.is_dir()]
    links = Counter(each.st_ino for each in found)
    return sum(each.st_blocks * 512 // each.st_nlink for each in found if 0 < each.st_nlink <= links[each.st_ino])


def _size(path: Path | os.DirEntry[str]) -> int:
    """Links are not followed, and a file that several runs share is divided among them."""
    # A running run may remove a file meanwhile.
    with suppress(OSError):
        status = os.lstat(path)
        if not stat.S_ISDIR(status.st_mode):
            return status.st_blocks * 512 // max(1, status.st_nlink)
        with os.scandir(path) as entries:
            return status.st_blocks * 512 + sum(map(_size, entries))
    return 0
