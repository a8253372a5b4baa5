"""Notices that the home or the database has been deleted or replaced, and finds attempts that no row speaks of."""

import shutil
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from stoker.runtime.files import is_locked
from stoker.runtime.folders import AttemptFolder, Flag, Home
from stoker.store.copies import copy_database


class HomeGuard:
    """Made once the database is open. Used only between edits, so any change to the file is someone else's."""

    def __init__(self, home: Home) -> None:
        self._home = home
        # It keeps the file within reach when its name is gone.
        self._connection = sqlite3.connect(home.database, check_same_thread=False)
        self._connection.execute("SELECT count(*) FROM runs").fetchall()
        self._seen = home.database.stat()
        self._log_files = {path: path.stat().st_ino for path in home.path.glob(f"{home.database.name}-[ws][ah][lm]")}
        # What has happened, once the server cannot go on.
        self.loss: str | None = None

    def close(self) -> None:
        """Leaves all in the one file, which people copy, and no log to be applied to one that is put in its place."""
        if not self.loss:
            # Closing does this only if no other connection is open. If it fails, the log stays and nothing is lost.
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._connection.close()

    def note_write(self) -> None:
        with suppress(FileNotFoundError):
            if (status := self._home.database.stat()).st_ino == self._seen.st_ino:
                self._seen = status

    def check(self, running: Collection[str]) -> None:
        """`running` are runs that the database must know as running."""
        if not self.loss:
            self.loss = self._find_loss(running)

    def _find_loss(self, running: Collection[str]) -> str | None:
        database = self._home.database
        try:
            status = database.stat()
        except (FileNotFoundError, NotADirectoryError):
            if not self._home.runs.exists():
                return f"{self._home.path} was deleted or moved while its server ran."
            return f"{database} was deleted while its server ran.{self._rescue()}"
        if status.st_ino != self._seen.st_ino:
            return f"{database} was replaced while its server ran.{self._rescue()}"
        if status.st_mtime_ns != self._seen.st_mtime_ns and not self._is_sound(running):
            # As another file, or SQLite would write its log into it on closing.
            with suppress(OSError):
                Path(shutil.copy(database, database.with_name(f".{database.name}.part"))).replace(database)
            self._drop_log()
            return f"{database} was overwritten while its server ran."
        self._seen = status
        return None

    def _is_sound(self, running: Collection[str]) -> bool:
        with suppress(sqlite3.Error), closing(sqlite3.connect(self._home.database)) as fresh:
            known = {run for (run,) in fresh.execute("SELECT id FROM runs WHERE state = 'running'")}
            return known >= set(running) and fresh.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
        return False

    def _rescue(self) -> str:
        kept = self._home.database.with_name(f"{self._home.database.name}.displaced")
        try:
            copy_database(self._connection, kept)
        except (OSError, sqlite3.Error):
            return ""
        finally:
            self._drop_log()
        return f" What it held is kept as {kept.name}."

    def _drop_log(self) -> None:
        """SQLite would apply the old database's write-ahead log to whatever file it next finds under that name."""
        for path, inode in self._log_files.items():
            with suppress(OSError):
                if path.stat().st_ino == inode:
                    path.unlink()


def strays(home: Home, known: Collection[AttemptFolder]) -> list[AttemptFolder]:
    """The live attempts that a server launched, other than those `known`."""
    paths = {path.parent for path in home.runs.glob("*/attempts/*/*alive.lock") if is_locked(path)}
    attempts = map(AttemptFolder, sorted(paths - {attempt.path for attempt in known}))
    return [attempt for attempt in attempts if attempt.run.submission_file.exists()]


def is_alive(attempt: AttemptFolder) -> bool:
    return any(map(is_locked, attempt.path.glob("*alive.lock")))


def disown(attempt: AttemptFolder) -> None:
    """Have it save and end, as when the machine shuts down."""
    with suppress(OSError):
        attempt.flag(Flag.DISOWNED).touch()
