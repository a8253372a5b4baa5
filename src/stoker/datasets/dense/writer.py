"""Sums up what was stored, and writes the rest of a dataset version's files."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.catalog import Catalog
from stoker.datasets.copies.marks import mark_copies
from stoker.datasets.dense.collection import ALL, Collection
from stoker.datasets.dense.copies import pictures, usual_side
from stoker.datasets.dense.labels import DenseTarget
from stoker.datasets.dense.packed import PLACE, DenseSplit, places_file
from stoker.datasets.dense.scaling import Scaling
from stoker.datasets.names import SPLITS, counted, some
from stoker.datasets.version import DATASET_FORMAT, MANIFEST
from stoker.datasets.writer import write_index
from stoker.runtime.errors import StokerError
from stoker.runtime.files import sync, write_json

FAMILY = "dense"
# A class in fewer images is too rare to be split on its own.
_LEAST_STRATUM = 10
_MEASURED_IMAGES = 2000


def stratify(catalog: Catalog) -> None:
    """Each image is split with the others of its rarest class, so that val and test have every class."""
    db = catalog.db
    images = Counter(place for (amounts,) in db.execute("SELECT amounts FROM stored") for place in json.loads(amounts))
    db.create_function("rarest", 1, lambda amounts: min(json.loads(amounts), key=images.__getitem__, default="none"))
    db.execute("UPDATE images SET stratum = (SELECT rarest(amounts) FROM stored WHERE id = images.id)")
    # The smallest strata join the largest, or each would give val and test an image.
    sizes = Counter(dict(db.execute("SELECT stratum, count(*) FROM images WHERE free GROUP BY stratum")))
    small = [stratum for stratum, size in sizes.items() if size < _LEAST_STRATUM]
    joined = (
        "rare"
        if sum(sizes[stratum] for stratum in small) >= _LEAST_STRATUM
        else max(sizes, key=sizes.__getitem__, default="")
    )
    db.executemany("UPDATE images SET stratum = ? WHERE stratum = ?", ((joined, stratum) for stratum in small))


def mark_near_duplicates(catalog: Catalog, folder: Path, channels: int) -> None:
    # Until the splits are drawn and written, all images are read as train's.
    np.save(places_file(folder, "train"), _places(catalog, "true"))
    images = DenseSplit(folder, "train", channels)
    mark_copies(catalog, pictures(images), usual_side(images), channels, folder)


def _places(catalog: Catalog, condition: str) -> NDArray[Any]:
    rows = catalog.db.execute(f"SELECT place FROM images JOIN stored USING (id) WHERE {condition} ORDER BY id")
    return np.fromiter((tuple(json.loads(place)) for (place,) in rows), PLACE)


def amounts_of(catalog: Catalog, classes: int) -> dict[str, list[int]]:
    amounts = {split: [0] * classes for split in SPLITS}
    for split, own in catalog.db.execute("SELECT split, amounts FROM images JOIN stored USING (id)"):
        for place, amount in json.loads(own).items():
            amounts[split][int(place)] += amount
    return amounts


def judge(catalog: Catalog, target: DenseTarget) -> Iterator[str]:
    """Refuses labels from which nothing can be learnt, and yields what the user should know of others."""
    amounts, path = amounts_of(catalog, len(target.names)), catalog.spec.path
    if not catalog.count("split = 'train'"):
        raise StokerError(
            f"{path} has no images to train on, only for val or test. Add a train split, or import one split's folder."
        )
    present = [name for name, amount in zip(target.names, amounts["train"], strict=True) if amount]
    if target.has_masks and len(present) < 2:
        found = f"only {some(present)}" if present else "no class"
        raise StokerError(
            f"The training masks of {path} have {found}. They need two classes or more, such as 0 and 255."
        )
    if not present:
        raise StokerError(f"The training images of {path} have no box that can be used. Check their labels.")
    totals = [sum(each) for each in zip(*amounts.values(), strict=True)]
    for split, own in amounts.items():
        missing = [name for name, amount, total in zip(target.names, own, totals, strict=True) if total and not amount]
        if missing and catalog.count(f"split = '{split}'"):
            effect = "a model cannot learn them" if split == "train" else "its scores say nothing of them"
            yield f"The {split} split has no {some(missing)}, so {effect}."


def pack(
    folder: Path,
    catalog: Catalog,
    collection: Collection,
    target: DenseTarget,
    scaling: Scaling,
    notes: list[str],
    *,
    has_splits: bool = True,
) -> None:
    db = catalog.db
    for split in SPLITS:
        np.save(places_file(folder, split), _places(catalog, f"split = '{split}'"))
    db.execute("CREATE TABLE oddities (path, problem, detail)")
    db.executemany("INSERT INTO oddities VALUES (?, ?, ?)", collection.db.execute("SELECT * FROM oddities"))
    db.execute("DELETE FROM oddities WHERE path NOT IN (SELECT path FROM images)")
    manifest = {
        "format": DATASET_FORMAT,
        "family": FAMILY,
        "options": catalog.spec.dump(),
        "shares": catalog.shares,
        "has_splits": has_splits,
        "preparation": scaling.dump(),
        **target.dump(),
        "counts": {split: {ALL: catalog.count(f"split = '{split}'")} for split in SPLITS},
        "amounts": amounts_of(catalog, len(target.names)),
        "has_ignored": bool(catalog.count("id IN (SELECT id FROM stored WHERE has_ignored)")),
        **_statistics(catalog, scaling.channels),
        "notes": [*catalog.notes, *_oddities(catalog), *notes],
    }
    tables = """CREATE TABLE packed.oddities AS SELECT * FROM main.oddities ORDER BY path, rowid;
        CREATE TABLE packed.contents AS SELECT split, amounts FROM main.images JOIN stored USING (id) ORDER BY id;"""
    write_index(catalog, folder, tables)
    for path in folder.iterdir():
        sync(path)
    write_json(folder / MANIFEST, manifest)


def _oddities(catalog: Catalog) -> Iterator[str]:
    for (problem,) in catalog.db.execute("SELECT DISTINCT problem FROM oddities").fetchall():
        rows = catalog.db.execute("SELECT DISTINCT path FROM oddities WHERE problem = ? ORDER BY path", (problem,))
        paths = [path for (path,) in rows]
        yield f"In {counted(len(paths), 'image')}, {problem}: {some(paths)}."


def _statistics(catalog: Catalog, channels: int) -> dict[str, Any]:
    rows = catalog.db.execute(
        "SELECT place, moments, sides FROM images JOIN stored USING (id) ORDER BY split != 'train', lot, id LIMIT ?",
        (min(_MEASURED_IMAGES, catalog.count("split = 'train'") or catalog.count()),),
    )
    places, moments, shares = zip(*(map(json.loads, row) for row in rows), strict=True)
    mean, squares = np.mean(moments, axis=0)[:, :channels]
    sides = [share * max(place[2]) for place, own in zip(places, shares, strict=True) for share in own]
    (most,) = catalog.db.execute("SELECT max(json_extract(place, '$[5]')) FROM stored").fetchone()
    return {
        "mean": mean.tolist(),
        # Networks divide by it, and a channel may be constant.
        "std": np.sqrt((squares - mean**2).clip(min=255**-2)).tolist(),
        "objects": {
            "sides": np.quantile(sides or [max(places[0][2])], [0.1, 0.5, 0.9]).tolist(),
            "shares": np.quantile([share for own in shares for share in own] or [1], [0.1, 0.5, 0.9]).tolist(),
            "most": most,
        },
    }
