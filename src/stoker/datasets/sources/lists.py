"""Images whose labels are in tables."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from stoker.datasets.names import counted, shown, some
from stoker.datasets.sources.cells import BETWEEN_COLUMNS, NO_VALUE
from stoker.datasets.sources.cells import tidy as tidy
from stoker.datasets.sources.confinement import is_allowed
from stoker.datasets.sources.entries import Entry, Place, Shelf
from stoker.datasets.sources.listing import Listing
from stoker.datasets.sources.lookup import Lookup
from stoker.datasets.sources.sheets import Sheet
from stoker.datasets.sources.stores import Files, store_for
from stoker.datasets.sources.tables import Row, label_sheet
from stoker.datasets.sources.walk import File, is_image
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from stoker.tasks.registry import part

# The names of folders that hold a dataset's tables, while its images are in a folder beside them.
TABLE_FOLDERS = ("annotations", "annotation", "labels", "meta", "metadata", "csv", "csvs", "lists", "splits", "tables")
_NUMBERS = re.compile(r"[\d\s|;,\[\]]*")
# Of the images, the share with rows of different labels that is no slip.
_MANY = 0.05


class Lists:
    """`unlisted` are the source's other images, where its tables were found in a folder."""

    noun = "image"

    def __init__(self, spec: DataSpec, files: Files, listings: list[Listing], unlisted: Sequence[File] = ()) -> None:
        self._spec, self._files, self._listings, self._unlisted = spec, files, listings, unlisted
        self.tables = [listing.location for listing in listings]
        self.first_use: dict[str, tuple[str, int]] = {}
        first = listings[0].table
        self.notes = [*first.columns.notes, *(note for listing in listings for note in listing.table.notes)]
        self.columns: list[str] | None = first.label_names
        self.delimiter = first.delimiter
        self.names_file = Sheet(spec.labels, spec.encoding) if spec.labels and spec.labels not in self.tables else None
        for listing in listings:
            listing.require_found()
            names = listing.table.label_names
            if max(len(names), len(first.label_names)) > 1 and sorted(names) != sorted(first.label_names):
                raise StokerError(
                    f"{listing.location} lacks some of the columns {some(first.label_names)}, or has others. Add them."
                )

    @classmethod
    def named(cls, spec: DataSpec, columns: Sequence[str]) -> "Lists":
        """The tables that the spec names. `columns` hold the labels, if it names none and a table has them all."""
        folder = posixpath.dirname(spec.path)
        above, name = posixpath.split(folder)
        top = spec.root or (above if name.lower() in TABLE_FOLDERS and is_allowed(above) else folder)
        lookup, main = Lookup(store_for(top), top), "train" if spec.val_list or spec.test_list else None
        listings = [
            Listing(label_sheet(location, spec), spec, lookup, columns, split)
            for location, split in ((spec.path, main), (spec.val_list, "val"), (spec.test_list, "test"))
            if location
        ]
        lists = cls(spec, lookup.files, listings)
        for split, given in (("val", spec.val_list), ("test", spec.test_list)):
            other = posixpath.basename(spec.path).replace("train", split)
            if not given and (beside := f"{folder}/{other}") != spec.path and store_for(folder).find(beside):
                lists.notes.append(
                    f"{other} lies beside {posixpath.basename(spec.path)} but was not used. "
                    f"To use it, give it as {split}_list, or import the whole folder."
                )
        return lists

    def entries(self) -> Iterator[Entry]:
        rows = [(listing, *pair) for listing in self._listings for pair in self._labelled(listing)]
        # As with a single table, a lone train split leaves Stoker to make the others.
        is_split = len({row.split or "train" for _, row, _ in rows}) > 1 or any(
            listing.table.columns.split is not None and not listing.unlabelled_splits for listing in self._listings
        )
        for listing, row, file in rows:
            self.first_use.setdefault(row.label, (listing.location, row.line))
            shelf = ((row.split or "train") if is_split else "", row.label)
            if file:
                yield Entry(file, shelf, row.group)
            else:
                problem = f"no such file ({posixpath.basename(listing.location)}, line {row.line})"
                yield Entry(File(row.path, "", 0, ""), shelf, problem=problem)
        withheld = [
            file for each in self._listings for row, file in each.rows if file and row.split in each.unlabelled_splits
        ]
        if unlabelled := [*withheld, *(file for file in self._unlisted if is_image(file.path))]:
            example = shown(unlabelled[0].path)
            self.notes.append(f"Left out {counted(len(unlabelled), 'image')} with no labels, such as '{example}'.")
            yield from (Entry(file, (), problem="no table gives its label") for file in unlabelled)

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        return self._files.fetch(locations)

    def place(self, shelves: Counter[Shelf]) -> dict[Shelf, Place]:
        beside = posixpath.join(posixpath.dirname(self.tables[0]), "labels.txt")
        is_numbered = len(self.columns or ()) <= 1 and all(map(_NUMBERS.fullmatch, self.first_use))
        if not self.names_file and is_numbered and beside not in self.tables:
            for files in (self._files, store_for(beside)):
                if is_allowed(beside) and not self.names_file and (file := files.find(beside)):
                    self.names_file = Sheet(beside, self._spec.encoding, opener=partial(files.open, file.location))
        return {shelf: Place(shelf[0] or None, shelf[1]) for shelf in shelves if shelf}

    def _labelled(self, listing: Listing) -> list[tuple[Row, File | None]]:
        rows = [pair for pair in listing.rows if pair[0].split not in listing.unlabelled_splits]
        names = listing.table.label_names
        if len(names) > 1 and names != self.columns:
            order = [names.index(name) for name in self.columns or ()]
            cells = {row.label: row.label.split(BETWEEN_COLUMNS) for row, _ in rows}
            labels = {label: BETWEEN_COLUMNS.join(each[at] for at in order) for label, each in cells.items()}
            return [(row._replace(label=labels[row.label]), file) for row, file in rows]
        return rows if len(names) > 1 else self._joined(listing, rows)

    def _joined(self, listing: Listing, rows: list[tuple[Row, File | None]]) -> list[tuple[Row, File | None]]:
        """An image with a row for each of its labels gets them in one cell."""
        if len({((file or row).path, row.split) for row, file in rows}) == len(rows):
            return rows
        images = defaultdict(list)
        for row, file in rows:
            images[(file or row).path, row.split].append((row, file))
        labels = [
            dict.fromkeys(row.label for row, _ in each if not NO_VALUE.fullmatch(row.label)) for each in images.values()
        ]
        if self._spec.task:
            is_meant = getattr(part(self._spec.task, "settings"), "SEVERAL_LABELS", False)
        else:
            # A further column may name a rater, and numbers that hardly repeat are measurements.
            columns = listing.table.columns
            is_bare = sum(map(bool, listing.table.header)) <= 2 + (columns.split is not None) + (
                columns.group is not None
            )
            are_classes = 4 * len({row.label for row, _ in rows}) <= len(rows)
            is_meant = is_bare and are_classes and sum(len(each) > 1 for each in labels) > max(1, _MANY * len(images))
        if not is_meant:
            return rows
        self.notes.append(f"Took the rows of one image in {listing.location} for its several labels.")
        firsts = (each[0] for each in images.values())
        return [(row._replace(label="|".join(each)), file) for (row, file), each in zip(firsts, labels, strict=True)]
