"""Decodes each image once into a staging file, and settles the choices that follow from the images themselves."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stoker.datasets.catalog import Catalog
from stoker.datasets.images.formats import read_header
from stoker.datasets.images.pictures import RULES, NeedsAction, UnreadableImage, ask_for_channels
from stoker.datasets.images.pixels import Preparation, Square
from stoker.datasets.images.scales import choose_scales
from stoker.datasets.images.squares import choose_resize, choose_size
from stoker.datasets.images.workers import Batch, Decoded, decode_batches, decode_square
from stoker.datasets.previous import Previous
from stoker.datasets.sources.entries import Source
from stoker.runtime.cores import usable_cores
from stoker.runtime.errors import StokerError
from stoker.spec.data import Resize

_SIZE_SAMPLE = 64
_BATCH_IMAGES = 256
_BATCH_BYTES = 8 << 20


class Decoder:
    def __init__(self, file: BinaryIO, catalog: Catalog, source: Source, previous: Previous | None) -> None:
        self._file = file
        self._catalog = catalog
        self._source = source
        self._previous = previous
        spec = catalog.spec
        channel = tuple(spec.channel) if spec.channel else None
        size, resize = self._choose_square()
        self.preparation = Preparation(size, 3, resize, spec.page, channel)
        self._with_fourth_band: list[int] = []

    def decode(self, progress: Callable[[int, int], None]) -> None:
        """Decode every image that has no pixels yet."""
        catalog, size = self._catalog, self.preparation.size
        total, wanted = catalog.count(), catalog.count("digest IS NULL")
        done = total - wanted
        self._require_space((total + wanted) * size * size)
        progress(done, total)
        if not wanted:
            return
        workers = min(usable_cores(), wanted)
        # Small enough that every worker gets several, and that the pixels on their way stay a few megabytes.
        length = max(1, min(_BATCH_IMAGES, wanted // (4 * workers), _BATCH_BYTES // (3 * size * size)))
        decode = partial(decode_square, self.preparation)
        with closing(decode_batches(decode, self._batches(length), workers)) as batches:
            for outcomes in batches:
                for image, outcome in outcomes:
                    self._record(image, outcome)
                done += len(outcomes)
                self._require_three_bands(max(done, min(total, _SIZE_SAMPLE)))
                progress(done, total)
        self._file.flush()

    def settle(self, progress: Callable[[int, int], None]) -> None:
        """Choose the channels, and the ranges of images with more than 8 bits."""
        scales = choose_scales(self._catalog, self._previous.preparation if self._previous else None)
        if self._catalog.count("digest IS NULL"):
            self.decode(progress)
        channels = 3 if self._catalog.count("NOT grey") else 1
        self.preparation = replace(self.preparation, channels=channels, **scales)

    def read(self, offset: int, *, grey: bool, deep: bool) -> Square:
        size, depth = self.preparation.size, 1 if grey else 3
        kind = np.dtype(np.float32 if deep else np.uint8)
        stored = os.pread(self._file.fileno(), size * size * depth * kind.itemsize, offset)
        return np.frombuffer(stored, kind).reshape(size, size, depth)

    def _batches(self, length: int) -> Iterator[Batch]:
        last = 0
        while rows := self._catalog.db.execute(
            "SELECT id, location, size FROM images WHERE id > ? AND digest IS NULL ORDER BY id LIMIT ?", (last, length)
        ).fetchall():
            fitting = int(np.searchsorted(np.cumsum([size for _, _, size in rows]), _BATCH_BYTES))
            images, locations, _ = zip(*rows[: fitting + 1], strict=True)
            last = images[-1]
            yield list(zip(images, self._source.fetch(list(map(os.fsdecode, locations))), strict=True))

    def _record(self, image: int, outcome: Decoded | UnreadableImage) -> None:
        db = self._catalog.db
        if isinstance(outcome, NeedsAction):
            (path,) = db.execute("SELECT path FROM images WHERE id = ?", (image,)).fetchone()
            raise StokerError(f"{path}: {outcome}.")
        if isinstance(outcome, UnreadableImage):
            self._catalog.skip(image, str(outcome))
            return
        db.execute(
            "UPDATE images SET staged = ?, digest = ?, grey = ?, blank = ?, low = ?, high = ? WHERE id = ?",
            (self._file.tell(), outcome.digest, outcome.grey, outcome.blank, outcome.low, outcome.high, image),
        )
        if min(outcome.sides) < self.preparation.size:
            db.execute("UPDATE images SET height = ?, width = ? WHERE id = ?", (*outcome.sides, image))
        if outcome.has_marks or outcome.patient:
            db.execute(
                "UPDATE images SET has_marks = ?, patient = ? WHERE id = ?", (outcome.has_marks, outcome.patient, image)
            )
        if outcome.has_fourth_band:
            self._with_fourth_band.append(image)
        self._file.write(outcome.pixels)

    def _choose_square(self) -> tuple[int, Resize]:
        catalog, previous = self._catalog, self._previous
        size, resize = catalog.spec.size, catalog.spec.resize or catalog.labels.resize
        # A few more images must not shift a choice, or all would be decoded again.
        if previous and previous.preparation.rules == RULES and 2 * previous.unchanged() > catalog.count():
            old = previous.preparation
            resize = resize or (None if "resize" in previous.options else old.resize)
            size = size or (old.size if "size" not in previous.options and old.resize == resize else None)
        if size and resize:
            return size, resize
        sides = []
        for (location,) in catalog.db.execute("SELECT location FROM images ORDER BY lot LIMIT ?", (_SIZE_SAMPLE,)):
            with suppress(UnreadableImage):
                sides.append(read_header(self._source.fetch([os.fsdecode(location)])[0]).size)
        resize = resize or choose_resize(sides)
        return size or choose_size(sides, resize), resize

    def _require_three_bands(self, decoded: int) -> None:
        """One translucent picture is artwork. Where most are, their fourth band is a measurement."""
        if 2 * len(self._with_fourth_band) > decoded:
            (path,) = self._catalog.db.execute(
                "SELECT path FROM images WHERE id = ?", self._with_fourth_band[:1]
            ).fetchone()
            raise StokerError(
                f"Most images, such as {path}, have 4 channels, and the last looks measured although it is tagged as "
                f"alpha. {ask_for_channels(4)}."
            )

    def _require_space(self, least: int) -> None:
        free = shutil.disk_usage(Path(self._file.name).parent).free
        if least > free:
            raise StokerError(
                f"Importing at size={self.preparation.size} needs {least / 1e9:,.1f} GB or more, but the disk of "
                f"Stoker's datasets has {free / 1e9:,.1f} GB free. Free some, or lower size or max_per_class."
            )
