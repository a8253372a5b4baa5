"""Opening the database, at the current version."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.orm import Session, sessionmaker

from stoker.runtime.errors import StokerError
from stoker.runtime.files import sync

Database = sessionmaker[Session]


def open_database(path: Path) -> Database:
    path.touch(mode=0o600)
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": 30}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        # Python's own transactions leave out reads and schema changes; `begin` below covers both.
        connection.isolation_level = None
        # FULL, because forgetting in a power cut that a run was launched would launch it twice.
        for setting in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "journal_size_limit=8388608"):
            connection.execute(f"PRAGMA {setting}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    with engine.begin() as connection:
        _keep_copy_before_migrating(path, connection)
        try:
            command.upgrade(migration_config(connection), "head")
        except CommandError as error:
            raise StokerError(f"{path} was written by a newer Stoker ({error}). Upgrade Stoker.") from None
    return sessionmaker(engine, expire_on_commit=False)


def _keep_copy_before_migrating(path: Path, connection: Connection) -> None:
    found = MigrationContext.configure(connection).get_current_revision()
    _, *older = (each.revision for each in ScriptDirectory.from_config(migration_config(connection)).walk_revisions())
    if found in older:
        copy = path.with_name(f"{path.name}.version-{found}")
        try:
            with closing(sqlite3.connect(path)) as source:
                copy_database(source, copy)
        except (OSError, sqlite3.Error) as error:
            raise StokerError(
                f"{path} must be copied before it is upgraded, and that failed ({error}). Free some space beside it."
            ) from None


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


def migration_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "stoker.store:migrations")
    return config
