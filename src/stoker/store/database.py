"""Opening the database, at the current version."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Connection, create_engine, event, inspect
from sqlalchemy.orm import Session, sessionmaker

from stoker.runtime.errors import StokerError
from stoker.store.copies import copy_database
from stoker.store.tables import Base

if TYPE_CHECKING:
    from alembic.config import Config

# That of the last migration.
REVISION = "4"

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
        if not inspect(connection).has_table("alembic_version"):
            _create(connection)
        elif (found := connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()) != REVISION:
            _migrate(path, connection, found)
    return sessionmaker(engine, expire_on_commit=False)


def _create(connection: Connection) -> None:
    """With the table in which Alembic keeps the revision. Loading Alembic would take a tenth of a server's start."""
    Base.metadata.create_all(connection, checkfirst=False)
    connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
    connection.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", (REVISION,))


def _migrate(path: Path, connection: Connection, found: str | None) -> None:
    from alembic import command
    from alembic.script import ScriptDirectory

    config = migration_config(connection)
    if found not in [each.revision for each in ScriptDirectory.from_config(config).walk_revisions()]:
        raise StokerError(f"{path} was written by a newer Stoker (revision {found}). Upgrade Stoker.")
    try:
        with closing(sqlite3.connect(path)) as source:
            copy_database(source, path.with_name(f"{path.name}.version-{found}"))
    except (OSError, sqlite3.Error) as error:
        raise StokerError(
            f"{path} must be copied before it is upgraded, and that failed ({error}). Free some space beside it."
        ) from None
    command.upgrade(config, "head")


def migration_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "stoker.store:migrations")
    return config
