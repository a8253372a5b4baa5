"""The mirror: the database's rows as files beside what they describe, from which a lost database is rebuilt.

A file is a header line and then one line of JSON for each row. Rows are read from SQLite as they are stored, so that
any revision of the database can be mirrored, and what is left of a damaged one.
"""

import gzip
import json
import sqlite3
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sqlalchemy import JSON, LargeBinary, select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session
from zlib_ng import gzip_ng

from stoker.runtime.files import require_format, sync
from stoker.runtime.folders import Home, RunFolder
from stoker.store.tables import Base

MIRROR_FORMAT = 1
_TABLES = {table.name: table for table in Base.metadata.sorted_tables}
_OF_A_RUN = [
    name for name, table in _TABLES.items() if any(key.references(_TABLES["runs"]) for key in table.foreign_keys)
]
_SHORT_LIVED = ("jobs", "deliveries")
USAGE_TABLE = "removed_attempts"
# Accounts, datasets and whatever else belongs to no run or sweep.
LAB_TABLES = [name for name in _TABLES if name not in (*_OF_A_RUN, *_SHORT_LIVED, USAGE_TABLE, "runs", "sweeps")]
# Of an attempt. A run's history has the last word on these, since its points reach exactly that far.
JOURNAL_POSITION = ("journal_offset", "hardware_offset", "segment")
# What reading a missing or damaged file raises.
DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error)

Row = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Part:
    """One file of the mirror."""

    path: Path
    # For each table, the condition on its rows, in which `:id` stands for `id`.
    conditions: Mapping[str, str]
    id: str = ""

    def write(self, database: sqlite3.Connection) -> None:
        """Replace the file, whole or not at all, with what the database holds now."""
        lines = self._lines(database)
        start = list(islice(lines, 2))
        # A database that does not know a run or a sweep has nothing to say of it.
        if self.id and len(start) < 2:
            return
        if self._is_packed:
            self._replace(chain(start, lines))
        elif (text := b"".join([*start, *lines])) != (self.path.exists() and self.path.read_bytes()):
            self._replace([text])

    def rows(self) -> Iterator[Row]:
        """Each row with its table's name, as far as the caller reads. A damaged file raises one of `DAMAGE`."""
        with (gzip.open if self._is_packed else open)(self.path, "rb") as file:
            require_format(json.loads(file.readline())["format"], MIRROR_FORMAT, self.path)
            for table, row in map(json.loads, file):
                if table in self.conditions:
                    yield table, row

    def load(self, session: Session) -> None:
        """Add its rows to a database. Newer columns get their defaults, and a row whose parent is lost is left out."""
        renumbered = set()
        for table, row in self.rows():
            statement, typed = insert(_TABLES[table]), _typed(table, row)
            if table == "attempts":
                statement = statement.on_conflict_do_update(set_={name: typed[name] for name in JOURNAL_POSITION})
            elif (
                "id" in typed and table in _OF_A_RUN and (table in renumbered or _is_taken(session, table, typed["id"]))
            ):
                # Another run's row has been given this number since. The rows after it must stay after it.
                renumbered.add(table)
                del typed["id"]
            with suppress(IntegrityError):
                session.connection().execute(statement, typed)

    @property
    def _is_packed(self) -> bool:
        return self.path.suffix == ".gz"

    def _lines(self, database: sqlite3.Connection) -> Iterator[bytes]:
        stored = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        rows = (self._select(database, table) for table in self.conditions if table in stored)
        for line in chain([{"format": MIRROR_FORMAT}], *rows):
            yield json.dumps(line, default=lambda blob: b64encode(blob).decode()).encode() + b"\n"

    def _select(self, database: sqlite3.Connection, table: str) -> Iterator[Row]:
        found = database.execute(f"SELECT * FROM {table} WHERE {self.conditions[table]}", {"id": self.id})
        names = [name for name, *_ in found.description]
        return ((table, dict(zip(names, values, strict=True))) for values in found)

    def _replace(self, lines: Iterable[bytes]) -> None:
        aside = self.path.with_name(f".{self.path.name}.part")
        try:
            aside.touch(mode=0o600)
            with gzip_ng.open(aside, "wb", 2) if self._is_packed else aside.open("wb") as file:  # type: ignore[no-untyped-call]
                file.writelines(lines)
            if self._is_packed:
                # Journals are freed on the strength of it.
                sync(aside)
            aside.replace(self.path)
        finally:
            aside.unlink(missing_ok=True)


def of_lab(home: Home) -> Part:
    return Part(home.lab_mirror, dict.fromkeys(LAB_TABLES, "true"))


def of_usage(home: Home) -> Part:
    return Part(home.usage_mirror, {USAGE_TABLE: "true"})


def of_sweep(home: Home, sweep: str) -> Part:
    """With the tries whose runs have been removed."""
    conditions = {"sweeps": "id = :id", "members": "sweep = :id AND run IS NULL"}
    return Part(home.sweeps / sweep / "state.jsonl", conditions, sweep)


def of_run(run: RunFolder) -> Part:
    """Its state, owner, name, tags and notes, its attempts, and its place in a sweep."""
    return Part(run.path / "state.jsonl", {"runs": "id = :id", "attempts": "run = :id", "members": "run = :id"}, run.id)


def of_history(run: RunFolder) -> Part:
    """Its curves and events, after its attempts, which say how far into their journals these reach."""
    tables = dict.fromkeys(["attempts", *(name for name in _OF_A_RUN if name != "members")], "run = :id")
    return Part(run.path / "history.jsonl.gz", tables, run.id)


def _is_taken(session: Session, table: str, number: int) -> bool:
    return session.scalar(select(_TABLES[table].c.id).filter_by(id=number)) is not None


def _typed(table: str, row: Mapping[str, Any]) -> dict[str, Any]:
    typed = {}
    for column in _TABLES[table].columns:
        if column.name in row:
            value = row[column.name]
            if isinstance(value, str) and isinstance(column.type, JSON | LargeBinary):
                value = json.loads(value) if isinstance(column.type, JSON) else b64decode(value)
            typed[column.name] = value
    return typed
