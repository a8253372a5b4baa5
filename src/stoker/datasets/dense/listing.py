"""Lists the files of a folder, an S3 prefix or an archive, or of the folder that a label file belongs to."""

import posixpath
import re
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

from stoker.datasets.dense import words
from stoker.datasets.dense.formats import SUFFIXES
from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.inventory import YAML, Inventory, is_label_file
from stoker.datasets.dense.recognition import format_of
from stoker.datasets.names import shown
from stoker.datasets.sources.archives import ARCHIVE_SUFFIXES, Archive
from stoker.datasets.sources.stores import Store, store_for
from stoker.datasets.sources.walk import is_image
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.spec.data import DataSpec

_MASK_HINT = re.compile(
    r"mask|label|anno|seg|truth|trimap|semantic|instance|manual|target|contour|lbl|(?<![a-z])(gt|anns?\b)|_l\.",
    re.IGNORECASE,
)
# So few files are each looked into, before all are listed.
_FEW_FILES = 32
_GLANCED_IN_FOLDER, _GLANCED_IMAGES = 4, 2000
# An archive that begins with this many images in class folders, and no sign of other labels, is not read to its end.
_CONVINCING = 2000


class _ClassFolders(Exception):
    pass


def may_have_labels(spec: DataSpec) -> bool:
    """Rules out most other sources, at the cost of listing a folder."""
    store = store_for(spec.path)
    if spec.label_column:
        return False
    if store.is_folder(spec.path):
        return _has_signs(store, spec)
    if not store.find(spec.path):
        return False
    file = LabelFile(spec.path, partial(store.open, spec.path), spec.encoding)
    if spec.path.lower().endswith(YAML):
        return bool(re.search(r"(?m)^\W*(names|nc)\W*:", file.head))
    return is_archive(spec) or bool((format := format_of(file)) and not format.PER_IMAGE)


def is_archive(spec: DataSpec) -> bool:
    return spec.path.lower().endswith(ARCHIVE_SUFFIXES) and not store_for(spec.path).is_folder(spec.path)


def take_inventory(spec: DataSpec, scratch: Path, *, glance: bool = False) -> Inventory:
    """A `glance` into an archive copies only a few of its images, and may find it to have no files at all."""
    store = store_for(spec.path)
    if store.is_folder(spec.path):
        return Inventory(store, store.walk(spec.path), spec.encoding)
    if not (file := store.find(spec.path)):
        raise NotFoundError(
            f"{spec.path} does not exist. Give a folder of images and their labels, or an archive of one."
        )
    if is_archive(spec):
        archive = Archive(
            store,
            file._replace(path=spec.path),
            scratch,
            keeps=_Glance() if glance else lambda name: is_image(name) or is_label_file(name),
            encoding=spec.encoding,
        )
        try:
            return Inventory(archive, archive.walk(spec.path), spec.encoding)
        except _ClassFolders:
            return Inventory(archive, (), None)
    if not is_label_file(spec.path):
        raise StokerError(
            f"{spec.path} is not a kind of file that holds labels. Give the folder with the images and their labels."
        )
    top = spec.root or posixpath.dirname(spec.path)
    # COCO keeps its files in annotations/, beside the images' folders.
    if not spec.root and not any(is_image(each.path) for each in store.walk(top)):
        top = posixpath.dirname(top)
    path = spec.path.removeprefix(f"{top.rstrip('/')}/")
    inventory = Inventory(store, store.walk(top), spec.encoding, shown(path))
    if not inventory.count("path = ?", shown(path)):
        inventory.add(file._replace(path=path))
    return inventory


def _has_signs(store: Store, spec: DataSpec) -> bool:
    """Names alone are looked at, so a folder of a million images is ruled out in seconds."""
    last, has_images, has_masks = "", False, False

    def skips(name: str) -> bool:
        nonlocal last, has_images, has_masks
        stem, is_an_image = name.rpartition(".")[0], is_image(name)
        # A photo and a PNG of the same name are listed one after the other.
        has_masks |= bool(_MASK_HINT.search(name) and not is_label_file(name)) or (is_an_image and stem == last)
        if is_an_image:
            last, has_images = stem, True
        return is_an_image or (has_masks and has_images)

    files = (file for file in store.walk(spec.path, skips=skips) if file.path.lower().endswith(SUFFIXES))
    others = list(islice(files, _FEW_FILES))
    if len(others) == _FEW_FILES or (has_masks and has_images):
        return True
    others = [file for file in others if has_images or file.path.lower().endswith(".json")]
    return any(format_of(LabelFile(file.path, partial(store.open, file.location), spec.encoding)) for file in others)


class _Glance:
    """Which members of an archive to copy."""

    def __init__(self) -> None:
        self._folders: Counter[str] = Counter()
        self._images = self._signs = self._kept = 0

    def __call__(self, name: str) -> bool:
        if not is_image(name):
            self._signs += name.lower().endswith(SUFFIXES) * (1 if name.lower().endswith(".txt") else _FEW_FILES)
            return is_label_file(name)
        folder = posixpath.dirname(name)
        self._folders[folder] += 1
        self._images += 1
        if self._folders[folder] == 1 and (words.role(folder.partition("/")[2]) or not words.class_of(folder)):
            self._signs += _FEW_FILES
        if self._images > _CONVINCING and len(self._folders) > 1 and self._signs < _FEW_FILES:
            raise _ClassFolders
        keeps = self._folders[folder] <= _GLANCED_IN_FOLDER and self._kept < _GLANCED_IMAGES
        self._kept += keeps
        return keeps
