"""The family of images with boxes or masks."""

import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import cast

from stoker.datasets.catalog import Catalog
from stoker.datasets.dense import writer
from stoker.datasets.dense.collection import Collection
from stoker.datasets.dense.decoder import Decoder
from stoker.datasets.dense.inventory import Inventory
from stoker.datasets.dense.labels import DenseTarget, dense_targets
from stoker.datasets.dense.listing import is_archive, may_have_labels, take_inventory
from stoker.datasets.dense.packed import DenseDataset
from stoker.datasets.dense.recognition import Reading, recognise
from stoker.datasets.dense.scaling import Scaling
from stoker.datasets.families import Progress, Survey, open_dataset
from stoker.datasets.findings import findings
from stoker.datasets.images.patients import group_by_patient
from stoker.datasets.previous import FormerSplits
from stoker.datasets.sources.columns import LABEL_NAMES
from stoker.datasets.sources.kinds import open_source
from stoker.datasets.sources.lists import Lists
from stoker.datasets.sources.sheets import plain
from stoker.datasets.sources.stores import store_for
from stoker.datasets.splits import assign_splits
from stoker.datasets.version import DATASET_FORMAT, INDEX
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from stoker.spec.dense import DenseKeys
from stoker.spec.task_keys import require_taken

Dataset = DenseDataset


def recognises(spec: DataSpec) -> bool | Survey:
    if spec.task:
        return spec.task in dense_targets()
    with ExitStack() as cleanup:
        try:
            if not may_have_labels(spec):
                return False
            inventory = cleanup.enter_context(_glance(spec))
        except StokerError:
            # The family that is asked last says what is wrong with a source.
            return False
        reading = recognise(inventory, spec.path, None)
        if reading and not reading.format and (table := _table_of_classes(spec, inventory)):
            raise StokerError(
                f"{spec.path} has masks, and a table of labels: {table}. Say what to learn, with task=segmentation or "
                "task=classification. In `stoker train`, the key is data.task."
            )
        # A key that has no effect is for `survey` to refuse.
        with suppress(StokerError):
            return reading is not None and _surveyed(spec, _task(reading), inventory)
        return True


def _table_of_classes(spec: DataSpec, inventory: Inventory) -> str | None:
    """One that plainly gives the images different labels, which are not the names of their masks."""
    if not inventory.count("suffix IN ('.csv', '.tsv', '.xlsx')"):
        return None
    with suppress(StokerError), tempfile.TemporaryDirectory() as scratch:
        source = open_source(spec, Path(scratch), pixels=False)
        if isinstance(source, Lists) and {*map(plain, source.columns or ())} & {*LABEL_NAMES}:
            labels = Counter(entry.shelf for entry in source.entries())
            if 1 < len(labels) <= labels.total() / 2:
                return source.tables[0]
    return None


def survey(spec: DataSpec) -> Survey:
    if spec.task and is_archive(spec) and store_for(spec.path).find(spec.path):
        return _surveyed(spec, spec.task, None)
    with _glance(spec) as inventory:
        return _surveyed(spec, _task(_reading(inventory, spec)), inventory)


def _surveyed(spec: DataSpec, task: str, inventory: Inventory | None) -> Survey:
    options = {key: value for key, value in spec.dump().items() if key != "task"}
    fingerprint = hashlib.blake2b(json.dumps([DATASET_FORMAT, options], sort_keys=True).encode(), digest_size=8)
    for path in filter(None, (spec.path, spec.labels, spec.val_list, spec.test_list)):
        fingerprint.update(f"{(file := store_for(path).find(path)) and file.stamp}\0".encode())
    images = None
    if inventory and not is_archive(spec):
        images = inventory.count("kind = 'image'")
        for row in inventory.rows("true ORDER BY id"):
            fingerprint.update(f"{row.path}\0{row.stamp}\0".encode())
    _require_effect(spec, task)
    fingerprint.update(task.encode())
    return Survey(fingerprint.hexdigest(), images, task)


def files(spec: DataSpec) -> Iterator[str]:
    """Those that an import may read."""
    if not is_archive(spec):
        with _glance(spec) as inventory:
            yield from (row.file.location for row in inventory.rows("true"))


def build(spec: DataSpec, scratch: Path, previous_folder: Path | None, progress: Progress) -> Path:
    with _catalogued(spec, scratch, {}) as (folder, catalog, collection):
        # It may have been removed while the import waited.
        previous = open_dataset(previous_folder) if previous_folder and (previous_folder / INDEX).exists() else None
        former = FormerSplits(previous, catalog) if previous and previous.input == "image" else None
        decoder = Decoder(folder, catalog, collection, cast(DenseKeys, spec), progress)
        decoder.look()
        classes = decoder.choose_classes(dense_targets()[_task(collection.reading)], None)
        scaling = decoder.store(classes, None)
        group_by_patient(catalog)
        if former:
            former.pin_by_path()
            former.pin_by_pixels()
        writer.stratify(catalog)
        writer.mark_near_duplicates(catalog, folder, scaling.channels)
        assign_splits(catalog.db, catalog.shares, spec.path)
        notes = [*writer.judge(catalog, classes.target), *findings(catalog)]
        writer.pack(folder, catalog, collection, classes.target, scaling, notes)
    return folder


def read_labelled(
    spec: DataSpec, target: DenseTarget, scaling: Scaling, scratch: Path, progress: Progress, split: str | None = None
) -> DenseDataset:
    """Read labelled images to evaluate a model on: in its classes, and scaled as its training images were.

    Args:
        spec: Any source that can be imported.
        target: The model's.
        scaling: The model's.
        scratch: An empty folder, in which the result is written.
        progress: Hears the images that are done, and their total.
        split: The one to read. By default it is the first of test, val and train that the source has.

    Returns:
        A dataset with that split alone. If the source brings no splits, all its images are the test split.
    """
    with _catalogued(spec.model_copy(update={"task": target.task}), scratch, dict(target.numbers)) as (
        folder,
        catalog,
        collection,
    ):
        rest = "train" if catalog.count("given IS NOT NULL") else "test"
        catalog.db.execute("UPDATE images SET split = coalesce(given, ?)", (rest,))
        present = [name for name in ("test", "val", "train") if catalog.count(f"split = '{name}'")]
        if split not in (None, *present) and (split, rest) != ("all", "test"):
            raise StokerError(f"There are no {split} images to evaluate. These images have: {', '.join(present)}.")
        catalog.db.execute("DELETE FROM images WHERE split != ?", (split if split in present else present[0],))
        decoder = Decoder(folder, catalog, collection, cast(DenseKeys, spec), progress)
        decoder.look()
        decoder.store(decoder.choose_classes(type(target), target), scaling)
        writer.pack(folder, catalog, collection, target, scaling, [], has_splits=rest == "train")
    return DenseDataset(folder)


@contextmanager
def _glance(spec: DataSpec) -> Iterator[Inventory]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(take_inventory(spec, Path(scratch), glance=True)) as inventory,
    ):
        yield inventory


@contextmanager
def _catalogued(spec: DataSpec, scratch: Path, numbers: dict[int, str]) -> Iterator[tuple[Path, Catalog, Collection]]:
    with closing(take_inventory(spec, scratch)) as inventory:
        reading = _reading(inventory, spec)
        spec = spec.model_copy(update={"task": _task(reading)})
        _require_effect(spec, _task(reading))
        collection = Collection(inventory, reading, spec, cast(DenseKeys, spec), numbers)
        with closing(Catalog(scratch / "catalog.sqlite", spec)) as catalog:
            catalog.fill(collection)
            (folder := scratch / "version").mkdir()
            yield folder, catalog, collection


def _reading(inventory: Inventory, spec: DataSpec) -> Reading:
    reading = recognise(inventory, spec.path, dense_targets()[spec.task].has_masks if spec.task else None)
    if not reading:
        raise StokerError(f"{spec.path} changed while it was being read. Try again.")
    return reading


def _task(reading: Reading) -> str:
    return next(task for task, kind in dense_targets().items() if kind.has_masks == reading.has_masks)


def _require_effect(spec: DataSpec, task: str) -> None:
    require_taken(spec.dump(), "DataKeys", task)
    if spec.resize:
        raise StokerError(f"resize has no effect on {task}, whose images keep their aspect. Leave it out.")
    if spec.label_column:
        raise StokerError(f"label_column has no effect on {task}. In a table of boxes, call that column 'class'.")
