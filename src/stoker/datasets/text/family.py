"""The family of texts with one label each: a class, several, or numbers."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from stoker.datasets.catalog import Catalog
from stoker.datasets.families import Progress, Survey, family_name
from stoker.datasets.findings import findings
from stoker.datasets.labels import read_labels, trainable_labels
from stoker.datasets.names import SPLITS
from stoker.datasets.sources.entries import Shelf
from stoker.datasets.sources.stores import store_for
from stoker.datasets.splits import assign_splits, shares_for
from stoker.datasets.text.extra import require_text_extra
from stoker.datasets.text.files import TextFiles
from stoker.datasets.text.labelled import LabelledTexts
from stoker.datasets.text.recognition import recognises as recognises
from stoker.datasets.text.source import digest, holds_documents, open_texts
from stoker.datasets.text.store import write_version
from stoker.datasets.units import write_units
from stoker.datasets.version import DATASET_FORMAT, INDEX
from stoker.spec.data import DataSpec

FAMILY = "text"
Dataset = LabelledTexts

# A few hundred texts are enough to choose a checkpoint and to calibrate it. More are better learnt from.
_MANY, _VAL_OF_MANY = 5000, 0.05
_REMEMBERED_FROM_BYTES = 2**18


def survey(spec: DataSpec) -> Survey:
    require_text_extra()
    files = TextFiles(spec)
    locations = [] if holds_documents(files.contents) else [location for location, _ in files.tables()]
    tables = tuple(filter(None, map(files.find, locations)))
    if sum(table.size for table in tables) < _REMEMBERED_FROM_BYTES:
        return _surveyed(spec)
    named = (store_for(path).find(path) for path in (spec.path, spec.labels) if path)
    return _remembered(json.dumps(spec.dump()), *((file.path, file.stamp) for file in (*tables, *named) if file))


@lru_cache(maxsize=64)
def _remembered(spec: str, *stamps: object) -> Survey:
    """Every submission asks, and the answer takes a reading of each row."""
    return _surveyed(DataSpec.parse(json.loads(spec)))


def _surveyed(spec: DataSpec) -> Survey:
    options = {key: value for key, value in spec.dump().items() if key != "task"}
    described = json.dumps([DATASET_FORMAT, FAMILY, options], sort_keys=True)
    fingerprint, source, shelves = (
        hashlib.blake2b(described.encode(), digest_size=8),
        open_texts(spec),
        Counter[Shelf](),
    )
    for file, shelf, group, _ in source.entries():
        shelves[shelf] += 1
        fingerprint.update(json.dumps([file.path, file.location, shelf, group]).encode())
    labels = read_labels(spec, source, shelves)
    labels.require_learnable(trainable_labels(labels, shelves))
    shares_for(spec, labels.places.values())
    fingerprint.update(json.dumps([labels.target.task, labels.target.names, source.text_columns]).encode())
    return Survey(fingerprint.hexdigest(), shelves.total(), labels.target.task)


def build(spec: DataSpec, scratch: Path, previous_folder: Path | None, progress: Progress) -> Path:
    source = open_texts(spec, is_stamped=True)
    with closing(Catalog(scratch / "catalog.sqlite", spec)) as catalog:
        # Drawn from the text and not from its line, so that a table splits alike in any order and format.
        catalog.fill(source, lots_from="stamp")
        if spec.val is None and catalog.shares["val"] and catalog.count("free") >= _MANY:
            catalog.shares["val"] = _VAL_OF_MANY
        catalog.db.execute("UPDATE images SET digest = stamp, blank = false")
        _pin(catalog, previous_folder)
        catalog.labels.before_decoding(catalog)
        catalog.labels.after_decoding(catalog)
        _close_gaps(catalog)
        assign_splits(catalog.db, catalog.shares, spec.path)
        notes = [*catalog.notes, *catalog.labels.conclude(catalog), *findings(catalog)]
        skipped = catalog.db.execute("SELECT path, reason FROM skipped").fetchall()
        manifest = {"family": FAMILY, "options": spec.dump(), "shares": catalog.shares, **catalog.labels.target.dump()}
        manifest |= {"text_columns": source.text_columns, "counts": catalog.counts(), "notes": notes}
        (folder := scratch / "version").mkdir()
        _write_units(catalog, folder)
        rows = catalog.db.execute("SELECT split, path, stratum, label, CAST(location AS TEXT) FROM images ORDER BY id")
        write_version(folder, manifest, rows, skipped, _repeats(catalog))
    return folder


def _pin(catalog: Catalog, folder: Path | None) -> None:
    """A text keeps the split that it had in the previous version, wherever it stands now."""
    if not folder or not (folder / INDEX).exists() or family_name(folder) != FAMILY:
        return
    previous, spec = LabelledTexts(folder), catalog.spec
    is_alike = all(bool(previous.shares[split]) == bool(share) for split, share in catalog.shares.items())
    if not is_alike or any(previous.options.get(key) != getattr(spec, key) for key in ("val", "test", "seed", "group")):
        catalog.notes.append("The splits are not the previous version's, because their settings changed.")
        return
    catalog.db.execute("CREATE TABLE former (digest PRIMARY KEY, split) WITHOUT ROWID")
    splits = ((digest(texts), split) for split in SPLITS for texts in previous.contents(split))
    catalog.db.executemany("INSERT OR IGNORE INTO former VALUES (?, ?)", splits)
    catalog.db.execute("UPDATE images SET pinned = (SELECT split FROM former WHERE digest = images.digest)")


def _close_gaps(catalog: Catalog) -> None:
    """Those that were left out have no row in the version, and a unit is known by its first row."""
    if catalog.db.execute("SELECT max(id) > count(*) FROM images").fetchone()[0]:
        ids = [image for (image,) in catalog.db.execute("SELECT id FROM images ORDER BY id")]
        catalog.db.executemany("UPDATE images SET id = ? WHERE id = ?", enumerate(ids, 1))


def _write_units(catalog: Catalog, folder: Path) -> None:
    start = f"[{catalog.spec.seed or 0}, ".encode()
    catalog.db.create_function("lot_of", 1, lambda content: hashlib.sha256(start + content + b"]").digest()[:8])
    write_units(catalog.db, folder, "substr(label, 1, 100)", "lot_of(location)")


def _repeats(catalog: Catalog) -> Iterator[list[str]]:
    rows = catalog.db.execute(
        """SELECT min(id) OVER (PARTITION BY digest) AS first, path FROM images WHERE unit AND digest IN
           (SELECT digest FROM images WHERE unit GROUP BY digest HAVING count(*) > 1) ORDER BY first, id"""
    )
    return ([path for _, path in copies] for _, copies in groupby(rows, key=lambda row: row[0]))
