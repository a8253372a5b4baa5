"""Finds the image that a label file, a mask or a name in a list stands for."""

import posixpath
import re
from collections.abc import Callable, Iterable
from typing import Any

from stoker.datasets.dense import words
from stoker.datasets.dense.inventory import Inventory, Row, name_parts, shared_start
from stoker.datasets.names import composed
from stoker.datasets.sources.walk import is_image

# More images than this with one name are told apart only by their folders.
_MOST_NAMESAKES = 200
# Label Studio's, before the name of a file that was uploaded.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def pair(inventory: Inventory, table: str, condition: str, *, masks: bool = False) -> int:
    """Makes a table that gives the `image` of each `file` that is named after one, and counts those images.

    Files find their images in folders like their own first. Only what is left over is looked for elsewhere.
    """
    db = inventory.db
    db.executescript(
        f"""DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (file INTEGER PRIMARY KEY, image INTEGER);
            CREATE INDEX {table}_images ON {table} (image);"""
    )
    if not _images(inventory, "true", most=1):
        return 0
    free = f"NOT EXISTS (SELECT 1 FROM {table} WHERE image = files.id)"

    def beside(row: Row) -> Iterable[Row]:
        if found := _images(inventory, "stem = ? AND place = ?", row.stem, row.place):
            return found
        return _images(inventory, "key = ? AND place = ?", row.key, row.place) if masks else ()

    def elsewhere(row: Row) -> Iterable[Row]:
        found = _images(inventory, f"stem = ? AND {free}", row.stem)
        if not found and row.key:
            found = _images(inventory, f"key = ? AND {free}", row.key)
        has_own = _images(inventory, "place = ?", row.place, most=1)
        return [image for image in found if not (has_own and _are_apart(row.place, image.place))]

    def further(row: Row) -> Iterable[Row]:
        """Such as `a_mask_2.png`, `masks/a_cat.png`, `masks/cat/a.png`, or any that goes with a lone image."""
        if (first := re.fullmatch(r"(.+)[ _-]masks?[ _-]?\d+", row.stem)) and (
            found := _images(inventory, "stem = ? AND place = ?", first[1], row.place)
        ):
            return found
        parts = row.key.split()
        for rest, extra in ((parts[:-1], parts[-1:]), (parts[1:], parts[:1])):
            if (
                rest
                and extra[0].isalpha()
                and (found := _images(inventory, "key = ? AND place = ?", " ".join(rest), row.place))
            ):
                return found
        if own := _images(inventory, "place = ?", row.place, most=2):
            return own if len(own) == 1 and row.place and words.role(inventory.inner(row.folder)) == "mask" else ()
        return [image for image in _images(inventory, "key = ?", row.key) if not _are_apart(row.place, image.place)]

    for candidates in (beside, elsewhere, further)[: 3 if masks else 2]:
        for row in inventory.rows(f"{condition} AND id NOT IN (SELECT file FROM {table}) ORDER BY id"):
            if image := _likeliest(inventory, row, list(candidates(row))):
                db.execute(f"INSERT INTO {table} VALUES (?, ?)", (row.id, image.id))
    return int(db.execute(f"SELECT count(DISTINCT image) FROM {table}").fetchone()[0])


def find_named(inventory: Inventory, name: str, within: str, split: str | None) -> Row | str:
    """The image that the file `within` calls `name`, or why there is none. The name may be another machine's path."""
    path = posixpath.normpath(composed(name.encode(errors="replace").decode()).replace("\\", "/"))
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(within), path))
    for exact in (beside, path):
        if found := _images(inventory, "path = ?", exact):
            return found[0]
    folder, stem, suffix = name_parts(path if is_image(path) else f"{path}.jpg")
    plain = _UPLOAD_PREFIX.sub("", stem)
    found = _images(inventory, "stem = ? AND place = ?", stem, words.place(folder)) if folder else []
    found = found or _images(inventory, "stem = ?", stem) or _images(inventory, "stem = ?", plain)
    if not found:
        # An upload's name has lost its spaces and brackets.
        spelling = words.words(plain)
        found = [each for each in _images(inventory, "key = ?", words.key(plain)) if words.words(each.stem) == spelling]
    if not found:
        return f"is named in {within}, but there is no such image"
    # The folders of a list that lies outside the source say nothing of it.
    is_outside = within.startswith(("/", "s3://"))
    near = set(words.words(name_parts(within)[1] if is_outside else within.rpartition(".")[0]))
    tail = folder.casefold().split("/")[::-1]

    def fit(image: Row) -> tuple[Any, ...]:
        shared_tail = shared_start(tail, image.folder.casefold().split("/")[::-1])
        is_same_split = words.split_of(inventory.inner(image.folder)) == split
        shared_top = shared_start(within.split("/"), image.path.split("/"))
        return (
            shared_tail,
            is_same_split,
            shared_top,
            len(near & set(words.words(image.folder))),
            image.suffix == suffix,
        )

    best = _best(found, fit)
    if not best:
        return f"is named in {within}, but several images have that name, such as {found[0].path} and {found[1].path}"
    # `val/1.jpg` does not stand in for a `train/1.jpg` that is missing.
    meant, its = words.split_of(folder) or split, words.split_of(inventory.inner(best.folder))
    if meant and its and meant != its and meant in inventory.split_folders:
        return f"is named in {within}, but there is no such image among those of {meant}"
    return best


def _images(inventory: Inventory, condition: str, *values: str, most: int = _MOST_NAMESAKES) -> list[Row]:
    return list(inventory.rows(f"kind = 'image' AND {condition} LIMIT {most}", *values))


def _are_apart(one: str, other: str) -> bool:
    first, second = set(one.split()), set(other.split())
    return bool(first - second and second - first)


def _likeliest(inventory: Inventory, row: Row, candidates: list[Row]) -> Row | None:
    if not candidates:
        return None
    if [(image.stem, image.place) for image in candidates] == [(row.stem, row.place)]:
        return candidates[0]
    split, own = words.split_of(inventory.inner(row.path)), set(words.words(row.path))
    alike = [image for image in candidates if not split or words.split_of(inventory.inner(image.path)) in (None, split)]
    return _best(alike, lambda image: -len(own ^ set(words.words(image.path))))


def _best(candidates: list[Row], fit: Callable[[Row], Any]) -> Row | None:
    """None if two fit equally well."""
    ranked = sorted(candidates, key=fit, reverse=True) if len(candidates) > 1 else candidates
    return ranked[0] if len(ranked) == 1 or (ranked and fit(ranked[0]) != fit(ranked[1])) else None
