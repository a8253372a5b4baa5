"""A source's images and possible label files. It is a SQLite table on disk, so memory does not grow with them."""

import io
import os
import posixpath
import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import islice, takewhile
from typing import Any, NamedTuple

from stoker.datasets.dense import words
from stoker.datasets.dense.formats import SUFFIXES
from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.names import composed, shown
from stoker.datasets.sources.stores import Files
from stoker.datasets.sources.walk import File, is_image

YAML = (".yaml", ".yml")
LABEL_SUFFIXES = (*SUFFIXES, *YAML, ".names", ".labels")
_FETCHED_AT_ONCE = 64
_SMALL_FILE = 1 << 20

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path TEXT, location BLOB, size INTEGER, stamp TEXT, folder TEXT, stem TEXT, suffix TEXT,
    kind TEXT,             -- image, mask, unused (a mask), illustration or other
    key TEXT, place TEXT,  -- see words.py
    split TEXT, grouping TEXT, problem TEXT
);
"""
_INDICES = """
CREATE INDEX by_stem ON files (kind, stem, place);
CREATE INDEX by_key ON files (kind, key, place);
CREATE INDEX by_place ON files (kind, place);
CREATE INDEX by_folder ON files (folder, kind);
CREATE INDEX by_path ON files (path, kind);
ANALYZE;
"""


class Row(NamedTuple):
    id: int
    path: str
    location: bytes
    size: int
    stamp: str
    folder: str
    stem: str
    suffix: str
    kind: str
    key: str
    place: str
    split: str | None
    group: str | None
    problem: str | None

    @property
    def file(self) -> File:
        return File(self.path, os.fsdecode(self.location), self.size, self.stamp)


def is_label_file(path: str) -> bool:
    return path.lower().endswith(LABEL_SUFFIXES)


def shared_start(one: list[str], other: list[str]) -> int:
    """How many of their first parts are the same."""
    return sum(1 for _ in takewhile(bool, map(str.__eq__, one, other)))


def name_parts(path: str) -> tuple[str, str, str]:
    """Its folder, and its stem and suffix as they are compared."""
    folder, _, name = path.rpartition("/")
    stem, suffix = posixpath.splitext(composed(name).casefold())
    return folder, stem, suffix


class Inventory:
    def __init__(self, store: Files, files: Iterable[File], encoding: str | None, named: str | None = None) -> None:
        """`named` is the label file that the user gave, if it was not its folder."""
        self.store, self.encoding, self.named = store, encoding, named
        # With no name it is a temporary file, which goes when it is closed.
        self.db = sqlite3.connect("")
        self.db.executescript(_SCHEMA)
        for file in files:
            if is_image(file.path) or is_label_file(file.path):
                self.add(file)
        self.db.executescript(_INDICES)
        ends = self.db.execute(
            "SELECT min(folder || '/'), max(folder || '/') FROM files WHERE kind = 'image'"
        ).fetchone()
        # The folders that only wrap all images say nothing of any.
        first, last = ((end or "").split("/")[:-1] for end in ends)
        self._wrappers = first[: shared_start(first, last)]
        self.db.create_function("is_drawn", 1, lambda folder: bool(words.ILLUSTRATIONS.search(self.inner(folder))))
        self.db.execute("UPDATE files SET kind = 'illustration' WHERE kind = 'image' AND is_drawn(folder)")

    def close(self) -> None:
        self.db.close()

    def add(self, file: File) -> int:
        path = shown(file.path)
        folder, stem, suffix = name_parts(path)
        # `a.jpg.json` is about `a.jpg`.
        stem = posixpath.splitext(stem)[0] if not is_image(path) and is_image(stem) else stem
        key = words.key(posixpath.splitext(posixpath.basename(path))[0])
        kind = "image" if is_image(path) else "other"
        values = path, os.fsencode(file.location), file.size, file.stamp, folder, stem, suffix, kind, key
        sql = "INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)"
        return self.db.execute(sql, (*values, words.place(folder))).lastrowid or 0

    def inner(self, path: str) -> str:
        parts = path.split("/")
        return "/".join(parts[shared_start(parts, self._wrappers) :])

    @cached_property
    def split_folders(self) -> set[str | None]:
        """The splits that the images' folders are named after."""
        folders = self.db.execute("SELECT DISTINCT folder FROM files WHERE kind = 'image'")
        return {words.split_of(self.inner(folder)) for (folder,) in folders}

    def rows(self, condition: str, *values: Any) -> Iterator[Row]:
        return map(Row._make, self.db.execute(f"SELECT * FROM files WHERE {condition}", values))

    def count(self, condition: str, *values: Any) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM files WHERE {condition}", values).fetchone()[0])

    def sample(self, most: int, condition: str, *values: Any) -> list[Row]:
        """Spread evenly."""
        step = max(1, self.count(condition, *values) // most)
        return list(islice(self.rows(f"{condition} ORDER BY id", *values), 0, step * most, step))

    def content(self, row: Row) -> str | bytes:
        return self.store.fetch([row.file.location])[0]

    def label_file(self, row: Row) -> LabelFile:
        return LabelFile(row.path, partial(self.store.open, row.file.location), self.encoding)

    def label_files(self, rows: Iterable[Row]) -> Iterator[tuple[Row, LabelFile]]:
        """Small ones are fetched together, which matters in a bucket."""
        rows = iter(rows)
        while batch := list(islice(rows, _FETCHED_AT_ONCE)):
            small = [row for row in batch if row.size < _SMALL_FILE]
            fetched = dict(zip(small, self.store.fetch([row.file.location for row in small]), strict=True))
            for row in batch:
                file = self.label_file(row)
                if isinstance(content := fetched.get(row), bytes):
                    file.open = partial(io.BytesIO, content)
                yield row, file
