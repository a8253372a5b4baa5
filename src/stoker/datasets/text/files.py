"""Which files a source of texts consists of."""

import posixpath
from dataclasses import dataclass, field

from stoker.datasets.names import some, split_named
from stoker.datasets.sources.sheets import TABLE_SUFFIXES
from stoker.datasets.sources.stores import Files, store_for
from stoker.datasets.sources.walk import File, is_image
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
    def of(cls, files: Files, folder: str) -> "Contents":
        """Empty for one of images."""
        found = cls()
        for file in files.walk(folder):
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


def split_files(spec: DataSpec) -> list[tuple[str, str | None]]:
    """Where a source's tables are, each with the split that it gives. Empty if it is no table and no folder of such."""
    store = store_for(spec.path)
    others = [(path, split) for path, split in ((spec.val_list, "val"), (spec.test_list, "test")) if path]
    if not store.is_folder(spec.path):
        is_table = spec.path.lower().endswith(SUFFIXES) and store.find(spec.path)
        return [(spec.path, "train" if others else None), *others] if is_table else []
    found = [(file.location, split) for file, split in Contents.of(store, spec.path).by_split()]
    if found and others:
        raise StokerError(f"{others[0][1]}_list goes with one table, not a folder. Give {some([found[0][0]])}.")
    return found


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _split_of(path: str) -> str | None:
    return split_named(_stem(path)) or split_named(posixpath.basename(posixpath.dirname(path)))


def _plainness(file: File) -> tuple[int, int]:
    return file.path.count("/"), len(_stem(file.path))
