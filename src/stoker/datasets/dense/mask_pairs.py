"""Tells masks from images by their names and a look at a few, and gives each mask its image."""

import posixpath
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from stoker.datasets.dense import words
from stoker.datasets.dense.inventory import Inventory, Row
from stoker.datasets.dense.pairing import pair
from stoker.datasets.images.formats import read_header
from stoker.datasets.images.masks import looks_like_mask
from stoker.datasets.images.pictures import UnreadableImage
from stoker.runtime.errors import StokerError

# The table that `find_masks` makes.
MASK_PAIRS = "mask_pairs"
_LOOKED_AT = 4
_MOST_FOLDERS = 100
# How many words for a mask in its name a folder's is worth.
_IN_MASK_FOLDER = 10
_MOST_DECODED = 1 << 24
# Shares of pixels that are the same as the next.
_FLAT, _FLATTER_THAN_PHOTOS = 0.7, 0.2


def find_masks(inventory: Inventory, *, expected: bool | None) -> int:
    """How many images have masks. If they are `expected`, they are also found in folders with any name."""
    _mark_by_name(inventory)
    paired = pair(inventory, MASK_PAIRS, "kind = 'mask'", masks=True)
    if not paired and expected:
        _mark_by_looks(inventory)
        paired = pair(inventory, MASK_PAIRS, "kind = 'mask'", masks=True)
    if paired and (expected or _are_masks(inventory, paired)):
        return paired
    if not paired and expected is not False and (mask := _stray_masks(inventory)):
        image = next(inventory.rows("kind = 'image'"))
        raise StokerError(
            f"No mask, such as '{mask.path}', is named after an image, such as '{image.path}'. Give each its image's "
            "name. If these folders are classes, set task=classification."
        )
    _unmark(inventory)
    return 0


def keep_one_kind(inventory: Inventory) -> list[str]:
    """Some datasets have several sets of masks, such as of classes and of instances. Gives an example of each other."""
    kinds: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    paired = f"id IN (SELECT file FROM {MASK_PAIRS})"

    def kind(row: Row) -> tuple[str | None, str]:
        inner = inventory.inner(row.path)
        marks = (word for word in words.words(inner) if words.mask_words(word) or words.SECOND_CHOICE.search(word))
        return words.split_of(posixpath.dirname(inner)), " ".join(marks)

    if not inventory.db.execute(f"SELECT 1 FROM {MASK_PAIRS} GROUP BY image HAVING count(*) > 1").fetchone():
        return []
    for split, name in map(kind, inventory.rows(paired)):
        kinds[split][name] += 1
    chosen = {
        split: max(
            names,
            key=lambda name: (not words.SECOND_CHOICE.search(name), names[name], "train" in name, "manual" in name),
        )
        for split, names in kinds.items()
    }
    others: dict[str, str] = {}
    for row in inventory.rows("kind = 'mask' ORDER BY id"):
        split, name = kind(row)
        if name != chosen.get(split, name) and name in kinds[split]:
            others.setdefault(name, row.path)
            inventory.db.execute(f"DELETE FROM {MASK_PAIRS} WHERE file = ?", (row.id,))
            inventory.db.execute("UPDATE files SET kind = 'unused' WHERE id = ?", (row.id,))
    return list(others.values())


def layer_of(mask: Row, image: Row) -> str:
    """What a mask is of, where each class has masks of its own, as in `masks/cat/1.png` or `1_cat_mask.png`."""
    known = set(words.words(image.folder))
    names = [name for name in mask.folder.split("/") if not known >= set(words.words(name)) and words.class_of(name)]
    extra = [word for word in mask.key.split() if word.isalpha() and word not in image.key.split()]
    return names[-1] if names else " ".join(extra)


def _stray_masks(inventory: Inventory) -> Row | None:
    """One of them, if the source is plainly a folder of images and one of masks."""
    folders = inventory.db.execute("SELECT DISTINCT kind, folder FROM files WHERE kind IN ('image', 'mask')").fetchall()
    is_plain = all(words.role(inventory.inner(folder)) == kind for kind, folder in folders)
    if is_plain and len({kind for kind, _ in folders}) == 2 and _look_like_masks(inventory, _FLAT, "kind = 'mask'"):
        return next(inventory.rows("kind = 'mask'"))
    return None


def _unmark(inventory: Inventory) -> None:
    inventory.db.execute("UPDATE files SET kind = 'image' WHERE kind = 'mask'")


def _mark_by_name(inventory: Inventory) -> None:
    """All files may have `segmentation` in their names. The masks then have more such words than the images."""
    db, role = inventory.db, cache(lambda folder: words.role(inventory.inner(folder)))

    def rank(folder: str, path: str) -> int:
        return _IN_MASK_FOLDER * (role(folder) == "mask") + len(
            words.mask_words(posixpath.splitext(posixpath.basename(path))[0])
        )

    db.create_function("rank_of", 2, rank)
    db.execute("CREATE TABLE ranks AS SELECT id, rank_of(folder, path) AS rank FROM files WHERE kind = 'image'")
    ranks = db.execute("SELECT rank, count(*) FROM ranks GROUP BY rank ORDER BY rank").fetchall()
    plain = next((rank for rank, count in ranks if count > 2 or count >= 0.2 * sum(each for _, each in ranks)), 0)
    if ranks and plain < _IN_MASK_FOLDER <= ranks[-1][0]:
        # Where masks have folders of their own, a photo may be called `target_3`.
        plain = _IN_MASK_FOLDER - 1
    if not db.execute(
        "UPDATE files SET kind = 'mask' WHERE id IN (SELECT id FROM ranks WHERE rank > ?)", (plain,)
    ).rowcount:
        db.execute(
            """UPDATE files SET kind = 'mask' WHERE id IN (SELECT mask.id FROM files mask JOIN files photo
               USING (kind, stem, place, folder)
               WHERE kind = 'image' AND mask.suffix = '.png' AND photo.suffix != '.png')"""
        )


def _mark_by_looks(inventory: Inventory) -> None:
    _unmark(inventory)
    folders = inventory.db.execute(f"SELECT DISTINCT folder FROM files WHERE kind = 'image' LIMIT {_MOST_FOLDERS}")
    for (folder,) in folders.fetchall():
        if _look_like_masks(inventory, _FLAT, "kind = 'image' AND folder = ?", folder):
            inventory.db.execute("UPDATE files SET kind = 'mask' WHERE kind = 'image' AND folder = ?", (folder,))


def _are_masks(inventory: Inventory, paired: int) -> bool:
    """A class may be called `masks`, and its photos be numbered like those of `hats`."""
    masks, images = (f"id IN (SELECT {column} FROM {MASK_PAIRS})" for column in ("file", "image"))
    folder = next(inventory.rows(images)).folder
    if not words.class_of(inventory.inner(folder)) and 2 * paired > inventory.count("kind = 'image'"):
        # The names leave little doubt, so these need only be no photos.
        return _look_like_masks(inventory, _FLATTER_THAN_PHOTOS, masks)
    if not _look_like_masks(inventory, _FLAT, masks):
        return False
    is_beside = inventory.count("kind = 'mask' AND folder = ?", folder)
    is_set_apart = words.role(inventory.inner(folder)) == "image"
    return bool(is_beside) or is_set_apart or not _look_like_masks(inventory, _FLAT, images)


def _look_like_masks(inventory: Inventory, flat: float, condition: str, *values: str) -> bool:
    # A glance into an archive holds only a few of its images, and gives the others no size.
    rows = inventory.sample(_LOOKED_AT, f"{condition} AND size > 0", *values)
    return 2 * sum(_may_be_mask(inventory.content(row), flat) for row in rows) > len(rows)


def _may_be_mask(file: str | bytes, flat: float) -> bool:
    """This runs in the server, which must not decode a scan. A mask that large is known by how well it compresses."""
    try:
        width, height = read_header(file).size
    except UnreadableImage:
        return False
    if width * height <= _MOST_DECODED:
        return looks_like_mask(file, flat)
    length = len(file) if isinstance(file, bytes) else Path(file).stat().st_size
    return flat == _FLATTER_THAN_PHOTOS or length < width * height / 20
