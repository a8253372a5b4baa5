"""The family of images with one label each: a class, several, or numbers."""

import hashlib
import json
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from stoker.datasets.catalog import Catalog
from stoker.datasets.families import Progress, Survey
from stoker.datasets.images.decoder import Decoder
from stoker.datasets.images.masks import MASK, find_masks
from stoker.datasets.images.patients import group_by_patient
from stoker.datasets.labels import read_labels, trainable_labels
from stoker.datasets.names import counted
from stoker.datasets.packed import PackedDataset
from stoker.datasets.previous import Previous
from stoker.datasets.sources.entries import Shelf, Source
from stoker.datasets.sources.kinds import find_archive, is_slow_to_list, open_source, tables_in_archive
from stoker.datasets.splits import assign_splits, shares_for
from stoker.datasets.version import DATASET_FORMAT
from stoker.datasets.writer import mark_near_duplicates, pack
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from stoker.tasks.registry import DEFAULT_TASK

Dataset = PackedDataset


def recognises(spec: DataSpec) -> bool:
    """It is asked last, and its messages say what a source should look like."""
    return True


def survey(spec: DataSpec) -> Survey:
    # The task shows in what it makes of the labels, so naming the one that is recognised changes nothing.
    options = {key: value for key, value in spec.dump().items() if key != "task"}
    fingerprint = hashlib.blake2b(json.dumps([DATASET_FORMAT, options], sort_keys=True).encode(), digest_size=8)
    with tempfile.TemporaryDirectory() as scratch:
        if not (archive := find_archive(spec)):
            return _surveyed(spec, open_source(spec, Path(scratch)), fingerprint)
        task = spec.task or DEFAULT_TASK
        if tables := tables_in_archive(spec, archive, Path(scratch)):
            fingerprint.update(archive.stamp.encode())
            return _surveyed(spec, tables, fingerprint)
    fingerprint.update(f"{archive.stamp}{'' if task == DEFAULT_TASK else task}".encode())
    return Survey(fingerprint.hexdigest(), None, task, is_guess=not spec.task and is_slow_to_list(archive))


def _surveyed(spec: DataSpec, source: Source, fingerprint: hashlib.blake2b) -> Survey:
    shelves: Counter[Shelf] = Counter()
    for file, shelf, group, _ in source.entries():
        shelves[shelf] += 1
        fingerprint.update(f"{file.path}\0{file.stamp}\0{shelf}\0{group}\0".encode(errors="surrogateescape"))
    labels = read_labels(spec, source, shelves)
    labels.require_learnable(trainable_labels(labels, shelves))
    shares_for(spec, labels.places.values())
    # The task, or a file that names the labels, changes these and nothing above.
    fingerprint.update(json.dumps([labels.target.names, list(labels.places.values())]).encode())
    return Survey(fingerprint.hexdigest(), shelves.total(), labels.target.task)


def build(spec: DataSpec, scratch: Path, previous_folder: Path | None, progress: Progress) -> Path:
    with ExitStack() as cleanup:
        source = open_source(spec, scratch)
        catalog = cleanup.enter_context(closing(Catalog(scratch / "catalog.sqlite", spec)))
        catalog.fill(source)
        _require_guess(spec, catalog.labels.target.task)
        _leave_out_masks(catalog, source)
        previous = Previous.open(previous_folder, catalog, cleanup)
        if previous:
            previous.pin_by_path()
        catalog.labels.before_decoding(catalog)

        decoder = Decoder(cleanup.enter_context((scratch / "staging").open("w+b")), catalog, source, previous)
        if previous:
            previous.lend_pixels(decoder.preparation)
        decoder.decode(progress)
        catalog.labels.after_decoding(catalog)
        decoder.settle(progress)
        group_by_patient(catalog)

        if previous:
            previous.pin_by_pixels()
        mark_near_duplicates(catalog, decoder, previous, scratch)
        assign_splits(catalog.db, catalog.shares, spec.path)
        folder = scratch / "version"
        folder.mkdir()
        pack(folder, catalog, decoder, previous)
    return folder


def _require_guess(spec: DataSpec, task: str) -> None:
    """The survey took a large archive for classes, and a run may have been queued as such."""
    if not spec.task and task != DEFAULT_TASK and (archive := find_archive(spec)) and is_slow_to_list(archive):
        raise StokerError(
            f"The labels in {spec.path} are for {task}, which could not be told before so large an archive was read. "
            f"Give task={task}. In `stoker train`, the key is data.task."
        )


def _leave_out_masks(catalog: Catalog, source: Source) -> None:
    for image in find_masks(catalog.db.execute("SELECT id, path, location FROM images"), source.fetch):
        catalog.skip(image, MASK)
    count, example = catalog.db.execute("SELECT count(*), min(path) FROM skipped WHERE reason = ?", (MASK,)).fetchone()
    if count:
        catalog.notes.append(
            f"Left out {counted(count, 'mask')} of other images, such as '{example}'. "
            "To learn to draw them, import with task=segmentation."
        )
        catalog.require_learnable()
