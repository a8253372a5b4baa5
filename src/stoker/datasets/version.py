"""What every dataset version has, whatever its family. It is a folder that never changes once it has its name."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from stoker.api.blocks import Block
from stoker.datasets.folds import Rows, fold_rows
from stoker.datasets.labels import Counts, Target
from stoker.datasets.names import SPLITS
from stoker.datasets.units import read_units
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.files import read_json, require_format
from stoker.runtime.folders import Home
from stoker.runtime.folds import parse_fold_id, parse_moved_id
from stoker.spec.data import DEFAULT_SHARE

# Raise it when the files' layout changes, or when a source would give other pixels than before.
DATASET_FORMAT = 2
MANIFEST = "manifest.json"
INDEX = "index.sqlite"
T = TypeVar("T")


def index_uri(folder: Path) -> str:
    # An immutable database takes no locks, so it is safe on a network file system.
    return f"{(folder / INDEX).absolute().as_uri()}?immutable=1"


def query(folder: Path, sql: str, *values: str) -> list[Any]:
    with closing(sqlite3.connect(index_uri(folder), uri=True)) as index:
        return index.execute(sql, values).fetchall()


def read_manifest(folder: Path) -> dict[str, Any]:
    folder = folder.with_name(parse_fold_id(folder.name)[0])
    try:
        manifest: dict[str, Any] = read_json(folder / MANIFEST)
    except FileNotFoundError:
        raise NotFoundError(f"There is no dataset in {folder}. Import it again with `stoker data add`.") from None
    require_format(manifest["format"], DATASET_FORMAT, folder)
    return manifest


def require_split(name: str) -> None:
    if name not in SPLITS:
        raise StokerError(f"There is no split '{name}'. Use train, val or test.")


class DatasetVersion:
    """A manifest, and an index with the tables `skipped` and `duplicates`. A family adds its inputs and labels."""

    input: ClassVar[Literal["image", "text"]] = "image"

    def __init__(self, folder: Path | str) -> None:
        self.id = Path(folder).name
        name, self.fold = parse_fold_id(self.id)
        self.folder = Path(folder).with_name(name)
        self.manifest = manifest = read_manifest(self.folder)
        self.options: dict[str, Any] = manifest["options"]
        self.shares: dict[str, float] = manifest["shares"]
        self.target = Target.load(manifest)
        self.classes: list[str] = manifest.get("classes", [])
        self.counts: Counts = manifest["counts"]
        self.notes: list[str] = manifest["notes"]
        # Where its splits are not the stored ones, as a fold's: their places among all inputs, laid end to end.
        self.rows: dict[str, Rows] = {}
        if self.fold:
            # Checkpoints are chosen on a part of the other folds, unless the user wants no validation.
            self.rows = fold_rows(self.folder, self.fold, self.options.get("val", DEFAULT_SHARE))
            self.counts = {split: self._count(rows) for split, rows in self.rows.items()}
        plain, run = parse_moved_id(self.id)
        if run:
            splits = Home(self.folder.parent.parent).run(run).read_splits()
            if splits.get("dataset") != plain:
                raise NotFoundError(f"There is no run {run} with splits of its own in this dataset.")
            self.move(splits.get("moved", {}))

    def move(self, moved: Mapping[str, Sequence[int]]) -> None:
        """Put these rows into these splits, in this object alone.

        :meta private:
        """
        if moved:
            sides = self.sides()
            for split, rows in moved.items():
                sides[rows] = SPLITS.index(split)
            self.rows = {split: np.flatnonzero(sides == side) for side, split in enumerate(SPLITS)}
            self.counts = {split: self._count(rows) for split, rows in self.rows.items()}

    def sides(self) -> NDArray[np.int8]:
        """For each stored row, the place of its split among train, val and test.

        :meta private:
        """
        sides = np.zeros(sum(self.sizes.values()), np.int8)
        for side, split in enumerate(SPLITS):
            sides[self._rows_of(split)] = side
        return sides

    def _rows_of(self, split: str) -> Rows:
        start = sum(self.sizes.get(name, 0) for name in SPLITS[: SPLITS.index(split)])
        return self.rows[split] if self.rows else np.arange(start, start + self.sizes.get(split, 0))

    def _count(self, rows: Rows) -> dict[str, int]:
        names = list({name: 0 for each in self.manifest["counts"].values() for name in each})
        found = Counter(self._strata()[rows].tolist())
        return {name: found[name] if len(names) > 1 else len(rows) for name in names}

    def _strata(self) -> NDArray[np.str_]:
        units = read_units(self.folder)
        assert units
        return units.strata[units.stratum]

    def picked(self, split: str, read: Callable[[str], Iterable[T]]) -> Iterator[T]:
        """What `read` gives for each input of a stored split, for the inputs of `split`, which may be a fold's.

        :meta private:
        """
        if not self.rows:
            return iter(read(split))
        everything = [each for stored in SPLITS for each in read(stored)]
        return (everything[row] for row in self.rows[split].tolist())

    def units(self, split: str) -> NDArray[np.int64]:
        """A number for each input of a split, which it shares with its copies and with the rest of its group.

        :meta private:
        """
        rows, stored = self._rows_of(split), read_units(self.folder)
        return (stored.unit[rows] if stored else rows).astype(np.int64)

    def leaked(self, split: str) -> list[int]:
        """Find the inputs of a split that are no fair test, which only a source's own splits have.

        Args:
            split: train, val or test.

        Returns:
            The places of those that have a copy, a near-duplicate or their group in train, or for test in val.
        """
        if self.fold or (units := read_units(self.folder)) is None:
            return []
        return list(np.flatnonzero(units.leaked[self._rows_of(split)]).tolist())

    @property
    def sizes(self) -> dict[str, int]:
        """How many inputs each split has."""
        return {split: sum(counts.values()) for split, counts in self.counts.items()}

    def blocks(self) -> list[Block]:
        """What its labels look like.

        :meta private:
        """
        return self.target.blocks(self.counts)

    @cached_property
    def skipped(self) -> list[dict[str, str]]:
        """The `path` of each file that was not imported, and the `reason`."""
        rows = query(self.folder, "SELECT path, reason FROM skipped ORDER BY rowid")
        return [{"path": path, "reason": reason} for path, reason in rows]

    @cached_property
    def duplicates(self) -> list[list[str]]:
        """Each list holds the paths of inputs that are the same."""
        return self._sets("duplicates")

    @cached_property
    def near_duplicates(self) -> list[list[str]]:
        """Each list holds the paths of one picture that was saved again, resized, brightened, mirrored or turned."""
        is_kept = query(self.folder, "SELECT 1 FROM sqlite_master WHERE name = 'near_duplicates'")
        return self._sets("near_duplicates") if is_kept else []

    def _sets(self, table: str) -> list[list[str]]:
        rows = query(self.folder, f"SELECT first, path FROM {table} ORDER BY rowid")
        return [[path for _, path in copies] for _, copies in groupby(rows, key=lambda row: row[0])]
