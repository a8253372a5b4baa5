"""What every dataset version has, whatever its family. It is a folder that never changes once it has its name."""

import sqlite3
from contextlib import closing
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Literal

from stoker.api.blocks import Block
from stoker.datasets.labels import Counts, Target
from stoker.runtime.errors import NotFoundError
from stoker.runtime.files import read_json, require_format

# Raise it when the files' layout changes, or when a source would give other pixels than before.
DATASET_FORMAT = 2
MANIFEST = "manifest.json"
INDEX = "index.sqlite"


def index_uri(folder: Path) -> str:
    # An immutable database takes no locks, so it is safe on a network file system.
    return f"{(folder / INDEX).absolute().as_uri()}?immutable=1"


def query(folder: Path, sql: str, *values: str) -> list[Any]:
    with closing(sqlite3.connect(index_uri(folder), uri=True)) as index:
        return index.execute(sql, values).fetchall()


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = read_json(folder / MANIFEST)
    except FileNotFoundError:
        raise NotFoundError(f"There is no dataset in {folder}. Import it again with `stoker data add`.") from None
    require_format(manifest["format"], DATASET_FORMAT, folder)
    return manifest


class DatasetVersion:
    """A manifest, and an index with the tables `skipped` and `duplicates`. A family adds its inputs and labels."""

    input: ClassVar[Literal["image", "text"]] = "image"

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self.manifest = manifest = read_manifest(self.folder)
        self.options: dict[str, Any] = manifest["options"]
        self.shares: dict[str, float] = manifest["shares"]
        self.target = Target.load(manifest)
        self.classes: list[str] = manifest.get("classes", [])
        self.counts: Counts = manifest["counts"]
        self.notes: list[str] = manifest["notes"]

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
        rows = query(self.folder, "SELECT first, path FROM duplicates ORDER BY rowid")
        return [[path for _, path in copies] for _, copies in groupby(rows, key=lambda row: row[0])]
