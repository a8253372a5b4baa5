"""A version of a dataset of texts. Its index holds the texts themselves, as they were read."""

import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from stoker.api.datasets import TextExample, TextPage, TextPart
from stoker.datasets.units import write_units
from stoker.datasets.version import DATASET_FORMAT, INDEX, MANIFEST, DatasetVersion, index_uri, query
from stoker.runtime.files import sync, write_json

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE texts (split, position, turn, path TEXT, stratum TEXT, label TEXT, content TEXT);
CREATE UNIQUE INDEX places ON texts (split, position);
CREATE INDEX turns ON texts (split, turn, stratum, position);
CREATE TABLE skipped (path TEXT, reason TEXT);
CREATE TABLE duplicates (first, path TEXT);
"""


class Row(NamedTuple):
    split: str
    path: str
    """Where the source has it, such as `train.csv:12`."""
    stratum: str
    label: str
    content: Any
    """Anything that JSON can hold."""
    unit: Hashable = None
    """The same for rows that belong on one side of a split. None for one that stands alone."""


def write_version(
    folder: Path,
    manifest: Mapping[str, Any],
    rows: Iterable[Row],
    skipped: Iterable[tuple[str, str]] = (),
    duplicates: Iterable[Sequence[str]] = (),
) -> None:
    """`skipped` holds paths and reasons, and `duplicates` lists of paths."""
    members: list[tuple[Any, ...]] = []
    firsts: dict[Hashable, int] = {}

    def numbered() -> Iterator[tuple[Any, ...]]:
        positions, turns = Counter[str](), Counter[tuple[str, str]]()
        for split, path, stratum, label, content, unit in rows:
            number = len(members) + 1
            first = number if unit is None else firsts.setdefault(unit, number)
            lot = hashlib.sha256(json.dumps([manifest["options"].get("seed") or 0, content]).encode()).digest()[:8]
            members.append((number, first, stratum, split, label[:100], lot))
            yield split, positions[split], turns[split, stratum], path, stratum, label, json.dumps(content)
            positions[split] += 1
            turns[split, stratum] += 1

    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / INDEX)) as index:
        index.executescript(_SCHEMA)
        index.executemany("INSERT INTO texts VALUES (?, ?, ?, ?, ?, ?, ?)", numbered())
        index.executemany("INSERT INTO skipped VALUES (?, ?)", skipped)
        copies = ((first, path) for first, paths in enumerate(duplicates) for path in paths)
        index.executemany("INSERT INTO duplicates VALUES (?, ?)", copies)
        index.execute("CREATE TEMP TABLE images (id, unit, stratum, split, label, lot, blank, grouping)")
        index.executemany("INSERT INTO images VALUES (?, ?, ?, ?, ?, ?, false, NULL)", members)
        write_units(index, folder)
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
        self, split: str, *, stratum: str | None = None, indices: Sequence[int] = (), offset: int = 0, limit: int = 60
    ) -> TextPage:
        """Those at `indices`, or of one stratum, or else all, with the strata taking turns."""
        if self.fold:
            return self._examples_of_fold(split, stratum, indices, slice(offset, offset + limit))
        if indices:
            chosen, values = "JOIN json_each(?) ON value = position WHERE split = ?", [json.dumps(indices), split]
        elif stratum is not None:
            chosen, values = "WHERE stratum = ? AND split = ?", [stratum, split]
        else:
            chosen, values = "WHERE split = ?", [split]
        order = "key" if indices else "turn, stratum"
        ((total,),) = query(self.folder, f"SELECT count(*) FROM texts {chosen}", *values)
        sql = f"SELECT position, texts.path, label, content FROM texts {chosen} ORDER BY {order} LIMIT ? OFFSET ?"
        texts: list[TextExample] = [
            {"index": index, "path": path, "label": self.caption(label), "parts": self.parts(json.loads(content))}
            for index, path, label, content in query(self.folder, sql, *values, str(limit), str(offset))
        ]
        return {"total": total, "texts": texts}

    def _examples_of_fold(self, split: str, stratum: str | None, indices: Sequence[int], page: slice) -> TextPage:
        strata, paths, labels, contents = (
            list(self._column(name, split)) for name in ("stratum", "path", "label", "content")
        )
        wanted = indices or range(len(paths))
        places = [at for at in wanted if 0 <= at < len(paths) and stratum in (None, strata[at])]
        texts: list[TextExample] = [
            {
                "index": at,
                "path": paths[at],
                "label": self.caption(labels[at]),
                "parts": self.parts(json.loads(contents[at])),
            }
            for at in places[page]
        ]
        return {"total": len(places), "texts": texts}

    def _column(self, name: str, split: str) -> Iterator[str]:
        return self.picked(split, partial(self._stored_column, name))

    def _stored_column(self, name: str, split: str) -> Iterator[str]:
        with closing(sqlite3.connect(index_uri(self.folder), uri=True)) as index:
            for (value,) in index.execute(f"SELECT {name} FROM texts WHERE split = ? ORDER BY position", (split,)):
                yield value
