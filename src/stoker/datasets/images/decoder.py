"""Decodes each image once into a staging file, and settles the choices that follow from the images themselves."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median_low
from typing import BinaryIO

import numpy as np

from stoker.datasets.catalog import Catalog
from stoker.datasets.images.formats import read_sides
from stoker.datasets.images.intensity import Range, is_close, shared_range
from stoker.datasets.images.pictures import NeedsAction, UnreadableImage
from stoker.datasets.images.pixels import Preparation, Square
from stoker.datasets.images.workers import Batch, Decoded, decode_batches, decode_square
from stoker.datasets.names import counted
from stoker.datasets.previous import Previous
from stoker.datasets.sources.entries import Source
from stoker.hardware.machine import usable_cores
from stoker.runtime.errors import StokerError

PHOTO_SIZE = 224
SMALLEST_SIZE = 4
_SIZE_SAMPLE = 64
_BATCH_IMAGES = 256
_BATCH_BYTES = 8 << 20
# An image that is left with fewer grey levels than this has lost most of what it showed.
_FEW_LEVELS = 8


class Decoder:
    def __init__(self, file: BinaryIO, catalog: Catalog, source: Source, previous: Previous | None) -> None:
        self._file = file
        self._catalog = catalog
        self._source = source
        self._previous = previous
        spec = catalog.spec
        channel = tuple(spec.channel) if spec.channel else None
        self.preparation = Preparation(spec.size or self._choose_size(), 3, catalog.resize, spec.page, channel)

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
                progress(done, total)
        self._file.flush()

    def settle(self, progress: Callable[[int, int], None]) -> None:
        """Choose the channels, and the ranges of images with more than 8 bits."""
        grey_range, colour_range = self._choose_range(grey=True), self._choose_range(grey=False)
        if self._catalog.count("digest IS NULL"):
            self.decode(progress)
        channels = 3 if self._catalog.count("NOT grey") else 1
        self.preparation = replace(
            self.preparation, channels=channels, grey_range=grey_range, colour_range=colour_range
        )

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
        self._file.write(outcome.pixels)

    def _choose_size(self) -> int:
        catalog, previous = self._catalog, self._previous
        resize = catalog.resize
        # A few more images must not shift the size, or all would be decoded again.
        chosen_alike = previous and "size" not in previous.options and previous.preparation.resize == resize
        if previous and chosen_alike and 2 * previous.unchanged() > catalog.count():
            return previous.preparation.size
        sides = []
        for (location,) in catalog.db.execute("SELECT location FROM images ORDER BY lot LIMIT ?", (_SIZE_SAMPLE,)):
            with suppress(UnreadableImage):
                both = read_sides(self._source.fetch([os.fsdecode(location)])[0])
                sides.append(min(both) if resize == "crop" else max(both))
        return max(SMALLEST_SIZE, min(PHOTO_SIZE, median_low(sides or [PHOTO_SIZE])))

    def _choose_range(self, *, grey: bool) -> Range | None:
        catalog, asked = self._catalog, self._catalog.spec.intensity
        these = f"low IS NOT NULL AND grey = {grey}"
        rows = catalog.db.execute(f"SELECT low, high FROM images WHERE {these}")
        own = np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, 2)
        if not len(own):
            if asked and not catalog.count("low IS NOT NULL"):
                raise StokerError(
                    f"intensity would have no effect: no image in {catalog.spec.path} has more than 8 bits. "
                    "Leave it out."
                )
            return None
        chosen = (asked[0], asked[1]) if asked else shared_range(own)
        if self._previous:
            old = self._previous.preparation.grey_range if grey else self._previous.preparation.colour_range
            if old and not asked and is_close(old, chosen):
                chosen = old
            if old != chosen:
                catalog.db.execute(f"UPDATE images SET old = NULL, digest = NULL WHERE old IS NOT NULL AND {these}")

        black, white = chosen
        note = (
            f"{counted(len(own), 'grey image' if grey else 'colour image')} of more than 8 bits: "
            f"{black:g} became black and {white:g} white."
        )
        levels = np.diff(own.clip(black, white))[own[:, 0] < own[:, 1]] * 255 / (white - black)
        if flat := int((levels < _FEW_LEVELS).sum()):
            note += f" That leaves {flat:,} of them nearly flat; intensity=[BLACK,WHITE] sets another range."
        catalog.notes.append(note)
        return chosen

    def _require_space(self, least: int) -> None:
        free = shutil.disk_usage(Path(self._file.name).parent).free
        if least > free:
            raise StokerError(
                f"Importing at size={self.preparation.size} needs {least / 1e9:,.1f} GB or more, but the disk of "
                f"Stoker's datasets has {free / 1e9:,.1f} GB free. Free some, or lower size or max_per_class."
            )
