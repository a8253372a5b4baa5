"""What an import knows of each image. It is a SQLite table on disk, so memory does not grow with the dataset."""

import hashlib
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stoker.datasets.classes import arrange, require_classes
from stoker.datasets.entries import Shelf, Source
from stoker.datasets.names import composed, counted, shown, some
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA locking_mode = EXCLUSIVE;
CREATE TABLE listed (path, location, size, stamp, shelf, grouping, problem);
CREATE TABLE shelves (id INTEGER PRIMARY KEY, split, label);
CREATE TABLE skipped (path TEXT, reason TEXT);
CREATE TABLE images (
    id INTEGER PRIMARY KEY, path TEXT, location BLOB, size INTEGER, stamp TEXT, label TEXT, grouping TEXT,
    given TEXT,       -- the split that the source gives
    free INTEGER,     -- whether Stoker may choose its split
    lot INTEGER,      -- its place in the draw for splits and samples
    pinned TEXT,      -- the split that it had in the previous version
    old INTEGER,      -- its id in the previous version, if that one's pixels serve
    staged INTEGER,   -- or else where its pixels start in the staging file
    digest BLOB, grey INTEGER,
    blank INTEGER,    -- whether it is all one shade of grey
    low REAL, high REAL,  -- its own range, if it has more than 8 bits
    split TEXT
);
"""


class Catalog:
    def __init__(self, path: Path, spec: DataSpec) -> None:
        self.spec = spec
        self.db = sqlite3.connect(path.absolute().as_uri(), uri=True)
        self.db.executescript(_SCHEMA)
        self.classes: list[str] = []
        self.shares: dict[str, float] = {}
        self.notes: list[str] = []

    def close(self) -> None:
        self.db.close()

    def count(self, condition: str = "true") -> int:
        return int(self.db.execute(f"SELECT count(*) FROM images WHERE {condition}").fetchone()[0])

    def fill(self, source: Source) -> None:
        shelves: Counter[Shelf] = Counter()
        numbers: dict[Shelf, int] = {}
        pattern = re.compile(self.spec.group) if self.spec.group else None

        def rows() -> Iterator[tuple[Any, ...]]:
            for file, shelf, group, problem in source.entries():
                shelves[shelf] += 1
                number = numbers.setdefault(shelf, len(numbers))
                group = group or _group_in(pattern, file.path)
                yield shown(file.path), os.fsencode(file.location), file.size, file.stamp, number, group, problem

        self.db.executemany("INSERT INTO listed VALUES (?, ?, ?, ?, ?, ?, ?)", rows())
        arrangement = arrange(self.spec, source, shelves)
        self.classes, self.shares, self.notes = arrangement.classes, arrangement.shares, arrangement.notes
        places = ((numbers[shelf], *place) for shelf, place in arrangement.places.items())
        self.db.executemany("INSERT INTO shelves VALUES (?, ?, ?)", places)
        self.db.create_function("draw", 2, self._draw, deterministic=True)
        self.db.executescript(
            """INSERT INTO images (path, location, size, stamp, label, grouping, given, free, lot)
               SELECT path, location, size, stamp, label, grouping, split, coalesce(split, 'train') = 'train',
                      draw(label, path)
               FROM listed JOIN shelves ON shelves.id = shelf WHERE problem IS NULL ORDER BY listed.rowid;
               INSERT INTO skipped
               SELECT path, coalesce(problem, 'not in a class folder') FROM listed
               WHERE problem IS NOT NULL OR shelf NOT IN (SELECT id FROM shelves);
               DROP TABLE listed;"""
        )
        self.require_classes()
        self._check_groups()

    def skip(self, image: int, reason: str) -> None:
        self.db.execute("INSERT INTO skipped SELECT path, ? FROM images WHERE id = ?", (reason, image))
        self.db.execute("DELETE FROM images WHERE id = ?", (image,))

    def require_classes(self) -> dict[str, int]:
        """How many images each class has to train on. Refuses a dataset in which fewer than two classes have any."""
        trainable = dict(self.db.execute("SELECT label, sum(free) FROM images GROUP BY label"))
        skipped, path, reason = self.db.execute("SELECT count(*), min(path), reason FROM skipped").fetchone()
        hint = f"Skipped {counted(skipped, 'file')}, such as {path}: {reason}." if skipped else ""
        require_classes(self.spec, trainable, hint)
        return trainable

    def thin_large_classes(self) -> None:
        """Those that the previous version held come first, so that a sample stays the same as images are added."""
        if most := self.spec.max_per_class:
            dropped = self.db.execute(
                """DELETE FROM images WHERE id IN (SELECT id FROM (
                       SELECT id, row_number() OVER (PARTITION BY label ORDER BY pinned IS NULL, lot, id) AS place
                       FROM images WHERE free) WHERE place > ?)""",
                (most,),
            ).rowcount
            if dropped:
                self.notes.append(f"max_per_class={most} left out {counted(dropped, 'image')}.")

    def drop_small_classes(self) -> None:
        trainable = self.require_classes()
        least = self.spec.min_per_class or 0
        if unreadable := [name for name in self.classes if name not in trainable]:
            self.notes.append(f"Left out {some(unreadable)}: no image there could be read.")
        if small := [name for name, count in trainable.items() if count < least]:
            self.notes.append(f"min_per_class={least} left out {some(small)}.")
            self.db.execute(
                "DELETE FROM images WHERE label IN (SELECT label FROM images GROUP BY label HAVING sum(free) < ?)",
                (least,),
            )
        self.classes = [name for name in self.classes if trainable.get(name, -1) >= least]

    def _draw(self, label: str, path: str) -> int:
        """From the class and the file's name alone, so a folder, its archive and a list of it split alike."""
        key = f"{self.spec.seed or 0}/{label}/{composed(path.rpartition('/')[2])}"
        return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=7).digest())

    def _check_groups(self) -> None:
        if not self.spec.group:
            return
        loose, example = self.db.execute("SELECT count(*), min(path) FROM images WHERE grouping IS NULL").fetchone()
        if loose == self.count():
            raise StokerError(
                f"group: '{self.spec.group}' matches no path in {self.spec.path}, such as '{example}'. "
                r"Give a regular expression for the part that names the group, such as 'patient\d+', or a CSV column."
            )
        if loose:
            self.notes.append(f"Found no group for {counted(loose, 'image')}, such as '{example}'. Each stands alone.")


def _group_in(pattern: re.Pattern[str] | None, path: str) -> str | None:
    """What the pattern's brackets catch, or else all that it matches."""
    match = pattern and pattern.search(composed(path))
    return ("/".join(match.groups("")) or match[0] or None) if match else None
