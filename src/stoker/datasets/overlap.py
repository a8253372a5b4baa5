"""Which inputs two dataset versions share. An input's row is its place among the stored splits, laid end to end."""

import hashlib
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.chats.dataset import ChatDataset
from stoker.datasets.chats.repeats import Digests, identities
from stoker.datasets.copies.marks import MANY
from stoker.datasets.copies.search import find_copies
from stoker.datasets.copies.thumbnails import LARGEST_SIDE, Picture
from stoker.datasets.dense import copies
from stoker.datasets.dense.packed import DenseDataset
from stoker.datasets.images.pixels import unpadded
from stoker.datasets.names import SPLITS
from stoker.datasets.packed import PackedDataset
from stoker.datasets.text.source import digest
from stoker.datasets.text.store import TextVersion
from stoker.datasets.version import DatasetVersion, query


def matches(old: DatasetVersion, new: DatasetVersion, scratch: Path) -> Iterator[NDArray[np.intp]]:
    """For each way of being the same input, a number for each of `old`'s rows and then `new`'s, which those share.

    Both are whole versions, not folds.
    """
    if old.folder == new.folder:
        yield np.tile(np.arange(sum(new.sizes.values())), 2)
    elif isinstance(old, TextVersion) and type(old) is type(new):
        assert isinstance(new, TextVersion)
        contents = (each for version in (old, new) for split in SPLITS for each in version.contents(split))
        is_chat = isinstance(old, ChatDataset)
        yield _numbered(identities(list(map(Digests.of, contents))) if is_chat else map(digest, contents))
    elif isinstance(old, PackedDataset | DenseDataset) and isinstance(new, PackedDataset | DenseDataset):
        yield from _same_pictures(old, new, scratch)
        if isinstance(old, PackedDataset) and isinstance(new, PackedDataset):
            # The same file counts even if it is blank, or was prepared so that it looks different.
            key = "path, digest" if old.preparation == new.preparation else "path, stamp"
            yield _numbered(row for each in (old, new) for split in SPLITS for row in _read(each, key, split))


def _same_pictures(
    old: PackedDataset | DenseDataset, new: PackedDataset | DenseDataset, scratch: Path
) -> Iterator[NDArray[np.intp]]:
    digests: list[Hashable] = []

    def digested() -> Iterator[Picture]:
        for picture in chain(_pictures(old), _pictures(new)):
            # Every patient's scan may begin with a black slice.
            digests.append(hashlib.blake2b(picture.tobytes(), digest_size=12).digest() if np.ptp(picture) else object())
            yield picture

    known = np.concatenate([np.arange(sum(old.sizes.values())), np.full(sum(new.sizes.values()), -1)])
    side = min(each.preparation.size if isinstance(each, PackedDataset) else LARGEST_SIDE for each in (old, new))
    near = find_copies(digested(), known, side, min(old.preparation.channels, new.preparation.channels), scratch)
    yield (same := _numbered(digests))
    # So many are look-alikes, as from a camera that never moves, which an import does not keep together either.
    distinct = np.bincount(np.unique([near, same], axis=1)[0], minlength=len(near))
    yield np.where(distinct[near] < 2 * MANY, near, len(near) + np.arange(len(near)))


def _pictures(version: PackedDataset | DenseDataset) -> Iterator[Picture]:
    for split in (name for name in SPLITS if version.sizes.get(name)):
        if isinstance(version, DenseDataset):
            yield from copies.pictures(version.split(split))
        else:
            images, has_sides = version.split(split).images, version.preparation.rules > 1
            sides = _read(version, "height, width" if has_sides else "NULL, NULL", split)
            yield from (unpadded(images[place], *each) for place, each in enumerate(sides))


def _read(version: PackedDataset, columns: str, split: str) -> list[Any]:
    return query(version.folder, f"SELECT {columns} FROM images WHERE split = ? ORDER BY position", split)


def _numbered(keys: Iterable[Hashable]) -> NDArray[np.intp]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)
