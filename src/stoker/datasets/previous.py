"""What a new version takes over from the one before: decoded pixels, and each image's split."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np

from stoker.datasets.catalog import Catalog
from stoker.datasets.families import DEFAULT_FAMILY, family_name
from stoker.datasets.images.pixels import Preparation, Square
from stoker.datasets.names import SPLITS
from stoker.datasets.packed import PackedDataset, images_file
from stoker.datasets.version import INDEX, DatasetVersion, index_uri


class FormerSplits:
    """Where the images were in the previous version, whichever family's it is."""

    def __init__(self, dataset: DatasetVersion, catalog: Catalog) -> None:
        self._catalog = catalog
        spec = catalog.spec
        draw = (dataset.shares, dataset.options.get("seed") or 0, dataset.options.get("group"))
        self._same_draw = draw == (catalog.shares, spec.seed or 0, spec.group)
        catalog.db.execute("ATTACH ? AS previous", (index_uri(dataset.folder),))
        # These serve only beside its pixels, which a version from before the columns does not lend.
        traits = (
            "has_marks, patient, height, width, copies"
            if dataset.manifest["preparation"].get("rules", 1) > 1
            else ", ".join(["NULL"] * 5)
        )
        catalog.db.executescript(
            f"""CREATE TABLE former (id INTEGER PRIMARY KEY, path TEXT, stamp TEXT, split, position, digest BLOB,
                                    grey, blank, low, high, has_marks, patient, height, width, copies);
               INSERT INTO former SELECT rowid, path, stamp, split, position, digest, grey, blank, low, high, {traits}
               FROM previous.images;
               DETACH previous;
               CREATE INDEX former_paths ON former (path);"""
        )

    def pin_by_path(self) -> None:
        if self._same_draw:
            self._catalog.db.execute("UPDATE images SET pinned = (SELECT split FROM former WHERE path = images.path)")
        else:
            self._catalog.notes.append("The splits are not the previous version's, because their settings changed.")

    def pin_by_pixels(self) -> None:
        """An image that was renamed, or moved to another class, keeps its split too."""
        if self._same_draw and self._catalog.count("pinned IS NULL"):
            self._catalog.db.executescript(
                """CREATE INDEX former_digests ON former (digest);
                   UPDATE images SET pinned = (SELECT split FROM former WHERE digest = images.digest)
                   WHERE pinned IS NULL AND NOT blank;"""
            )


class Previous(FormerSplits):
    """Holds its files open, so it may be deleted while the import runs."""

    def __init__(self, folder: Path, catalog: Catalog, cleanup: ExitStack) -> None:
        dataset = PackedDataset(folder)
        self.preparation = dataset.preparation
        self.options = dataset.options
        super().__init__(dataset, catalog)
        self._shape = (self.preparation.size, self.preparation.size, self.preparation.channels)
        self._files = {name: cleanup.enter_context(images_file(folder, name).open("rb")) for name in SPLITS}
        self._starts = {
            name: images_file(folder, name).stat().st_size - dataset.split(name).images.nbytes for name in SPLITS
        }

    @classmethod
    def open(cls, folder: Path | None, catalog: Catalog, cleanup: ExitStack) -> Self | None:
        """None if there is none of this family, or if it was removed while the import waited."""
        is_there = folder and (folder / INDEX).exists() and family_name(folder) == DEFAULT_FAMILY
        return cls(folder, catalog, cleanup) if folder and is_there else None

    def unchanged(self) -> int:
        return self._catalog.count("EXISTS (SELECT 1 FROM former WHERE path = images.path AND stamp = images.stamp)")

    def lend_pixels(self, preparation: Preparation) -> None:
        keys = ("size", "resize", "page", "channel", "rules")
        if all(getattr(preparation, key) == getattr(self.preparation, key) for key in keys):
            self._catalog.db.execute(
                """UPDATE images SET (old, digest, grey, blank, low, high, has_marks, patient, height, width, copies) =
                   (SELECT id, digest, grey, blank, low, high, has_marks, patient, height, width, copies FROM former
                    WHERE path = images.path AND stamp = images.stamp)"""
            )

    def retired(self) -> list[tuple[int, str, int | None, int | None]]:
        """The id, split, height and width of each image that has gone, if a new one could be a copy of it."""
        if not (self._same_draw and self._catalog.count("pinned IS NULL")):
            return []
        return self._catalog.db.execute(
            """SELECT id, split, height, width FROM former
               WHERE path NOT IN (SELECT path FROM images) AND digest NOT IN (SELECT digest FROM images)"""
        ).fetchall()

    def read(self, old: int) -> Square:
        split, position = self._catalog.db.execute("SELECT split, position FROM former WHERE id = ?", (old,)).fetchone()
        # Not through a memory map, whose pages would count as this process's memory.
        length = self._shape[0] * self._shape[1] * self._shape[2]
        stored = os.pread(self._files[split].fileno(), length, self._starts[split] + position * length)
        return np.frombuffer(stored, np.uint8).reshape(self._shape)
