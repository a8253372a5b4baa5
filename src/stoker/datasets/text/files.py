"""Which files a source of texts consists of."""

import posixpath
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import BinaryIO

from stoker.datasets.names import some, split_named
from stoker.datasets.sources.archives import ARCHIVE_SUFFIXES, Archive
from stoker.datasets.sources.sheets import TABLE_SUFFIXES, Sheet
from stoker.datasets.sources.stores import store_for
from stoker.datasets.sources.walk import File, is_image, may_be_image
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

SUFFIXES = (*TABLE_SUFFIXES, ".json")
# A few images may illustrate a folder of texts. With more it is one of images, and is not listed further.
_MOST_IMAGES = 10
# Beside data, these describe it.
_ABOUT = ("readme", "license", "licence", "citation", "dataset_info", "dataset_infos", "dataset_dict", "state")


@dataclass
class Contents:
    """Of a folder or an archive."""

    tables: list[File] = field(default_factory=list)
    # The .txt files in folders, each of which may be one text.
    documents: list[File] = field(default_factory=list)
    images: int = 0

    @classmethod
    def of(cls, files: Iterable[File]) -> "Contents":
        """Empty for one of images."""
        found = cls()
        for file in files:
            name = posixpath.basename(file.path).lower()
            if is_image(name):
                found.images += 1
                if found.images > _MOST_IMAGES:
                    return cls()
            elif is_document(name) and "/" in file.path and _stem(name) not in _ABOUT[:3]:
                found.documents.append(file)
            elif name.endswith(SUFFIXES) and _stem(name) not in _ABOUT:
                found.tables.append(file)
        return found

    def by_split(self) -> list[tuple[File, str | None]]:
        """The tables that are named after splits, or else the only one."""
        tables = [each for each in self.tables if not is_document(each.path)] or self.tables
        named = [(each, split) for each in tables if (split := _split_of(each.path))]
        if not any(split == "train" for _, split in named):
            return [(tables[0], None)] if len(tables) == 1 else []
        # `train.csv` is meant, and not `train_sample.csv` or a copy in another format beside it.
        first = min((each for each, split in named if split == "train"), key=_plainness)
        suffix, folder = posixpath.splitext(first.path)[1], posixpath.dirname(first.path)
        alike = [(each, split) for each, split in named if each.path.endswith(suffix)]
        beside = [(each, split) for each, split in alike if posixpath.dirname(each.path) == folder]
        chosen: list[tuple[File, str | None]] = []
        for wanted in ("train", "val", "test"):
            files = [each for each, split in (alike if split_named(folder) else beside) if split == wanted]
            plain = [each for each in files if _stem(each.path).isalpha()]
            chosen += [(each, wanted) for each in plain or files]
        # A training table alone brings no splits.
        return chosen if chosen[-1][1] != "train" else [(each, None) for each, _ in chosen]


def is_document(name: str) -> bool:
    return name.lower().endswith(".txt")


class _HoldsImages(Exception):
    """Ends the unpacking of an archive."""


class TextFiles:
    """Those of a table, a folder or an archive. A member of an archive has a location under the archive's own."""

    def __init__(self, spec: DataSpec) -> None:
        self.spec, self._store = spec, store_for(spec.path)
        self._is_folder = self._store.is_folder(spec.path)
        self._archive: Archive | None = None
        self.is_archive = not self._is_folder and spec.path.lower().endswith(ARCHIVE_SUFFIXES)
        if self.is_archive and (file := self._store.find(spec.path)):
            scratch, images = Path(tempfile.mkdtemp()), count(1)
            weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)

            def keeps(name: str) -> bool:
                if may_be_image(name) and next(images) > _MOST_IMAGES:
                    raise _HoldsImages
                return name.lower().endswith(SUFFIXES)

            self._archive = Archive(self._store, file._replace(path=spec.path), scratch, keeps, spec.encoding)

    @property
    def is_one_file(self) -> bool:
        return not (self._is_folder or self.is_archive)

    @cached_property
    def contents(self) -> Contents:
        """Empty for one file, and where there are images."""
        if not self._archive:
            return Contents.of(self._store.walk(self.spec.path) if self._is_folder else ())
        try:
            members = list(self._archive.walk(self.spec.path))
        except _HoldsImages:
            return Contents()
        # Most archives wrap all in one folder.
        top = posixpath.commonpath([posixpath.dirname(each.path) for each in members] or [""])
        found = Contents.of(
            each._replace(path=each.path.removeprefix(f"{top}/"), location=f"{self.spec.path}/{each.path}")
            for each in members
        )
        return Contents() if found.images else found

    def tables(self) -> list[tuple[str, str | None]]:
        """Where they are, each with the split that it gives. Empty if there are none, or it is unclear which."""
        spec = self.spec
        others = [(path, split) for path, split in ((spec.val_list, "val"), (spec.test_list, "test")) if path]
        if self.is_one_file:
            is_table = spec.path.lower().endswith(SUFFIXES) and self._store.find(spec.path)
            return [(spec.path, "train" if others else None), *others] if is_table else []
        found = [(file.location, split) for file, split in self.contents.by_split()]
        if found and others:
            raise StokerError(f"{others[0][1]}_list goes with one table, not a folder. Give {some([found[0][0]])}.")
        return found

    def find(self, location: str) -> File | None:
        return self._archive.find(location) if self._archive else store_for(location).find(location)

    def sheet(self, location: str, headings: Collection[str] = ()) -> Sheet:
        opener = None
        if self._archive and (member := self._archive.find(location)):
            # Through this object, which keeps the unpacked copy for as long as it lives.
            opener = partial(self._open, self._archive, member)
        return Sheet(location, self.spec.encoding, headings=headings, opener=opener)

    def _open(self, archive: Archive, member: File) -> BinaryIO:
        return archive.open(member.location)


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _split_of(path: str) -> str | None:
    return split_named(_stem(path)) or split_named(posixpath.basename(posixpath.dirname(path)))


def _plainness(file: File) -> tuple[int, int]:
    return file.path.count("/"), len(_stem(file.path))
