"""Finds the images that a table names loosely: with no suffix, in another case, or from another folder."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from stoker.datasets.names import some, split_named
from stoker.datasets.sources.sheets import bad_line
from stoker.datasets.sources.stores import Files
from stoker.datasets.sources.tables import Row
from stoker.datasets.sources.walk import File, is_image, may_be_image
from stoker.runtime.errors import StokerError

# A folder that has this share of a table's names is where the table's paths start.
_NEARLY_ALL = 0.9
_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")
_DERIVED = re.compile(r"mask|thumb|seg|overlay|preview|ground.?truth|annot|(?<![a-z])gt(?![a-z])")

# The folders of an image, less those that its name gives.
Base = tuple[str, ...]


class Lookup:
    """The images under the folder `top`, which is listed only when that is needed."""

    def __init__(self, files: Files, top: str) -> None:
        self.files, self.top = files, top

    @cached_property
    def images(self) -> list[File]:
        # Whatever is amiss with the folder, a table may still name its files exactly.
        with suppress(StokerError):
            return [file for file in self.files.walk(self.top) if may_be_image(file.path)]
        return []

    def knows(self, name: str) -> bool:
        return _key(_parts(name)[-1]) in self._by_key

    def match(self, location: str, rows: Sequence[Row], exact: Sequence[File | None]) -> list[File | None]:
        """Each row's file. `exact` has those that were found by their very names, and `location` is the table.

        Raises:
            StokerError: If a name fits several files, and nothing tells which is meant.
        """
        is_foreign = not any(exact)
        options = [self._options(row.path, is_foreign) for row in rows]
        taken = {self._places[file.path] for file in exact if file and file.path in self._places}
        bases = {
            split: self._bases(
                location, split, [each for row, each in zip(rows, options, strict=True) if row.split == split], taken
            )
            for split in {row.split for row in rows}
        }
        found = [
            file or self._choose(location, row, {base: each[base] for base in each if base in bases[row.split]})
            for row, each, file in zip(rows, options, exact, strict=True)
        ]
        # Where `cats/1.jpg` is gone, `dogs/1.jpg` does not stand in for it.
        folders = defaultdict(set)
        for row, file in zip(rows, found, strict=True):
            if file:
                folders[file.path].add(_parts(row.path)[:-1])
        return [
            sure or (file if file and len(folders[file.path]) == 1 else None)
            for sure, file in zip(exact, found, strict=True)
        ]

    @cached_property
    def _places(self) -> dict[str, Base]:
        """Each image's folders."""
        folders = {posixpath.dirname(file.path) for file in self.images}
        shared = {folder: _parts(f"{self.top}/{folder}") for folder in folders}
        return {file.path: shared[posixpath.dirname(file.path)] for file in self.images}

    @cached_property
    def _by_key(self) -> dict[str, list[File]]:
        by_key = defaultdict(list)
        for file in self.images:
            by_key[_key(_folded(posixpath.basename(file.path)))].append(file)
        return dict(by_key)

    @cached_property
    def _folder_names(self) -> set[str]:
        return {name for place in set(self._places.values()) for name in place[len(_parts(self.top)) :]}

    @cached_property
    def _suffixes(self) -> set[str]:
        return {_suffix(file.path) for file in self.images}

    def _options(self, name: str, is_foreign: bool) -> dict[Base, list[File]]:
        """The files that share most of the name's last folders. A path from another machine may begin with others."""
        *folders, last = _parts(name)
        options: dict[int, dict[Base, list[File]]] = {}
        for file in self._by_key.get(_key(last), ()):
            # Another suffix will do only if all the files were converted.
            if is_image(last) and _suffix(file.path) != _suffix(last) and _suffix(last) in self._suffixes:
                continue
            place, shared = self._places[file.path], 0
            while shared < min(len(place), len(folders)) and place[-1 - shared] == folders[-1 - shared]:
                shared += 1
            if shared == len(folders) or (is_foreign and folders[-1 - shared] not in self._folder_names):
                options.setdefault(shared, {}).setdefault(place[: len(place) - shared], []).append(file)
        return options[max(options)] if options else {}

    def _bases(
        self, location: str, split: str | None, options: list[dict[Base, list[File]]], taken: set[Base]
    ) -> set[Base]:
        """Where one folder has nearly all of a split's names, others that repeat its names hold other images."""
        votes = Counter(base for each in options for base in each)
        beside, depth = _parts(posixpath.dirname(location)), len(_parts(self.top))

        def merit(base: Base) -> tuple[bool, ...]:
            is_derived = any(map(_DERIVED.search, base[depth:]))
            is_split = (split or "train") in map(split_named, base[depth:])
            return base in taken, base[: len(beside)] == beside, not is_derived, is_split

        full = [base for base, count in votes.items() if count >= _NEARLY_ALL * len(options)]
        best = [base for base in full if merit(base) == max(map(merit, full))]
        rivals = {base for each in options if not each.keys().isdisjoint(best) for base in each}
        return votes.keys() - (rivals - set(best))

    def _choose(self, location: str, row: Row, options: dict[Base, list[File]]) -> File | None:
        name = posixpath.basename(row.path.replace("\\", "/"))

        def merit(file: File) -> tuple[bool, ...]:
            *folders, last = file.path.split("/")
            return (
                _folded(row.label) in map(_folded, folders),
                not any(_DERIVED.search(folder.casefold()) for folder in folders),
                bool(row.split) and row.split in map(split_named, folders),
                name in (last, _stem(last)),
                _folded(name) in (_folded(last), _folded(_stem(last))),
            )

        files = [file for each in options.values() for file in each]
        if len(files) > 1:
            most = max(map(merit, files))
            files = [file for file in files if merit(file) == most]
        if len(files) > 1:
            raise bad_line(
                location,
                row.line,
                f"'{row.path}' may be any of {some(file.path for file in files)} in {self.top}. Write the paths in "
                "full, or give the folder at which they start as root=FOLDER.",
            )
        return next(iter(files), None)


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def _parts(path: str) -> Base:
    return tuple(part for part in _folded(path).replace("\\", "/").split("/") if part not in ("", ".", "..")) or ("",)


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_image(name) else name


def _suffix(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _key(name: str) -> str:
    """A spreadsheet turns 0007 into 7, or into 7.0."""
    stem = _stem(name)
    number = _NUMBER.fullmatch(stem)
    return number[1] if number else stem
