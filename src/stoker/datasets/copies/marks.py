"""Records an import's near-duplicates in its catalog, where the draw of the splits finds them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from stoker.datasets.catalog import Catalog
from stoker.datasets.copies.search import find_copies
from stoker.datasets.copies.thumbnails import Picture

# A set this large, with this share of a class, would leave nothing of the class to score a model on.
MANY, _MOST_OF_A_STRATUM = 20, 0.8


def mark_copies(
    catalog: Catalog, pictures: Iterable[Picture], size: int, channels: int, scratch: Path, retired: Sequence[str] = ()
) -> None:
    """Set `copies` for each image that has a near-duplicate, and pin each set to one split.

    Args:
        catalog: Its images are decoded. Those with an `old` id were searched before, and have their `copies` of then.
        pictures: One for each image, in the order of their ids, and then one for each of `retired`.
        size: As for `find_copies`.
        channels: As for `find_copies`.
        scratch: As for `find_copies`.
        retired: The splits of images that only the previous version has. A new copy of one takes its place.
    """
    db = catalog.db
    ids = np.fromiter((image for (image,) in db.execute("SELECT id FROM images ORDER BY id")), np.intp)
    known = np.arange(len(ids) + len(retired))
    new = np.fromiter((image for (image,) in db.execute("SELECT id FROM images WHERE old IS NULL")), np.intp)
    for image, first in db.execute(
        "SELECT id, min(id) OVER (PARTITION BY copies) FROM images WHERE old IS NOT NULL AND copies IS NOT NULL"
    ):
        known[ids.searchsorted(image)] = ids.searchsorted(first)
    known[ids.searchsorted(new)] = -1
    sets = find_copies(pictures, known, size, channels, scratch)

    own, gone = sets[: len(ids)], sets[len(ids) :]
    joined = np.flatnonzero(np.bincount(sets)[own] > 1)
    db.execute("UPDATE images SET copies = NULL WHERE copies IS NOT NULL")
    db.executemany(
        "UPDATE images SET copies = ? WHERE id = ?", zip(own[joined].tolist(), ids[joined].tolist(), strict=True)
    )
    _release_look_alikes(catalog)
    # One member decides. Were it any held-out one, sets that an earlier version had scattered would empty train.
    pins = dict(zip(gone.tolist(), retired, strict=True))
    pins.update(
        db.execute("SELECT copies, pinned FROM images WHERE copies IS NOT NULL AND pinned IS NOT NULL ORDER BY id DESC")
    )
    db.create_function("pin", 1, pins.get)
    db.executescript(
        """UPDATE images SET pinned = pin(copies) WHERE copies IS NOT NULL;
           UPDATE images SET copies = NULL WHERE copies IN
           (SELECT copies FROM images WHERE copies IS NOT NULL GROUP BY copies HAVING min(digest) = max(digest));"""
    )


def _release_look_alikes(catalog: Catalog) -> None:
    """As from a camera that never moves: what sets such images apart may be too faint to find, and yet be learnt."""
    db = catalog.db
    totals = dict(db.execute("SELECT stratum, count(*) FROM images GROUP BY stratum"))
    sets = db.execute(
        """SELECT copies, count(*), min(path), stratum, count(DISTINCT digest) FROM images
           WHERE copies IS NOT NULL GROUP BY copies, stratum"""
    )
    crowded = [row for *row, stratum, distinct in sets if distinct >= max(MANY, _MOST_OF_A_STRATUM * totals[stratum])]
    if crowded:
        firsts = str([first for first, _, _ in crowded])
        db.execute("UPDATE images SET copies = NULL WHERE copies IN (SELECT value FROM json_each(?))", (firsts,))
        catalog.notes.append(
            f"{sum(count for _, count, _ in crowded):,} images, such as '{crowded[0][2]}', are all but the same as "
            "most others with their label. Keeping them together would leave nothing to test on, so they are split "
            "like any others. If they are copies or frames of one picture, scores will look too good."
        )
