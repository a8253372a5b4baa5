"""The splits that a source brings: in lists, in YOLO's data.yaml, in the names of label files, or as folders."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from functools import partial

from stoker.datasets.dense import words
from stoker.datasets.dense.class_files import yolo_settings
from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.inventory import Inventory, Row, name_parts
from stoker.datasets.dense.pairing import find_named
from stoker.datasets.names import counted, some, split_named
from stoker.datasets.sources.stores import store_for
from stoker.datasets.sources.walk import is_image
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.spec.data import DataSpec

# The other words that the name of a list may have. With any further one it is about a class, as VOC's `cat_train` is.
_LIST_WORDS = {"list", "files", "ids", "set", "split", "names", "images", "img", "data", "labels", "trainval"}
# Each overrules those before it. VOC's trainval holds its val.
_ORDER = ("trainval", "train", "test", "val")


def give_splits(inventory: Inventory, spec: DataSpec, *, has_masks: bool) -> Iterator[str]:
    """Sets the images' `split`, and yields notes. What their label files have said overrules their folders."""
    db = inventory.db
    db.create_function("split_of", 1, lambda folder: words.split_of(inventory.inner(folder)))
    db.execute("UPDATE files SET split = split_of(folder) WHERE kind = 'image' AND split IS NULL")
    db.execute("CREATE TABLE listed (split TEXT, image INTEGER, PRIMARY KEY (split, image)) WITHOUT ROWID")
    missing: list[str] = []
    if not _list_from_yaml(inventory, missing):
        for split, file in _lists(inventory, has_masks):
            _list(inventory, split, file, missing)
    for split, path in (("val", spec.val_list), ("test", spec.test_list)):
        if path:
            if not (store := store_for(path)).find(path):
                raise NotFoundError(f"{split}_list: {path} does not exist, or is not a file. Check the path.")
            db.execute("DELETE FROM listed WHERE split = ?", (split,))
            if not _list(inventory, split, LabelFile(path, partial(store.open, path), spec.encoding), missing):
                raise StokerError(f"{split}_list: {path} names no image of {spec.path}. Write one on each line.")
    if missing:
        yield f"The lists of splits name {counted(len(missing), 'image')} that could not be found: {some(missing)}."

    sizes = Counter(dict(db.execute("SELECT split, count(*) FROM listed GROUP BY split")))
    for held, other in (("val", "train"), ("test", "train"), ("test", "val")):
        sql = "SELECT count(*), min(path) FROM listed JOIN listed other USING (image) JOIN files ON id = image "
        shared, example = db.execute(sql + "WHERE listed.split = ? AND other.split = ?", (held, other)).fetchone()
        if shared and shared == sizes[held]:
            db.execute("DELETE FROM listed WHERE split = ?", (held,))
            yield f"The {held} list only repeats images of {other}, so it was not used."
        elif shared:
            taken = "val" if "val" in (held, other) else held
            both = f"{counted(shared, 'image')}, such as '{example}'"
            yield f"Both {other} and {held} list {both}. They went to {taken} alone."
    if sizes["train"] or sizes["trainval"]:
        db.execute(
            """UPDATE files SET problem = coalesce(problem, 'is in none of the lists of splits')
               WHERE kind = 'image' AND split IS NULL AND id NOT IN (SELECT image FROM listed)"""
        )
    for split in _ORDER:
        sql = "UPDATE files SET split = ? WHERE id IN (SELECT image FROM listed WHERE split = ?)"
        db.execute(sql, (split.removesuffix("val") or split, split))


def _lists(inventory: Inventory, has_masks: bool) -> list[tuple[str, LabelFile]]:
    found = []
    for row in inventory.rows("kind = 'other' AND suffix IN ('.txt', '.csv') AND size > 0"):
        parts = words.words(row.stem)
        split = "trainval" if "trainval" in "".join(parts) else split_named(" ".join(parts))
        is_plain = all(
            word in _LIST_WORDS or split_named(word) or (word.isdecimal() and len(word) == 4) for word in parts
        )
        if (
            split
            and is_plain
            and not _is_in_a_split(inventory, row.path)
            and not inventory.count("kind = 'image' AND stem = ?", row.stem)
        ):
            found.append((split, row))
    # VOC has lists for each of its challenges.
    challenge = "imagesets/segmentation" if has_masks else "imagesets/main"
    found = [(split, row) for split, row in found if row.folder.lower().endswith(challenge)] or found
    return [(split, inventory.label_file(row)) for split, row in found]


def _is_in_a_split(inventory: Inventory, path: str) -> bool:
    """Each split's folder may be an export of its own, which calls its images `train`."""
    return words.split_of(inventory.inner(posixpath.dirname(path))) in inventory.split_folders - {None}


def _list(inventory: Inventory, split: str, file: LabelFile, missing: list[str]) -> bool:
    """Whether it is a list of these images at all."""
    absent, has_any = [], False
    for _, cells in file.sheet.records():
        if (line := next(filter(is_image, cells), cells[0])).startswith("# "):
            continue
        # A mask's path or a class may follow the image's name.
        for name in dict.fromkeys([line, *line.split()[:1]]):
            if isinstance(image := find_named(inventory, name, file.path, None), Row):
                inventory.db.execute("INSERT OR IGNORE INTO listed VALUES (?, ?)", (split, image.id))
                has_any = True
                break
            # Each tile or patient may number its images alike, and a bare name then stands for all.
            if "/" not in name and not any(inventory.split_folders):
                sql = "INSERT OR IGNORE INTO listed SELECT ?, id FROM files WHERE kind = 'image' AND stem = ?"
                if inventory.db.execute(
                    sql, (split, name_parts(name if is_image(name) else f"{name}.jpg")[1])
                ).rowcount:
                    has_any = True
                    break
        else:
            absent.append(line)
    if has_any and file.path.lower().endswith(".txt"):
        missing += (name for name in absent if name not in missing[-1:])
    return has_any


def _list_from_yaml(inventory: Inventory, missing: list[str]) -> bool:
    path, settings = yolo_settings(inventory)
    folders = [folder for (folder,) in inventory.db.execute("SELECT DISTINCT folder FROM files WHERE kind = 'image'")]
    tops = {"/".join(folder.split("/")[:depth]) for folder in folders for depth in range(folder.count("/") + 2)}
    is_listed = False
    for key, value in () if _is_in_a_split(inventory, path) else settings.items():
        if not (split := split_named(key) if str(key).isalpha() else None) or not isinstance(value, str | list):
            continue
        for given in [value] if isinstance(value, str) else value:
            given = posixpath.normpath(posixpath.join(str(settings.get("path") or ""), str(given)).replace("\\", "/"))
            # The path may start anywhere, even on another machine, so the longest end of it that is here counts.
            ends = ("/".join(given.split("/")[start:]) for start in range(given.count("/") + 1))
            for end in (posixpath.join(posixpath.dirname(path), end) for end in ends):
                if row := next(inventory.rows("path = ?", end), None):
                    is_listed |= _list(inventory, split, inventory.label_file(row), missing)
                    break
                if end in tops:
                    inside = "kind = 'image' AND substr(path, 1, ?) = ?"
                    sql = f"INSERT OR IGNORE INTO listed SELECT ?, id FROM files WHERE {inside}"
                    is_listed |= bool(inventory.db.execute(sql, (split, len(end) + 1, f"{end}/")).rowcount)
                    break
    return is_listed
