"""Opening the database, at the current version."""

import sqlite3
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.orm import Session, sessionmaker

from stoker.runtime.errors import StokerError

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
        try:
            command.upgrade(migration_config(connection), "head")
        except CommandError as error:
            raise StokerError(f"{path} was written by a newer Stoker ({error}). Upgrade Stoker.") from None
    return sessionmaker(engine, expire_on_commit=False)


def migration_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "stoker.store:migrations")
    return config
