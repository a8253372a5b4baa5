"""Decodes a catalog's images, and stores them with their labels. It looks at all before it stores any."""

import json
import os
import pickle
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from stoker.datasets.catalog import Catalog
from stoker.datasets.dense import classes
from stoker.datasets.dense.collection import Collection
from stoker.datasets.dense.drawing import is_alike
from stoker.datasets.dense.frames import Clues, Frames, reach
from stoker.datasets.dense.labels import DenseTarget
from stoker.datasets.dense.legend import Tally
from stoker.datasets.dense.scaling import Scaling
from stoker.datasets.dense.workers import Job, Storer, inspect
from stoker.datasets.families import Progress
from stoker.datasets.images.pictures import NeedsAction, UnreadableImage, ask_for_channels
from stoker.datasets.images.scales import choose_scales
from stoker.datasets.images.workers import decode_batches
from stoker.runtime.cores import usable_cores
from stoker.runtime.errors import StokerError
from stoker.spec.dense import DenseKeys

PHOTO_SIDE = 1024
# Photos are shrunk only if nine in ten of their objects stay this large.
_LEAST_OBJECT = 24
_MEASURED_IMAGES = 24
_BATCH_IMAGES = 64
_BATCH_BYTES = 8 << 20
# All workers together decode no more pixels at once.
_MOST_PIXELS_AT_ONCE = 1 << 28
R = TypeVar("R")

_SCHEMA = """
CREATE TABLE clues (id INTEGER PRIMARY KEY, longer, area, pickled);
CREATE TABLE stored (id INTEGER PRIMARY KEY, place, moments, amounts, sides, has_ignored);
"""


class Decoder:
    def __init__(
        self, folder: Path, catalog: Catalog, collection: Collection, keys: DenseKeys, progress: Progress
    ) -> None:
        self._folder, self._catalog, self._collection, self._progress = folder, catalog, collection, progress
        self._ignore = keys.ignore or []
        self._frames = Frames(keys.drawn_on, has_mask_files=collection.reading.format is None)
        self._tally = Tally()
        self._done, self._total = 0, catalog.count()
        catalog.db.executescript(_SCHEMA)

    def look(self) -> None:
        """Reads each image's header, and counts the values of its masks."""
        catalog, collection = self._catalog, self._collection
        self._progress(0, self._total)
        for image, path, (header, censuses) in self._each(inspect, "true", framed=False):
            shapes, recorded = collection.shapes(path)
            clues = Clues(header, recorded, reach(shapes))
            masks = list(zip(collection.masks(path), censuses, strict=True))
            sizes = (header.upright, header.size)
            if odd := next(
                ((row, each.size) for (row, _), each in masks if not any(is_alike(each.size, size) for size in sizes)),
                None,
            ):
                catalog.skip(image, f"is {_spelt(header.upright)}, but its mask {odd[0].path} is {_spelt(odd[1])}")
                continue
            for (row, layer), census in masks:
                self._tally.add(census, row.path, layer)
                clues = Clues(header, census.size, is_upright=census.is_upright)
                if census.size not in sizes:
                    detail = f"{row.path} is {_spelt(census.size)}, the image {_spelt(header.upright)}"
                    collection.odd(path, "the mask has another size than the image, and was resized", detail)
            self._frames.see(clues)
            catalog.db.execute(
                "INSERT INTO clues VALUES (?, ?, ?, ?)",
                (image, max(header.size), header.size[0] * header.size[1], pickle.dumps(clues)),
            )
        self._require_images()
        catalog.notes += self._frames.notes()

    def choose_classes(self, kind: type[DenseTarget], model: DenseTarget | None) -> classes.Classes:
        """`model` is the target of a trained model, if the images are to be evaluated in its classes."""
        collection, notes = self._collection, self._catalog.notes
        if collection.reading.format is None:
            return classes.of_masks(kind, collection, self._tally, self._ignore, model, notes)
        if kind.has_masks and not collection.has_outlines:
            raise StokerError(
                f"The {collection.reading.format.NAME} labels in {self._catalog.spec.path} are boxes, and masks need "
                "outlines. Set task=detection, or export the outlines too."
            )
        return classes.of_shapes(kind, collection, self._ignore, model, notes)

    def store(self, chosen: classes.Classes, scaling: Scaling | None) -> Scaling:
        """`scaling` is a model's. Without one, it is chosen to suit the images."""
        catalog, spec = self._catalog, self._catalog.spec
        first = scaling or Scaling(spec.size or 0, 3, "pad", spec.page, tuple(spec.channel) if spec.channel else None)
        storer = Storer(self._folder, first, chosen.target.has_masks, chosen.places, chosen.legend, scaling is not None)
        if not scaling and not spec.size:
            storer = replace(storer, scaling=replace(first, size=self._choose_size(storer)))
        self._require_space(storer.scaling.size)
        self._store(storer)
        if scaling:
            return scaling
        storer = replace(storer, scaling=replace(storer.scaling, **choose_scales(catalog, None)))
        self._store(storer)
        self._progress(self._total, self._total)
        return replace(storer.scaling, channels=3 if catalog.count("NOT grey") else 1)

    def _store(self, storer: Storer) -> None:
        db, with_fourth_band = self._catalog.db, []
        for image, path, outcome in self._each(storer.store, "digest IS NULL"):
            traits = outcome.grey, outcome.low, outcome.high, outcome.has_marks, outcome.patient
            db.execute(
                "UPDATE images SET grey = ?, low = ?, high = ?, has_marks = ?, patient = ? WHERE id = ?",
                (*traits, image),
            )
            if outcome.has_fourth_band:
                with_fourth_band.append(path)
            if stored := outcome.stored:
                db.execute("UPDATE images SET digest = ?, blank = ? WHERE id = ?", (stored.digest, stored.blank, image))
                db.execute(
                    "INSERT INTO stored VALUES (?, ?, ?, ?, ?, ?)",
                    (
                        image,
                        *map(json.dumps, (stored.place, stored.moments, *stored.objects[:2])),
                        stored.objects.has_ignored,
                    ),
                )
                for problem, detail in [*stored.problems, *self._size_problems(image)]:
                    self._collection.odd(path, problem, detail)
                self._done += 1
                self._progress(self._done, self._total)
            if 2 * len(with_fourth_band) > max(self._done, min(self._total, _BATCH_IMAGES)):
                raise StokerError(
                    f"{with_fourth_band[0]}: has a fourth band that is no transparency. {ask_for_channels(4)}."
                )
        self._require_images()

    def _size_problems(self, image: int) -> Iterator[tuple[str, str]]:
        clues = self._clues(image)
        if self._collection.reading.format and clues.recorded not in (None, clues.header.size, clues.header.upright):
            assert clues.recorded
            outcome = (
                "they were scaled to the image"
                if self._frames.of(clues).size == clues.recorded
                else "the image's own was used"
            )
            yield (
                f"the labels record another size, and {outcome}",
                f"{_spelt(clues.recorded)}, not {_spelt(clues.header.upright)}",
            )

    def _choose_size(self, storer: Storer) -> int:
        """Photos are shrunk, and scans whose objects are small keep every pixel."""
        large = f"id IN (SELECT id FROM clues WHERE longer > {PHOTO_SIDE})"
        sample = f"id IN (SELECT id FROM images WHERE {large} ORDER BY lot LIMIT {_MEASURED_IMAGES})"
        sides = [side for _, _, found in self._each(storer.measure, sample) for side in found]
        if not sides or np.quantile(sides, 0.1) * PHOTO_SIDE < _LEAST_OBJECT:
            return 0
        return PHOTO_SIDE

    def _each(self, work: Callable[[Job], R], condition: str, *, framed: bool = True) -> Iterator[tuple[int, str, R]]:
        """Each image's id, its path and what the work gave. Those that cannot be read are skipped."""
        catalog = self._catalog
        if not (wanted := catalog.count(condition)):
            return
        (largest,) = catalog.db.execute("SELECT max(area) FROM clues").fetchone()
        # Before the first look, the images may be scans.
        workers = max(1, min(usable_cores(), wanted, _MOST_PIXELS_AT_ONCE // (largest or 1 << 26)))
        length = max(1, min(_BATCH_IMAGES, wanted // (4 * workers)))
        with closing(decode_batches(work, self._batches(condition, length, framed), workers)) as batches:
            for image, outcome in (each for outcomes in batches for each in outcomes):
                (path,) = catalog.db.execute("SELECT path FROM images WHERE id = ?", (image,)).fetchone()
                if isinstance(outcome, NeedsAction):
                    raise StokerError(f"{path}: {outcome}.")
                if isinstance(outcome, UnreadableImage):
                    catalog.skip(image, str(outcome))
                else:
                    yield image, path, outcome

    def _batches(self, condition: str, length: int, framed: bool) -> Iterator[list[tuple[int, Job]]]:
        collection, last = self._collection, 0
        sql = f"SELECT id, path, location, size FROM images WHERE id > ? AND {condition} ORDER BY id LIMIT ?"
        while rows := self._catalog.db.execute(sql, (last, length)).fetchall():
            rows = rows[: int(np.searchsorted(np.cumsum([row[3] for row in rows]), _BATCH_BYTES)) + 1]
            last, masks = rows[-1][0], [collection.masks(row[1]) for row in rows]
            locations = [os.fsdecode(row[2]) for row in rows] + [mask.file.location for own in masks for mask, _ in own]
            contents = collection.fetch(locations)
            of_masks = iter(contents[len(rows) :])
            batch = []
            for (image, path, _, _), content, own in zip(rows, contents, masks, strict=False):
                job = Job(content, [(next(of_masks), layer) for _, layer in own])
                if framed:
                    job = job._replace(shapes=collection.shapes(path)[0], frame=self._frames.of(self._clues(image)))
                batch.append((image, job))
            yield batch

    def _clues(self, image: int) -> Clues:
        clues: Clues = pickle.loads(
            self._catalog.db.execute("SELECT pickled FROM clues WHERE id = ?", (image,)).fetchone()[0]
        )
        return clues

    def _require_images(self) -> None:
        if not self._catalog.count():
            path, reason = self._catalog.db.execute("SELECT path, reason FROM skipped ORDER BY rowid DESC").fetchone()
            raise StokerError(f"No image in {self._catalog.spec.path} could be used. {path}: {reason}.")

    def _require_space(self, size: int) -> None:
        shrinking = f"min(1, {size}.0 / longer)" if size else "1"
        (least,) = self._catalog.db.execute(
            f"SELECT sum(area * {shrinking} * {shrinking}) * 4 / 3 FROM clues"
        ).fetchone()
        if least > (free := shutil.disk_usage(self._folder).free):
            raise StokerError(
                f"Importing these images needs {least / 1e9:,.1f} GB or more, but the disk of Stoker's datasets has "
                f"{free / 1e9:,.1f} GB free. Free some, or shrink them with size=512."
            )


def _spelt(size: tuple[Any, Any]) -> str:
    return f"{size[0]} x {size[1]}"
