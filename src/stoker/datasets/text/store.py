"""A version of a dataset of texts. Its index holds the texts themselves, as they were read."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stoker.api.datasets import TextExample, TextPage, TextPart
from stoker.datasets.sources.cells import BETWEEN_COLUMNS
from stoker.datasets.version import DATASET_FORMAT, INDEX, MANIFEST, DatasetVersion, index_uri, query
from stoker.runtime.files import sync, write_json

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE texts (split, path TEXT, stratum TEXT, label TEXT, content TEXT);
CREATE INDEX splits ON texts (split);
CREATE TABLE skipped (path TEXT, reason TEXT);
CREATE TABLE duplicates (first, path TEXT);
"""


class Row(NamedTuple):
    split: str
    path: str
    """Where the source has it, such as `train.csv:12`."""
    stratum: str
    label: str
    content: str
    """As JSON."""


def write_version(
    folder: Path,
    manifest: Mapping[str, Any],
    rows: Iterable[Row],
    skipped: Iterable[tuple[str, str]] = (),
    duplicates: Iterable[Sequence[str]] = (),
) -> None:
    """Completes a folder that has its units. `skipped` holds paths and reasons, and `duplicates` lists of paths."""
    with closing(sqlite3.connect(folder / INDEX)) as index:
        index.executescript(_SCHEMA)
        index.executemany("INSERT INTO texts VALUES (?, ?, ?, ?, ?)", rows)
        index.executemany("INSERT INTO skipped VALUES (?, ?)", skipped)
        copies = ((first, path) for first, paths in enumerate(duplicates) for path in paths)
        index.executemany("INSERT INTO duplicates VALUES (?, ?)", copies)
        index.commit()
    sync(folder / INDEX)
    write_json(folder / MANIFEST, {"format": DATASET_FORMAT, **manifest})


class TextVersion(DatasetVersion):
    """A family says what its rows' contents are, and how they are shown."""

    input = "text"

    def contents(self, split: str) -> Iterator[Any]:
        """In the order of their places."""
        return map(json.loads, self._column("content", split))

    def paths(self, split: str) -> list[str]:
        return list(self._column("path", split))

    def labels(self, split: str) -> list[str]:
        return list(self._column("label", split))

    def parts(self, content: Any) -> list[TextPart]:
        raise NotImplementedError

    def caption(self, label: str) -> str:
        return label

    def examples(
        self, split: str, *, label: str | None = None, indices: Sequence[int] = (), offset: int = 0, limit: int = 60
    ) -> TextPage:
        """Those at `indices`, or those that have a label, or else all, with the strata taking turns."""
        folder = self.folder.with_name(self.id)
        rows, places = _listed(folder, (self.folder / INDEX).stat().st_mtime_ns, split, label)
        if indices:
            places = np.array([index for index in indices if 0 <= index < len(rows)], np.int64)
        shown = places[offset:][:limit].tolist()
        sql = "SELECT texts.path, label, content FROM json_each(?) JOIN texts ON texts.rowid = value ORDER BY key"
        found = query(self.folder, sql, json.dumps(rows[shown].tolist()))
        texts: list[TextExample] = [
            {"index": index, "path": path, "label": self.caption(own), "parts": self.parts(json.loads(content))}
            for index, (path, own, content) in zip(shown, found, strict=True)
        ]
        return {"total": len(places), "texts": texts}

    def _column(self, name: str, split: str) -> Iterable[Any]:
        def read(stored: str) -> Iterator[Any]:
            with closing(sqlite3.connect(index_uri(self.folder), uri=True)) as index:
                for (value,) in index.execute(f"SELECT {name} FROM texts WHERE split = ? ORDER BY rowid", (stored,)):
                    yield value

        return self.picked(split, read) if self.rows else read(split)


@lru_cache(maxsize=8)
def _listed(folder: Path, _written: int, split: str, label: str | None) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each text's row in the index, and the places in the order in which they are shown. Every page needs both."""
    version = TextVersion(folder)
    rows = np.fromiter(version._column("rowid", split), np.int64)
    if label is not None:
        return rows, np.flatnonzero([label in own.split(BETWEEN_COLUMNS) for own in version._column("label", split)])
    counters = defaultdict[str, Iterator[int]](count)
    return rows, np.argsort([next(counters[stratum]) for stratum in version._column("stratum", split)], kind="stable")
