"""Copying a database, with SQLite alone: a backup takes less time than loading SQLAlchemy."""

import sqlite3
from contextlib import closing
from pathlib import Path

from stoker.runtime.files import sync


def copy_database(source: sqlite3.Connection, target: Path) -> None:
    """`target` appears whole or not at all, as one file that only its owner can read."""
    aside = target.with_name(f".{target.name}.part")
    aside.unlink(missing_ok=True)
    aside.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(aside)) as copy:
            source.backup(copy)
            copy.execute("PRAGMA journal_mode=DELETE")
        sync(aside)
        aside.replace(target)
    finally:
        aside.unlink(missing_ok=True)
    sync(target.parent)
