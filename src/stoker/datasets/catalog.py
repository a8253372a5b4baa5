"""What an import knows of each image. It is a SQLite table on disk, so memory does not grow with the dataset."""

import hashlib
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from stoker.datasets.groups import NO_GROUP
from stoker.datasets.labels import Counts, read_labels, trainable_labels
from stoker.datasets.names import SPLITS, composed, counted, shown
from stoker.datasets.sources.entries import Shelf, Source
from stoker.datasets.splits import shares_for
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA locking_mode = EXCLUSIVE;
CREATE TABLE listed (path, location, size, stamp, shelf, grouping, problem);
CREATE TABLE shelves (id INTEGER PRIMARY KEY, split, label, stratum);
CREATE TABLE skipped (path TEXT, reason TEXT);
CREATE TABLE images (
    id INTEGER PRIMARY KEY, path TEXT, location BLOB, size INTEGER, stamp TEXT, label TEXT, grouping TEXT,
    stratum TEXT,     -- each is split on its own
    given TEXT,       -- the split that the source gives
    free INTEGER,     -- whether Stoker may choose its split
    lot INTEGER,      -- its place in the draw for splits and samples
    pinned TEXT,      -- the split that it had in the previous version
    old INTEGER,      -- its id in the previous version, if that one's pixels serve
    staged INTEGER,   -- or else where its pixels start in the staging file
    digest BLOB, grey INTEGER,
    blank INTEGER,    -- whether it is all one shade of grey
    low REAL, high REAL,  -- its own range, if it has more than 8 bits
    has_marks INTEGER,    -- of missing data
    patient TEXT,         -- whom the file itself names
    height INTEGER, width INTEGER,  -- of the picture within its padding
    copies INTEGER,       -- the same for near-duplicates of each other
    unit INTEGER,         -- the first id of those that belong with it, if any do
    split TEXT
);
"""


class Catalog:
    def __init__(self, path: Path, spec: DataSpec) -> None:
        self.spec = spec
        self.db = sqlite3.connect(path.absolute().as_uri(), uri=True)
        self.db.executescript(_SCHEMA)
        self.shares: dict[str, float] = {}
        self.notes: list[str] = []

    def close(self) -> None:
        self.db.close()

    def count(self, condition: str = "true") -> int:
        return int(self.db.execute(f"SELECT count(*) FROM images WHERE {condition}").fetchone()[0])

    def fill(self, source: Source, lots_from: Literal["path", "stamp"] = "path") -> None:
        self.noun = source.noun
        shelves: Counter[Shelf] = Counter()
        numbers: dict[Shelf, int] = {}
        pattern = re.compile(self.spec.group or "") if self.spec.group not in (None, NO_GROUP) else None

        def rows() -> Iterator[tuple[Any, ...]]:
            for file, shelf, group, problem in source.entries():
                shelves[shelf] += 1
                number = numbers.setdefault(shelf, len(numbers))
                group = group or _group_in(pattern, file.path)
                yield shown(file.path), os.fsencode(file.location), file.size, file.stamp, number, group, problem

        self.db.executemany("INSERT INTO listed VALUES (?, ?, ?, ?, ?, ?, ?)", rows())
        self.labels = labels = read_labels(self.spec, source, shelves)
        labels.require_learnable(trainable_labels(labels, shelves))
        self.shares, self.notes = shares_for(self.spec, labels.places.values()), [*source.notes, *labels.notes]
        places = ((numbers[shelf], *place, labels.stratum(place.label)) for shelf, place in labels.places.items())
        self.db.executemany("INSERT INTO shelves VALUES (?, ?, ?, ?)", places)
        self.db.create_function("draw", 2, self._draw, deterministic=True)
        self.db.executescript(
            f"""INSERT INTO images (path, location, size, stamp, label, stratum, grouping, given, free, lot)
               SELECT path, location, size, stamp, label, stratum, grouping, split, coalesce(split, 'train') = 'train',
                      draw(stratum, {lots_from})
               FROM listed JOIN shelves ON shelves.id = shelf WHERE problem IS NULL ORDER BY listed.rowid;
               INSERT INTO skipped
               SELECT path, coalesce(problem, 'not in a class folder') FROM listed
               WHERE problem IS NOT NULL OR shelf NOT IN (SELECT id FROM shelves);
               DROP TABLE listed;"""
        )
        self.require_learnable()
        self._check_groups()

    def skip(self, image: int, reason: str) -> None:
        self.db.execute("INSERT INTO skipped SELECT path, ? FROM images WHERE id = ?", (reason, image))
        self.db.execute("DELETE FROM images WHERE id = ?", (image,))

    def require_learnable(self) -> dict[str, int]:
        """How many images each label has to train on. Refuses a dataset from which the task can learn nothing."""
        trainable = dict(self.db.execute("SELECT label, sum(free) FROM images GROUP BY label"))
        skipped, path, reason = self.db.execute("SELECT count(*), min(path), reason FROM skipped").fetchone()
        hint = (
            f"Skipped {counted(skipped, 'file' if self.noun == 'image' else self.noun)}, such as {path}: {reason}."
            if skipped
            else ""
        )
        self.labels.require_learnable(trainable, hint)
        return trainable

    def counts(self) -> Counts:
        """Strata that the target names are in its order."""
        rows = self.db.execute("SELECT split, stratum, count(*) FROM images GROUP BY split, stratum").fetchall()
        present = dict.fromkeys(stratum for _, stratum, _ in rows)
        order = [name for name in self.labels.target.names if name in present]
        counts = {split: dict.fromkeys([*order, *present], 0) for split in SPLITS}
        for split, stratum, count in rows:
            counts[split][stratum] = count
        return counts

    def _draw(self, stratum: str, path: str) -> int:
        """From the stratum and the file's name alone, so a folder, its archive and a list of it split alike."""
        key = f"{self.spec.seed or 0}/{stratum}/{composed(path.rpartition('/')[2])}"
        return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=7).digest())

    def _check_groups(self) -> None:
        if self.spec.group in (None, NO_GROUP):
            if self.db.execute("SELECT count(DISTINCT grouping) FROM images").fetchone()[0] == 1:
                self.db.execute("UPDATE images SET grouping = NULL")
                self.notes.append("There is only one group, so the splits cannot keep groups apart.")
            return
        loose, example = self.db.execute("SELECT count(*), min(path) FROM images WHERE grouping IS NULL").fetchone()
        if loose == self.count():
            raise StokerError(
                f"group: '{self.spec.group}' matches no path in {self.spec.path}, such as '{example}'. "
                r"Give a regular expression for the part that names the group, such as 'patient\d+', or a CSV column."
            )
        if loose:
            self.notes.append(
                f"Found no group for {counted(loose, self.noun)}, such as '{example}'. Each stands alone."
            )


def _group_in(pattern: re.Pattern[str] | None, path: str) -> str | None:
    """What the pattern's brackets catch, or else all that it matches."""
    match = pattern and pattern.search(composed(path))
    return ("/".join(match.groups("")) or match[0] or None) if match else None
