"""Settles a dataset's depth, and the range of its images of more than 8 bits, from what the catalog holds of each."""

from itertools import chain
from typing import Any

import numpy as np

from stoker.datasets.catalog import Catalog
from stoker.datasets.images.intensity import Range, is_close, shared_range
from stoker.datasets.images.pixels import Preparation
from stoker.datasets.names import counted
from stoker.runtime.errors import StokerError

# An image that is left with fewer grey levels than this has lost most of what it showed.
_FEW_LEVELS = 8
# A model learns nothing of a depth that fewer of its images have.
_STRAY_SHARE = 0.05


def choose_scales(catalog: Catalog, previous: Preparation | None) -> dict[str, Any]:
    """Fields of a `Preparation`. Images that were taken over under another range are left to be decoded again."""
    total, deep = catalog.count(), catalog.count("low IS NOT NULL")
    if catalog.spec.intensity and not deep:
        raise StokerError(
            f"intensity would have no effect: no image in {catalog.spec.path} has more than 8 bits. Leave it out."
        )
    magnitudes = catalog.db.execute(
        "SELECT min(max(-low, high)), max(max(-low, high)) FROM images WHERE low < high"
    ).fetchone()
    scales = {
        "grey_range": _choose_range(catalog, previous.grey_range if previous else None, grey=True),
        "colour_range": _choose_range(catalog, previous.colour_range if previous else None, grey=False),
        "depths": tuple(
            depth for depth, count in (("8 bits", total - deep), ("more", deep)) if count >= _STRAY_SHARE * total
        ),
        "magnitudes": None if magnitudes[0] is None else magnitudes,
    }
    if 0 < deep < total:
        catalog.notes.append(
            f"The images differ in depth: {total - deep:,} of 8 bits and {deep:,} of more. "
            "Brightness cannot be compared between the two."
        )
    return scales


def _choose_range(catalog: Catalog, old: Range | None, *, grey: bool) -> Range | None:
    asked, these = catalog.spec.intensity, f"low IS NOT NULL AND grey = {grey}"
    rows = catalog.db.execute(f"SELECT low, high FROM images WHERE {these}")
    own = np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, 2)
    if not len(own):
        return None
    marked = catalog.count(f"{these} AND has_marks")
    chosen = (asked[0], asked[1]) if asked else shared_range(own, has_marks=marked > 0)
    if old and not asked and is_close(old, chosen):
        chosen = old
    if old != chosen:
        catalog.db.execute(f"UPDATE images SET old = NULL, digest = NULL WHERE old IS NOT NULL AND {these}")

    black, white = chosen
    note = (
        f"{counted(len(own), 'grey image' if grey else 'colour image')} of more than 8 bits: "
        f"{black:g} became black and {white:g} white."
    )
    if marked:
        note += f" Marks of missing data, in {marked:,} of them, did not set that range."
    levels = np.diff(own.clip(black, white))[own[:, 0] < own[:, 1]] * 255 / (white - black)
    if flat := int((levels < _FEW_LEVELS).sum()):
        note += f" That leaves {flat:,} of them nearly flat; intensity=[BLACK,WHITE] sets another range."
    catalog.notes.append(note)
    return chosen
