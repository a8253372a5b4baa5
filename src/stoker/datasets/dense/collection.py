"""Gathers each image's labels and split, and names all that is left out. A catalog is filled from it."""

import os
import pickle
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial

from stoker.datasets.dense import words
from stoker.datasets.dense.boxes import CROWD, DONT_CARE, PLAIN
from stoker.datasets.dense.class_files import ClassFile, find_class_file, namesakes, yolo_settings
from stoker.datasets.dense.formats import labelme, yolo
from stoker.datasets.dense.formats.base import Format, LabelFile
from stoker.datasets.dense.given_splits import give_splits
from stoker.datasets.dense.inventory import Inventory, Row
from stoker.datasets.dense.mask_pairs import MASK_PAIRS, keep_one_kind, layer_of
from stoker.datasets.dense.pairing import find_named
from stoker.datasets.dense.recognition import DAMAGED, Reading, matches, pairs_table
from stoker.datasets.dense.shapes import Annotation, Shape, Size
from stoker.datasets.names import counted, some
from stoker.datasets.sources.entries import Entry, Place, Shelf
from stoker.datasets.sources.sheets import Sheet
from stoker.datasets.sources.walk import File
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from stoker.spec.dense import DenseKeys

# The label that a catalog has for every image, and so the one stratum that `counts` has.
ALL = "all"
_EMBEDDED = "embedded:"
_SKIPPED: Shelf = ()
_BACKGROUND_FOLDER = re.compile(r"background|negative|empty|normal|healthy|\bbg\b|\bneg\b|\bno[ _-]", re.IGNORECASE)

_SCHEMA = """
CREATE TABLE labelled (image INTEGER PRIMARY KEY, file, width, height);
CREATE TABLE shapes (image INTEGER, pickled);
CREATE INDEX shapes_of_images ON shapes (image);
CREATE TABLE strays (path PRIMARY KEY, problem);
CREATE TABLE oddities (path, problem, detail);
"""


class Collection:
    noun = "image"
    columns: list[str] | None = None
    delimiter: str | None = None
    names_file: Sheet | None = None

    def __init__(
        self, inventory: Inventory, reading: Reading, spec: DataSpec, keys: DenseKeys, numbers: dict[int, str]
    ) -> None:
        """`numbers` are what class numbers stand for, unless a file here says."""
        self.inventory, self.reading, self.db = inventory, reading, inventory.db
        self.notes = list(reading.notes)
        self.first_use: dict[str, tuple[str, int]] = {}
        # Those that the label files declare, and how many shapes each label has.
        self.declared: set[str] = set()
        self.used: Counter[str] = Counter()
        self.has_outlines = False
        self._flags: set[int] = set()
        self.db.executescript(_SCHEMA)
        has_numbers = not reading.format or reading.format.NAME == yolo.NAME
        self.class_file = find_class_file(inventory, spec.labels) if has_numbers or spec.labels else None
        self.numbers = self.class_file.by_number() if self.class_file else numbers
        self._class_files = namesakes(inventory, self.class_file) if self.class_file and not spec.labels else []
        if reading.format is None:
            self._gather_masks()
        elif reading.format.PER_IMAGE:
            self._gather_each(reading.format)
        else:
            self._gather_whole(reading.format, spec.group)
        if drawn := sorted({row.folder for row in inventory.rows("kind = 'illustration'")}):
            self.notes.append(f"Left out {some(drawn)}, whose name says that labels are drawn into its images.")
        self.notes += give_splits(inventory, spec, has_masks=reading.has_masks)
        self._settle_unlabelled(keys.unlabelled)
        # Tools call a dataset that nobody has split `train`.
        if not inventory.count("kind = 'image' AND problem IS NULL AND split != 'train'"):
            self.db.execute("UPDATE files SET split = NULL")
        if self._flags == {CROWD} and not reading.has_masks:
            self.notes.append(
                "Every box is marked as a crowd, as some tools do with masks. They count as single objects."
            )

    def entries(self) -> Iterator[Entry]:
        for row in self.inventory.rows("kind = 'image' ORDER BY path"):
            yield Entry(row.file, _SKIPPED if row.problem else (row.split or "",), row.group, row.problem)
        for path, problem in self.db.execute("SELECT path, problem FROM strays"):
            yield Entry(File(path, "", 0, ""), _SKIPPED, problem=problem)

    def place(self, shelves: Counter[Shelf]) -> dict[Shelf, Place]:
        if set(shelves) <= {_SKIPPED}:
            first = next(self.entries(), None)
            raise StokerError(
                "No image has labels that can be used." + (f" {first.file.path}: {first.problem}." if first else "")
            )
        return {shelf: Place(shelf[0] or None, ALL) for shelf in shelves if shelf}

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        store = self.inventory.store
        plain = iter(store.fetch([location for location in locations if not location.startswith(_EMBEDDED)]))
        return [
            labelme.embedded_image(LabelFile(location, partial(store.open, location.removeprefix(_EMBEDDED))))
            if location.startswith(_EMBEDDED)
            else next(plain)
            for location in locations
        ]

    def shapes(self, path: str) -> tuple[list[Shape], Size | None]:
        """An image's, and the size that its label file records."""
        mine = "image = (SELECT id FROM files WHERE path = ?)"
        rows = self.db.execute(f"SELECT pickled FROM shapes WHERE {mine} ORDER BY rowid", (path,))
        shapes = [Shape._make(shape) for (pickled,) in rows for shape in pickle.loads(pickled)]
        size = self.db.execute(f"SELECT width, height FROM labelled WHERE {mine} AND width", (path,)).fetchone()
        return [shape._replace(flag=PLAIN) for shape in shapes] if self._flags == {CROWD} else shapes, size

    def masks(self, path: str) -> list[tuple[Row, str]]:
        """An image's mask files, each with its layer."""
        if self.reading.format:
            return []
        image = next(self.inventory.rows("path = ?", path))
        rows = self.inventory.rows(f"id IN (SELECT file FROM {MASK_PAIRS} WHERE image = ?) ORDER BY id", image.id)
        return [(row, layer_of(row, image)) for row in rows]

    def odd(self, path: str, problem: str, detail: str = "") -> None:
        """Something is wrong with the labels of an image that is kept."""
        self.db.execute(
            "INSERT INTO oddities VALUES (?, ?, ?)", (path, problem, detail.encode(errors="replace").decode())
        )

    def _stray(self, path: str, problem: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO strays VALUES (?, ?)", (path.encode(errors="replace").decode(), problem))

    def _refuse(self, image: int, problem: str) -> None:
        self.db.execute("UPDATE files SET problem = ? WHERE id = ?", (problem, image))

    def _gather_masks(self) -> None:
        if odd := next((each for each in self._class_files if each.contradicts(self._class_files[0])), None):
            raise StokerError(
                f"{self._class_files[0].path} and {odd.path} give the masks' values different names. Make the masks "
                "agree, or say which file holds for all with labels=FILE."
            )
        if others := keep_one_kind(self.inventory):
            self.notes.append(f"There are several sets of masks. Left out those like {some(others)}.")
        self.db.execute(f"INSERT INTO labelled SELECT image, min(file), NULL, NULL FROM {MASK_PAIRS} GROUP BY image")
        for row in self.inventory.rows(f"kind = 'mask' AND id NOT IN (SELECT file FROM {MASK_PAIRS})"):
            self._stray(row.path, "is a mask with no image")

    def _gather_each(self, format: Format) -> None:
        inventory, table = self.inventory, pairs_table(format)
        has_keypoints = format.NAME == yolo.NAME and "kpt_shape" in yolo_settings(inventory)[1]
        names_in = lru_cache(maxsize=64)(self._names_in)
        folders: set[str] = set()
        self.db.execute("CREATE TABLE doubtful (id INTEGER PRIMARY KEY, image)")
        # Those with no image come last, when it is known which images are still without labels.
        order = f"kind = 'other' AND suffix = ? ORDER BY id NOT IN (SELECT file FROM {table}), id"
        for row, file in inventory.label_files(inventory.rows(order, format.SUFFIXES[0])):
            file.names, file.has_keypoints = names_in(row.folder), has_keypoints
            (image,) = self.db.execute(f"SELECT image FROM {table} WHERE file = ?", (row.id,)).fetchone() or (None,)
            if not matches(format, file):
                self.db.execute("INSERT INTO doubtful VALUES (?, ?)", (row.id, image))
                continue
            folders.add(row.folder)
            try:
                (annotation,) = format.read(file, self.declared)
            except DAMAGED as error:
                self._damaged(row, image, f"{error!s:.100}")
                continue
            if image := image or self._image_inside(row, annotation):
                self._add(image, row, annotation)
            else:
                self._stray(row.path, "is a label file with no image")
        for row in inventory.rows("id IN (SELECT id FROM doubtful)"):
            (image,) = self.db.execute("SELECT image FROM doubtful WHERE id = ?", (row.id,)).fetchone()
            if row.suffix == ".txt" and not inventory.label_file(row).head.strip():
                if image:
                    self._add(image, row, Annotation())
                elif row.folder in folders:
                    self._stray(row.path, "is a label file with no image")
            elif image and row.folder in folders:
                self._damaged(row, image, f"it cannot be opened, or is not in {format.NAME} form")
        if format.NAME == yolo.NAME and not self.numbers:
            self.notes.append("The classes are named by their numbers. To name them, list them in classes.txt.")
        elif format.NAME == yolo.NAME and (unnamed := sorted(self.used.keys() - self.declared)):
            self.notes.append(f"The classes {some(unnamed)} have no name, and keep their numbers.")

    def _names_in(self, folder: str) -> dict[int, str]:
        """What class numbers stand for, by the nearest file that says."""
        parts = tuple(folder.split("/"))
        above = (self._class_file_in.get(parts[:depth]) for depth in range(len(parts), -1, -1))
        nearest = next(filter(None, above), None)
        return nearest.by_number() if nearest else self.numbers

    @cached_property
    def _class_file_in(self) -> dict[tuple[str, ...], ClassFile]:
        """For each folder, the first that lies in it at any depth."""
        paths = ((tuple(file.path.split("/")), file) for file in reversed(self._class_files))
        return {parts[:depth]: file for parts, file in paths for depth in range(len(parts))}

    def _damaged(self, row: Row, image: int | None, reason: str) -> None:
        if image:
            self._refuse(image, f"its labels in {row.path} cannot be read: {reason}")
        else:
            self._stray(row.path, f"cannot be read: {reason}")

    def _image_inside(self, row: Row, annotation: Annotation) -> int | None:
        """The name in a file is often wrong, so it counts only for an image that has no other labels."""
        image = find_named(self.inventory, annotation.image or "", row.path, None)
        if isinstance(image, Row) and not self.inventory.count(
            "id = ? AND id IN (SELECT image FROM labelled)", image.id
        ):
            return image.id
        if not annotation.has_image:
            return None
        path = f"{posixpath.splitext(row.path)[0]}.png"
        return self.inventory.add(File(path, _EMBEDDED + os.fsdecode(row.location), row.size, row.stamp))

    def _gather_whole(self, format: Format, group: str | None) -> None:
        inventory = self.inventory

        def split_of(row: Row) -> str | None:
            return words.split_of(inventory.inner(row.path))

        # `train.json` and `val.json` come before an `all.json` that repeats them, and COCO's objects before its poses.
        for row in sorted(
            self.reading.files, key=lambda row: (not split_of(row), split_of(row) == "train", "keypoints" in row.stem)
        ):
            file, split = replace(inventory.label_file(row), group=group, names=self.numbers), split_of(row)
            find = lru_cache(maxsize=4096)(partial(find_named, inventory, within=row.path, split=split))
            try:
                for annotation in format.read(file, self.declared):
                    if isinstance(image := find(annotation.image or ""), str):
                        self._stray(annotation.image or "", image)
                    elif not annotation.is_finished:
                        self.db.execute("UPDATE files SET problem = '' WHERE id = ?", (image.id,))
                    else:
                        annotation.split = annotation.split or split
                        self._add(image.id, row, annotation)
            except StokerError:
                raise
            except DAMAGED as error:
                reason = f"something has no {error}" if isinstance(error, KeyError) else f"{error!s:.200}"
                raise StokerError(
                    f"{row.path} cannot be read as {format.NAME}: {reason}. Mend it, or export it again."
                ) from None
            self.notes += [note for note in file.sheet.notes if note not in self.notes]

    def _add(self, image: int, row: Row, annotation: Annotation) -> None:
        db = self.db
        if db.execute(
            "INSERT OR IGNORE INTO labelled VALUES (?, ?, ?, ?)", (image, row.id, *(annotation.size or (0, 0)))
        ).rowcount:
            db.execute(
                "UPDATE files SET split = ?, grouping = ? WHERE id = ?", (annotation.split, annotation.group, image)
            )
        sql = "SELECT file, path FROM labelled JOIN files ON id = image WHERE image = ?"
        first, path = db.execute(sql, (image,)).fetchone()
        if first != row.id:
            if annotation.shapes:
                self.odd(path, "there are labels in a second file, which were left out", row.path)
            return
        for problem, detail in annotation.problems:
            self.odd(path, problem, f"{row.path}, {detail}")
        if annotation.shapes:
            # Plain tuples, since naming their class takes longer than all else.
            db.execute("INSERT INTO shapes VALUES (?, ?)", (image, pickle.dumps(list(map(tuple, annotation.shapes)))))
            self.used.update(shape.label for shape in annotation.shapes if shape.flag != DONT_CARE)
            self._flags.update(shape.flag for shape in annotation.shapes)
            self.has_outlines |= any(shape.polygons or shape.runs for shape in annotation.shapes)

    def _settle_unlabelled(self, asked: str | None) -> None:
        """An image that the labels do not mention either shows no object, or is one that nobody has looked at."""
        db, format = self.db, self.reading.format
        bare = "kind = 'image' AND coalesce(problem, '') = '' AND id NOT IN (SELECT image FROM labelled)"

        def skip(problem: str, condition: str = "true") -> None:
            db.execute(f"UPDATE files SET problem = ? WHERE {bare} AND {condition}", (problem,))

        db.create_function(
            "is_background", 1, lambda folder: bool(_BACKGROUND_FOLDER.search(self.inventory.inner(folder)))
        )
        if asked == "skip" or (not asked and not format):
            skip("has no labels" if format else "has no mask")
        elif not asked and format:
            others = "SELECT folder FROM files JOIN labelled ON id = image"
            skip("is in a folder that has no labels", f"folder NOT IN ({others}) AND NOT is_background(folder)")
            if format.LISTS_IMAGES:
                # An empty problem marks those that are listed, but unfinished.
                skip(f"is not in the {format.NAME} file", "problem IS NULL AND NOT is_background(folder)")
            count, labelled = (
                self.inventory.count(f"{bare} AND NOT is_background(folder)"),
                db.execute("SELECT count(*) FROM labelled").fetchone()[0],
            )
            if count > labelled and format.NAME != yolo.NAME:
                skip("has no labels", "NOT is_background(folder)")
                self.notes.append(
                    f"Most images have no labels, as if nobody had got to them yet, so {count:,} were skipped. "
                    "If they show no object, set unlabelled=background."
                )
        if count := self.inventory.count(bare):
            examples = ", ".join(f"'{row.path}'" for row in self.inventory.rows(f"{bare} LIMIT 3"))
            self.notes.append(
                f"Took {counted(count, 'image')} with no labels for background, such as {examples}. "
                "To leave such images out, set unlabelled=skip."
            )
        db.execute("UPDATE files SET problem = NULL WHERE problem = ''")
