"""Keeps the mirror (`store/mirror.py`) up to date, and frees the journals that it has made spare."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Connection, event, select
from sqlalchemy.orm import Session

from stoker.control.edit import Edit
from stoker.launch.sparse import free_start
from stoker.runtime.folders import Home, RunFolder
from stoker.store import mirror
from stoker.store.database import Database
from stoker.store.tables import AttemptRow, RunRow, SweepRow

# These change with each read of a journal, and a rebuild reads them from it again.
_PROGRESS = ("phase", "step", "seconds_left", "summary", "diagnosis", "idle_gpu", "pids")
_LASTING = ", ".join(f'"{column.name}"' for column in RunRow.__table__.columns if column.name not in _PROGRESS)
_SECONDS_A_TICK = 0.05
# A running run's history is written anew once its journals have grown by this many times its size, so that the cost
# for each point stays the same however long the run is. A slow run can afford to do it sooner.
_GROWTH, _SLOW_GROWTH, _SLOW_SECONDS = 4, 0.125, 3600
_LEAST_BYTES = 2**13

log = logging.getLogger(__name__)


class Mirror:
    def __init__(self, home: Home, database: Database) -> None:
        self._home, self._database = home, database
        self._written_tables = {*mirror.LAB_TABLES, mirror.USAGE_TABLE}
        self._fingerprints: dict[str, int] = {}
        # Of running runs: the journals' bytes that the history holds, its own size, and when it was written.
        self._histories: dict[str, tuple[int, int, float]] = {}
        with database() as session:
            event.listen(session.get_bind(), "after_execute", self._note_table)
            # All are looked at after a start, for a crash just after a commit, or an upgrade. The last goes first.
            self._due = dict.fromkeys(session.scalars(select(RunRow.id).order_by(RunRow.created)))
            for sweep in session.scalars(select(SweepRow.id)):
                _write(mirror.of_sweep(home, sweep), session)

    def after_commit(self, edit: Edit) -> None:
        """Write the small files at once, so that what a user has been told is done is in them."""
        session = edit.session
        if self._written_tables.intersection(mirror.LAB_TABLES):
            self._written_tables.difference_update(mirror.LAB_TABLES)
            if not _write(lab := mirror.of_lab(self._home), session):
                # An old one would bring back passwords and tokens that have been revoked.
                lab.path.unlink(missing_ok=True)
        for kind, name in edit.changes:
            if kind == "sweep":
                _write(mirror.of_sweep(self._home, name), session)
            elif kind == "run":
                self._note_run(session, name)

    def catch_up(self, editing: Callable[[], AbstractContextManager[Edit]], now: float) -> None:
        """Write the large files, for a short while, and outside any edit so that no request waits for them."""
        if mirror.USAGE_TABLE in self._written_tables:
            # In an edit, which comes after the commit of whichever one wrote to the table.
            with editing():
                self._written_tables.discard(mirror.USAGE_TABLE)
            with self._database() as session:
                _write(mirror.of_usage(self._home), session)
        deadline = time.monotonic() + _SECONDS_A_TICK
        while self._due and time.monotonic() < deadline:
            folder = self._home.run(self._due.popitem()[0])
            with self._database() as session, _reported(folder.path):
                spare = self._write_history(session, folder, now)
                # A backup must not find a journal gone that it has just listed.
                with editing() as edit:
                    _write(mirror.of_run(folder), edit.session)
                    for journal, offset, has_ended in spare:
                        _free(journal, offset, has_ended=has_ended)

    def _note_table(self, _: Connection, statement: Any, *__: object) -> None:
        if getattr(statement, "is_dml", False):
            self._written_tables.add(statement.table.name)

    def _note_run(self, session: Session, run: str) -> None:
        row = _driver(session).execute(f"SELECT state, {_LASTING} FROM runs WHERE id = ?", [run]).fetchone()
        if row is None:
            self._fingerprints.pop(run, None)
            return
        has_changed = self._fingerprints.get(run) != hash(row)
        if has_changed and _write(mirror.of_run(self._home.run(run)), session):
            self._fingerprints[run] = hash(row)
        if has_changed or row[0] == "running":
            self._due.pop(run, None)
            self._due[run] = None

    def _write_history(self, session: Session, folder: RunFolder, now: float) -> list[tuple[Path, int, bool]]:
        """Returns each journal that it now holds, how far, and whether its attempt has ended."""
        attempts = session.scalars(select(AttemptRow).where(AttemptRow.run == folder.id)).all()
        # A run from outside the queue keeps its journals, as it may be pushed.
        if not attempts or session.get_one(RunRow, folder.id).standalone:
            return []
        history, is_running = mirror.of_history(folder), any(attempt.ended is None for attempt in attempts)
        read = sum(attempt.journal_offset + attempt.hardware_offset for attempt in attempts)
        known = self._histories.pop(folder.id, None)
        held, size, written_at = known or (*_extent(history), now)
        growth = _SLOW_GROWTH if now - written_at > _SLOW_SECONDS else _GROWTH
        is_due = read - held > (growth * max(size, _LEAST_BYTES) if is_running else 0)
        if is_due:
            history.write(_driver(session))
            held, size, written_at = read, history.path.stat().st_size, now
        if is_running:
            self._histories[folder.id] = held, size, written_at
        return [
            (journal, offset, attempt.ended is not None)
            for attempt in (attempts if is_due or not is_running else ())
            for journal, offset in (
                (folder.attempt(attempt.number).journal, attempt.journal_offset),
                (folder.attempt(attempt.number).hardware_journal, attempt.hardware_offset),
            )
        ]


def _extent(history: mirror.Part) -> tuple[int, int]:
    """The bytes of journals that it holds, and its size."""
    try:
        attempts = [row for _, row in takewhile(lambda each: each[0] == "attempts", history.rows())]
        return sum(row["journal_offset"] + row["hardware_offset"] for row in attempts), history.path.stat().st_size
    except mirror.DAMAGE:
        return -1, 0


def _write(part: mirror.Part, session: Session) -> bool:
    with _reported(part.path):
        part.write(_driver(session))
        return True
    return False


@contextmanager
def _reported(path: Path) -> Iterator[None]:
    """The database has it all, so trouble with a copy stops nothing."""
    try:
        yield
    except FileNotFoundError:
        # Its run or sweep has been removed.
        pass
    except OSError as error:
        log.warning("The mirror could not be written at %s: %s", path, error)


def _driver(session: Session) -> sqlite3.Connection:
    return cast(sqlite3.Connection, session.connection().connection.driver_connection)


def _free(journal: Path, offset: int, *, has_ended: bool) -> None:
    with suppress(FileNotFoundError):
        if has_ended and offset == journal.stat().st_size:
            journal.unlink()
        else:
            # The last line's end stays, for a later writer to find.
            free_start(journal, offset - 1)
