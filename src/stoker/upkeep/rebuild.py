"""A new database from the home's folders, in the place of one that is lost, damaged or out of date."""

import fcntl
import shutil
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from sqlalchemy import delete, func, select, update
from sqlalchemy.exc import StatementError
from sqlalchemy.orm import Session

from stoker.control import datasets
from stoker.control.clock import Moment
from stoker.control.edit import Edit
from stoker.launch.launchers.local import LocalLauncher
from stoker.runtime.errors import ConflictError
from stoker.runtime.files import sync, try_lock
from stoker.runtime.folders import Home, RunFolder
from stoker.store import mirror
from stoker.store.database import open_database
from stoker.store.health import find_fault, open_unchanged
from stoker.store.tables import AttemptRow, DatasetRow, DeliveryRow, JobRow, MemberRow, RunRow, SweepRow, UserRow
from stoker.upkeep import inference

_SQLITE_FILES = ("", "-wal", "-shm", "-journal")
_NAMED = 10
_NO_ACCOUNTS = (
    "No record of accounts was found, so only the server's own user can get in. `stoker user add` makes them again."
)
_NO_STATE = "Runs that have lost their owner, notes and edits, and are paused if they were waiting"
_NO_CURVES = "Runs whose curves are lost, in whole or in part"
_NO_SWEEP = "Sweeps that are lost, and whose runs now stand alone"
_NO_NAME = "Datasets whose name and version are guessed, and that now belong to the admins"


@dataclass
class Rebuilt:
    """What a rebuild brought back, and in sentences what it could not."""

    runs: int = 0
    sweeps: int = 0
    datasets: int = 0
    accounts: int = 0
    # Where the old database now lies.
    set_aside: str | None = None
    losses: list[str] = field(default_factory=list)


def rebuild(home: Home) -> Rebuilt | None:
    """Make the database anew, or return None if nothing is wrong with it.

    Each thing comes from the mirror, else from what can be read of the old database, else from its other files.
    The old database is set aside only once the new one is whole, so a rebuild that is interrupted can be run again.

    Raises:
        ConflictError: If the home's server is running.
    """
    if not find_fault(home):
        return None
    with _without_a_server(home.create()):
        new = home.scratch / "rebuilt.db"
        for suffix in _SQLITE_FILES:
            Path(f"{new}{suffix}").unlink(missing_ok=True)
        # The second is what a server had open when its database was taken from under it.
        for old in (home.database, home.database.with_name(f"{home.database.name}.displaced")):
            _salvage(home, old)
        with open_database(new)() as session, closing(LocalLauncher(home.path)) as launcher:
            rebuilt = _fill(Edit(session, home, launcher, Moment.now()))
            session.commit()
        # Closing the last connection folds the write-ahead log in.
        session.get_bind().engine.dispose()
        rebuilt.set_aside = _set_aside(home.database)
        new.rename(home.database)
        sync(home.path)
    return rebuilt


@contextmanager
def _without_a_server(home: Home) -> Iterator[None]:
    with home.starter_lock.open("ab") as starting:
        # A command that would start a server waits.
        fcntl.flock(starting, fcntl.LOCK_EX)
        if not (serving := try_lock(home.server_lock)):
            raise ConflictError("The server is running. Stop it with `stoker shutdown`, which leaves runs alive.")
        with serving:
            yield


def _salvage(home: Home, database: Path) -> None:
    """Fill the gaps in the mirror from an old database. A home from before the mirror has nothing but gaps."""
    if not database.exists() or not database.stat().st_size:
        return
    parts = [mirror.of_lab(home), mirror.of_usage(home)]
    parts += [mirror.of_sweep(home, path.name) for path in home.sweeps.iterdir()]
    parts += [part(run) for run in _run_folders(home) for part in (mirror.of_run, mirror.of_history)]
    with closing(open_unchanged(database)) as old:
        # Or SQLite refuses all of a file that has been cut short.
        old.execute("PRAGMA writable_schema=ON")
        for part in parts:
            if not part.path.exists():
                with suppress(sqlite3.Error, *mirror.DAMAGE):
                    part.write(old)
                    if not any(part.rows()):
                        part.path.unlink()


def _fill(edit: Edit) -> Rebuilt:
    home, session = edit.home, edit.session
    has_accounts = _load(session, mirror.of_lab(home))
    _load(session, mirror.of_usage(home))
    lacking: defaultdict[str, list[str]] = defaultdict(list)
    for sweep in sorted(path.name for path in home.sweeps.iterdir()):
        if not _load(session, mirror.of_sweep(home, sweep)):
            lacking[_NO_SWEEP].append(sweep)
    for folder in _run_folders(home):
        for loss in _restore_run(edit, folder):
            lacking[loss].append(folder.id)
    _mend_sweeps(session)
    _end_imports(edit)
    lacking[_NO_NAME] = inference.add_datasets(edit)
    # The webhook has heard of these ends, or is long past caring.
    session.execute(delete(DeliveryRow))
    losses = [f"{loss}: {_listed(names)}." for loss, names in lacking.items() if names]
    runs, sweeps, named, accounts = (
        session.scalar(select(func.count()).select_from(table)) or 0
        for table in (RunRow, SweepRow, DatasetRow, UserRow)
    )
    return Rebuilt(runs, sweeps, named, accounts, losses=losses if has_accounts else [_NO_ACCOUNTS, *losses])


def _run_folders(home: Home) -> list[RunFolder]:
    """But for those that the server has yet to adopt."""
    noted = home.unadopted()
    folders = map(RunFolder, sorted(home.runs.glob("[!.]*")))
    return [
        run for run in folders if mirror.of_run(run).path.exists() or (run.record_file.exists() and run.id not in noted)
    ]


def _load(session: Session, part: mirror.Part) -> bool:
    """All of it, or else nothing."""
    if not part.path.exists():
        return False
    try:
        with session.begin_nested():
            part.load(session)
    except (*mirror.DAMAGE, StatementError):
        return False
    return True


def _restore_run(edit: Edit, folder: RunFolder) -> list[str]:
    """Returns what could not be brought back."""
    session = edit.session
    try:
        with session.begin_nested():
            mirrored = session.get(RunRow, folder.id) if _load(session, mirror.of_run(folder)) else None
            session.add(run := mirrored or inference.new_run(folder))
            session.execute(update(AttemptRow).filter_by(run=run.id).values(dict.fromkeys(mirror.JOURNAL_POSITION, 0)))
            has_history = _load(session, history := mirror.of_history(folder))
            if not has_history and history.path.exists():
                # Or the server would take its word for what it holds.
                history.path.replace(f"{history.path}.damaged")
            is_whole = inference.replay(edit, run, is_mirrored=bool(mirrored), has_history=has_history)
    except (*mirror.DAMAGE, StatementError, ConflictError):
        # Out of `runs/`, or the server would go on refusing to start.
        aside = edit.home.path / "unreadable-runs"
        aside.mkdir(mode=0o700, exist_ok=True)
        shutil.move(folder.path, aside / folder.id)
        return [f"Runs whose files cannot be read, and that now lie in {aside}"]
    return [_NO_STATE] * (not mirrored) + [_NO_CURVES] * (not is_whole)


def _mend_sweeps(session: Session) -> None:
    members = select(MemberRow.run).where(MemberRow.run.is_not(None))
    session.execute(update(RunRow).where(RunRow.id.not_in(members)).values(sweep=None))
    # A sweep numbers its next run by counting, so a run whose folder is gone must leave no gap.
    counts: Counter[str] = Counter()
    for sweep, number in session.execute(select(MemberRow.sweep, MemberRow.number).order_by(MemberRow.number)).all():
        counts[sweep] += 1
        if number != counts[sweep]:
            session.execute(update(MemberRow).filter_by(sweep=sweep, number=number).values(number=counts[sweep]))


def _end_imports(edit: Edit) -> None:
    """Jobs are not mirrored, so an import that was under way has failed, unless its dataset is there."""
    for job, content in edit.session.execute(select(DatasetRow.job, DatasetRow.id).where(DatasetRow.job != "")).all():
        state = "finished" if (edit.home.datasets / content).exists() else "failed"
        datasets.import_ended(edit, JobRow(id=job, state=state, reason="It was under way when the database was lost."))


def _set_aside(database: Path) -> str | None:
    """With its write-ahead log, which SQLite would otherwise apply to the new database."""
    names = (database.with_name(f"{database.name}.set-aside-{number}") for number in count(1))
    aside = next(name for name in names if not any(Path(f"{name}{suffix}").exists() for suffix in _SQLITE_FILES))
    for suffix in _SQLITE_FILES:
        with suppress(FileNotFoundError):
            Path(f"{database}{suffix}").rename(f"{aside}{suffix}")
    return str(aside) if aside.exists() else None


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more:,} more" if more > 0 else "")
