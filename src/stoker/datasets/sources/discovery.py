"""Finds the tables that label the images of a folder or an archive, in it or beside it."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from stoker.datasets.names import composed, some, split_named
from stoker.datasets.sources.cells import tidy
from stoker.datasets.sources.listing import Listing
from stoker.datasets.sources.lists import TABLE_FOLDERS, Lists
from stoker.datasets.sources.lookup import Lookup
from stoker.datasets.sources.sheets import TABLE_SUFFIXES, Sheet, plain
from stoker.datasets.sources.stores import Files, store_for
from stoker.datasets.sources.tables import NoLabelTable, Table, label_sheet
from stoker.datasets.sources.trees import Tree, are_batches
from stoker.datasets.sources.walk import is_image
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

# A folder with more has one for each image, such as its caption.
_MOST_IN_A_FOLDER = 30
_SAYS_LABELS = re.compile(r"metadata|label|classes|annotation|ground.?truth", re.IGNORECASE)
_SAYS_OTHER = re.compile(r"^(readme|licen[cs]e|changelog|requirements|~\$)|submission|prediction", re.IGNORECASE)
# The columns of a model's answers.
_ANSWERS = {"probability", "confidence", "prediction", "predicted"}
# Folders that agree with a table this often are classes too.
_MOSTLY = 0.8


def is_table(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES) or posixpath.basename(name).lower() == "labels.json"


def read_folder(spec: DataSpec, files: Files, columns: Sequence[str] = ()) -> Tree | Lists:
    """The source as its tables label it, or else as its folders and file names do.

    `columns` hold the labels, if the spec names none and a table has them all.
    """
    tree, search = Tree(files, spec.path), _Search(spec, files, columns)
    if spec.labels and (listings := search.read([label_sheet(spec.labels, spec)])):
        return search.source(listings)
    listings = search.read(_sheets(spec, files, spec.path))
    # Most class folders hold no table, and then their names are never all in memory.
    if not listings and not search.problems and tree.plainly_has_classes():
        return tree
    classes = tree.classes()
    if not classes or are_batches(set(classes.values())):
        listings = listings or list(filter(_is_meant, search.read(_sheets_beside(spec))))
        search.raise_problem(named_only=bool(listings or classes or tree.named_classes))
    elif spec.label_column or spec.root:
        search.raise_problem(named_only=bool(listings))
    else:
        search.raise_problem(named_only=True, broken_only=True)
        overruling = _overrule(listings, classes)
        tree.notes += [
            f"Took the classes from the folders. To take them from {each.location}, import that file."
            for each in listings[:1]
            if overruling is None
        ]
        listings = listings if overruling else []
    if listings:
        return search.source(_one_each(listings, spec))
    tree.notes += [f"A table was not used: {error}" for _, error in search.problems[:1]]
    return tree


class _Search:
    def __init__(self, spec: DataSpec, files: Files, columns: Sequence[str]) -> None:
        self._spec, self._columns, self._lookup = spec, columns, Lookup(files, spec.path)
        # Tables that cannot be read, and why.
        self.problems: list[tuple[Sheet, StokerError]] = []
        # Those of them that plainly hold labels.
        self._broken: list[Sheet] = []

    def read(self, sheets: Iterable[Sheet]) -> list[Listing]:
        """Those that label some of the source's images."""
        listings = []
        for sheet in sheets:
            listing = None
            try:
                split = self._split_of(sheet.location)
                listing = Listing(sheet, self._spec, self._lookup, self._columns, split, is_found=True)
                if not _is_answers(listing.table) and any(file for _, file in listing.rows) and not _is_key(listing):
                    listing.require_found()
                    listings.append(listing)
            except NoLabelTable:
                continue
            except StokerError as error:
                if sheet.location == self._spec.labels:
                    raise
                if listing or sheet.location.startswith(f"{self._spec.path}/") or _says_labels(sheet):
                    self.problems.append((sheet, error))
                self._broken += [sheet] if listing and listing.table.columns.is_plain else []
        return listings

    def raise_problem(self, *, named_only: bool, broken_only: bool = False) -> None:
        """A table that was meant must not be passed over for a slip in it."""
        for sheet, error in self.problems:
            if (not named_only or _is_named_for_labels(sheet.location)) and (not broken_only or sheet in self._broken):
                raise error

    def source(self, listings: list[Listing]) -> Lists:
        pairs = [pair for listing in listings for pair in listing.rows]
        folders = {file.path: _split_in(file.path.split("/")[-2::-1]) for _, file in pairs if file}
        if not any(row.split for row, _ in pairs) and "train" in folders.values() and all(folders.values()):
            for listing in listings:
                listing.rows = [(row._replace(split=file and folders[file.path]), file) for row, file in listing.rows]
        unlisted = [file for file in self._lookup.images if file.path not in folders]
        lists = Lists(self._spec, self._lookup.files, listings, unlisted)
        names = (listing.location.removeprefix(f"{self._spec.path}/") for listing in listings)
        lists.notes.insert(0, f"The labels are from {some(names)}.")
        return lists

    def _split_of(self, location: str) -> str | None:
        inner = location.removeprefix(f"{self._spec.path}/")
        return _split_in([posixpath.basename(location)] if inner == location else inner.split("/"))


def _sheets(spec: DataSpec, files: Files, folder: str, *, deep: bool = True) -> Iterator[Sheet]:
    """The shallowest first."""
    found = [file for file in files.walk(folder, skips=is_image, deep=deep) if is_table(file.path)]
    crowds = Counter(posixpath.dirname(file.path) for file in found)
    for file in sorted(found, key=lambda file: file.path.count("/")):
        above, name = posixpath.split(file.path)
        is_one_of_many = crowds[above] > _MOST_IN_A_FOLDER and not _is_named_for_labels(name)
        if not _SAYS_OTHER.search(name) and not is_one_of_many:
            yield label_sheet(f"{folder}/{file.path}", spec, partial(files.open, file.location))


def _sheets_beside(spec: DataSpec) -> Iterator[Sheet]:
    """Those in the folder above, or in a folder for tables beside the source, unless they are another split's."""
    above, name = posixpath.split(spec.path.rstrip("/"))
    store, split = store_for(spec.path), split_named(name)
    for folder in (above, *(f"{above}/{each}" for each in TABLE_FOLDERS)):
        # The user may be allowed no further than the source.
        with suppress(StokerError):
            for sheet in _sheets(spec, store, folder, deep=False) if store.is_folder(folder) else ():
                if not split or _split_in([posixpath.basename(sheet.location)]) in (None, split):
                    yield sheet


def _is_meant(listing: Listing) -> bool:
    """Any table with row numbers seems to name the files 1.jpg and 2.jpg."""
    table = listing.table
    return table.has_suffixes or table.columns.is_plain or _is_named_for_labels(table.location)


def _overrule(listings: list[Listing], classes: dict[str, str]) -> bool | None:
    """Whether tables say better than class folders what the labels are. None if they say something else."""
    likeliest_last = sorted(listings, key=_rank)[::-1]
    labels = {
        file.path: row.label for each in likeliest_last for row, file in each.rows if file and file.path in classes
    }
    if 2 * len(labels) < len(classes) or not all(each.table.columns.is_plain for each in listings):
        return None
    pairs = Counter((classes[path], label) for path, label in labels.items())
    if len(pairs) == len({name for name, _ in pairs}) == len({label for _, label in pairs}):
        columns = [each.table.columns for each in listings]
        says_more = all(each.group is not None or each.split is not None for each in columns)
        if says_more and len(labels) == len(classes):
            # Class numbers give way to the folders' names.
            names = {label: tidy(composed(name)) for name, label in pairs}
            if all(len(each.labels) == 1 for each in columns):
                for each in listings:
                    each.rows = [(row._replace(label=names.get(row.label, row.label)), file) for row, file in each.rows]
            return True
        return False
    usual = {name: count for (name, _), count in reversed(pairs.most_common())}
    is_named = any(_is_named_for_labels(each.location) for each in listings)
    return is_named or sum(usual.values()) < _MOSTLY * len(labels) or None


def _one_each(listings: list[Listing], spec: DataSpec) -> list[Listing]:
    """Tables of different images go together. Of those that share images, one is chosen or the user is asked."""
    if len(listings) == 1:
        return listings
    if {"train"} < {each.split for each in listings} - {None}:
        # One table for each split says more than one of all the images.
        listings = [each for each in listings if each.split]
    chosen: list[Listing] = []
    claims: defaultdict[str | None, dict[str, tuple[str, Listing]]] = defaultdict(dict)
    is_split = all(each.split for each in listings)
    longest = max(len(each.rows) for each in listings)

    def rank(listing: Listing) -> tuple[bool, ...]:
        """A sample of a table does not stand in for it."""
        return 2 * len(listing.rows) < longest, *_rank(listing)[0]

    for listing in sorted(listings, key=lambda each: (rank(each), -len(each.rows))):
        claimed = claims[listing.split if is_split else None]
        own = {file.path: row.label for row, file in listing.rows if file}
        shared = [path for path in own if path in claimed]
        if not shared:
            chosen.append(listing)
            claimed.update({path: (label, listing) for path, label in own.items()})
            continue
        rival = claimed[shared[0]][1]
        if rank(rival) == rank(listing) and any(claimed[path][0] != own[path] for path in shared):
            names = some(each.location.removeprefix(f"{spec.path}/") for each in (rival, listing))
            raise StokerError(
                f"In {spec.path}, {names} give the same images different labels. "
                "Import the table that is meant, or name it with labels=FILE."
            )
    return chosen


def _rank(listing: Listing) -> tuple[tuple[bool, bool], int]:
    """The likeliest table sorts first."""
    return (not listing.table.columns.is_plain, not _is_named_for_labels(listing.location)), -len(listing.rows)


def _is_named_for_labels(location: str) -> bool:
    name = posixpath.basename(location)
    return bool(_SAYS_LABELS.search(name) or split_named(name))


def _says_labels(sheet: Sheet) -> bool:
    """Whether a table that lies beside the source, and cannot be read, is likely to have been meant."""
    with suppress(StokerError):
        return any(is_image(cell) for _, cells in islice(sheet.records(), 5) for cell in cells) or _is_named_for_labels(
            sheet.location
        )
    return _is_named_for_labels(sheet.location)


def _is_key(listing: Listing) -> bool:
    """A table of the classes' numbers and names seems to label the files 0.jpg and 1.jpg."""
    rows = [row for row, _ in listing.rows]
    is_numbered = all(row.path.isdecimal() and row.label[:1].isalpha() for row in rows)
    return (
        is_numbered and len({row.label for row in rows}) == len(rows) and "|" not in "".join(row.label for row in rows)
    )


def _is_answers(table: Table) -> bool:
    return not _ANSWERS.isdisjoint(map(plain, table.header)) and not _is_named_for_labels(table.location)


def _split_in(names: Sequence[str]) -> str | None:
    """The last that is named. `trainLabels.csv` names one too."""
    words = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name) for name in reversed(names))
    return next(filter(None, map(split_named, words)), None)
