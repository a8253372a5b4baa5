"""Whether a home's database is there, is whole, and knows the runs that the home holds."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_locked
from stoker.runtime.folders import Home, RunFolder
from stoker.store import mirror

CURE = (
    "Put the right database back, or restore a backup, or run `stoker doctor --rebuild`, "
    "which makes a new one from the runs' folders and deletes nothing."
)
_MAIN_TABLES = {"runs", "users", "datasets", "removed_datasets"}
_OUT_OF_REACH = ("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_BUSY", "SQLITE_IOERR", "SQLITE_FULL")


@dataclass(frozen=True)
class Fault:
    message: str
    # Whether a server must not start on it.
    is_fatal: bool = True


def require_sound(home: Home) -> None:
    """Raise a `StokerError` that names the cure, if a server would hide or harm what the home holds."""
    if (fault := find_fault(home)) and fault.is_fatal:
        raise StokerError(f"{fault.message} {CURE}")


def find_fault(home: Home) -> Fault | None:
    """What is wrong with the database, if anything. It reads every page, and changes none."""
    name = f"The database {home.database}"
    # Before the database is read, since a server may be adding runs. Those in the inbox have yet to be adopted.
    unnoted = {path.name for path in home.runs.glob("[!.]*")} - home.unadopted()
    try:
        known, filled = _survey(home.database)
    except (sqlite3.DatabaseError, UnicodeError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(_OUT_OF_REACH):
            raise StokerError(f"{name} cannot be read ({error}). Check its owner, its mode and its disk.") from None
        return Fault(f"{name} is damaged ({error}).")
    lost = [run for run in map(home.run, sorted(unnoted - (known or set()))) if _was_accepted(run, known is not None)]
    holds = f"{home.runs} holds {len(lost):,} run{'s' * (len(lost) > 1)}" if lost else ""
    if not filled and (lost or _had_a_lab(home)):
        state = "empty" if home.database.exists() else "missing"
        return Fault(f"{name} is {state}, but {holds or 'this home has had accounts or datasets'}.")
    if lost:
        # Only a database that is older than the mirror lacks a run that has run and has been mirrored.
        is_stale = any(run.attempt_numbers() and mirror.of_run(run).path.exists() for run in lost)
        return Fault(
            f"{holds} that the database lacks, such as {lost[0].id}.", is_fatal=is_stale or "runs" not in filled
        )
    return None


def _was_accepted(run: RunFolder, has_tables: bool) -> bool:
    if mirror.of_run(run).path.exists():
        return True
    if run.submission_file.exists():
        # A crash can leave the folder of a submission that was never committed.
        return not has_tables or bool(run.attempt_numbers())
    # One that is beginning without a server has yet to leave its note.
    return run.record_file.exists() and bool(run.attempt_numbers()) and not is_locked(run.attempt(1).alive_lock)


def open_unchanged(path: Path) -> sqlite3.Connection:
    """A connection that does not even fold the write-ahead log into the file."""
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)


def _survey(path: Path) -> tuple[set[str] | None, set[str]]:
    """The ids of its runs, or None if it has no tables, and which of the main tables have rows."""
    # SQLite would delete the write-ahead log of an empty file.
    if not path.exists() or not path.stat().st_size:
        return None, set()
    with closing(open_unchanged(path)) as database:
        (said,) = database.execute("PRAGMA quick_check(1)").fetchone()
        if said != "ok":
            raise sqlite3.DatabaseError(said.splitlines()[-1])
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not tables:
            return None, set()
        if not database.execute("SELECT * FROM alembic_version").fetchone():
            raise sqlite3.DatabaseError("it has lost its version")
        ids = {run for (run,) in database.execute("SELECT id FROM runs")}
        filled = {name for name in tables & _MAIN_TABLES if database.execute(f"SELECT 1 FROM {name}").fetchone()}
        if mirror.USAGE_TABLE in tables:
            # A crash can leave the folder of a run that was removed.
            ids.update(run for (run,) in database.execute(f"SELECT run FROM {mirror.USAGE_TABLE}"))
        return ids, filled


def _had_a_lab(home: Home) -> bool:
    with suppress(*mirror.DAMAGE):
        return any(table in _MAIN_TABLES for table, _ in mirror.of_lab(home).rows())
    return False
