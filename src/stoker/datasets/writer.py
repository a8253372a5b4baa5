"""Writes a dataset version's files."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stoker.datasets.catalog import Catalog
from stoker.datasets.copies.marks import mark_copies
from stoker.datasets.findings import findings
from stoker.datasets.images.decoder import Decoder
from stoker.datasets.images.pixels import unpadded
from stoker.datasets.names import SPLITS
from stoker.datasets.packed import images_file, labels_file
from stoker.datasets.previous import Previous
from stoker.datasets.units import write_units
from stoker.datasets.version import DATASET_FORMAT, INDEX, MANIFEST
from stoker.runtime.files import sync, write_json

_CHUNK_BYTES = 1 << 20
_LEVELS = np.arange(256) / 255

_INDEX = """
PRAGMA packed.journal_mode = OFF;
PRAGMA packed.synchronous = OFF;
CREATE TABLE packed.images AS
SELECT path, stamp, split, row_number() OVER (PARTITION BY split ORDER BY id) - 1 AS position,
       digest, grey, blank, low, high, has_marks, patient, height, width, copies
FROM main.images;
CREATE TABLE packed.skipped AS SELECT path, reason FROM main.skipped ORDER BY path;
CREATE TABLE packed.duplicates AS
SELECT min(id) OVER (PARTITION BY digest) AS first, path FROM main.images
WHERE digest IN (SELECT digest FROM main.images GROUP BY digest HAVING count(*) > 1) ORDER BY first, id;
CREATE TABLE packed.near_duplicates AS
SELECT copies AS first, path FROM main.images WHERE copies IS NOT NULL ORDER BY copies, id;
"""


def pack(folder: Path, catalog: Catalog, decoder: Decoder, previous: Previous | None) -> None:
    preparation = decoder.preparation
    shape = (preparation.size, preparation.size, preparation.channels)
    notes = [*catalog.notes, *catalog.labels.conclude(catalog), *findings(catalog)]
    target, counts = catalog.labels.target, catalog.counts()
    no_labels = target.encode([])

    histogram = np.zeros((preparation.channels, 256), np.int64)
    for split in SPLITS:
        length = sum(counts[split].values())
        prepared = _prepared(catalog, decoder, previous, "label", f"split = '{split}'")
        with images_file(folder, split).open("wb") as images, labels_file(folder, split).open("wb") as labels:
            _start_array(images, np.uint8, (length, *shape))
            _start_array(labels, no_labels.dtype.type, (length, *no_labels.shape[1:]))
            while chunk := list(islice(prepared, 1 + _CHUNK_BYTES // max(1024, int(np.prod(shape))))):
                pixels = np.stack([image for image, _ in chunk])
                images.write(pixels.data)
                labels.write(target.encode([label for _, label in chunk]).data)
                if split == "train":
                    strip = pixels.reshape(-1, *shape[1:])
                    counted = Image.fromarray(strip[..., 0] if shape[2] == 1 else strip).histogram()
                    histogram += np.reshape(counted, histogram.shape)

    write_index(catalog, folder)
    for path in folder.iterdir():
        sync(path)
    frequencies = histogram / histogram.sum(axis=1, keepdims=True)
    mean = frequencies @ _LEVELS
    variance = (frequencies * (_LEVELS - mean[:, None]) ** 2).sum(axis=1)
    manifest = {
        "format": DATASET_FORMAT,
        "options": catalog.spec.dump(),
        "shares": catalog.shares,
        "preparation": preparation.dump(),
        **target.dump(),
        "counts": counts,
        "mean": mean.tolist(),
        # Networks divide by it, and a channel may be constant.
        "std": np.sqrt(variance).clip(min=_LEVELS[1]).tolist(),
        "notes": notes,
    }
    write_json(folder / MANIFEST, manifest)


def write_index(catalog: Catalog, folder: Path, more: str = "") -> None:
    """Record each image's path and place, what was skipped, and what belongs together. `more` adds tables."""
    write_units(catalog.db, folder)
    catalog.db.commit()
    catalog.db.execute("ATTACH ? AS packed", ((folder / INDEX).absolute().as_uri(),))
    catalog.db.executescript(f"{_INDEX}{more}DETACH packed;")


def mark_near_duplicates(catalog: Catalog, decoder: Decoder, previous: Previous | None, scratch: Path) -> None:
    retired = previous.retired() if previous else []

    def pictures() -> Iterator[NDArray[np.uint8]]:
        for square, height, width in _prepared(catalog, decoder, previous, "height, width", "true"):
            yield unpadded(square, height, width)
        for old, _, height, width in retired:
            assert previous
            yield unpadded(previous.read(old), height, width)

    size, channels = decoder.preparation.size, decoder.preparation.channels
    mark_copies(catalog, pictures(), size, channels, scratch, [split for _, split, _, _ in retired])


def _start_array(file: BinaryIO, kind: type[np.generic], shape: tuple[int, ...]) -> None:
    header: dict[str, Any] = {"descr": np.dtype(kind).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def _prepared(
    catalog: Catalog, decoder: Decoder, previous: Previous | None, columns: str, condition: str
) -> Iterator[tuple[Any, ...]]:
    """Each image's final pixels, and these columns of the catalog."""
    for staged, grey, deep, old, *cells in catalog.db.execute(
        f"SELECT staged, grey, low IS NOT NULL, old, {columns} FROM images WHERE {condition} ORDER BY id"
    ):
        square = previous.read(old) if previous and old else decoder.read(staged, grey=grey, deep=deep)
        yield decoder.preparation.finish(square), *cells
