"""Class folders, with or without split folders: on a disk, in an archive or under an S3 prefix."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from stoker.datasets.names import composed, counted, shown, some, split_named
from stoker.datasets.sources.entries import Entry, Place, Shelf
from stoker.datasets.sources.stores import Files
from stoker.datasets.sources.walk import File, has_bare_name, is_image, is_marked_dicom
from stoker.runtime.errors import StokerError

_EXPECTED = "Put each class's images in a folder of its own, such as cats/ and dogs/."
_OR_A_LIST = "If a list or CSV file gives their classes, import that file."


class Tree:
    def __init__(self, files: Files, root: str) -> None:
        self._files = files
        self._root = root
        self._other_kinds: Counter[str] = Counter()
        self._holds_dicom: dict[str, bool] = {}
        self.notes: list[str] = []
        self.columns: list[str] | None = None
        self.delimiter: str | None = None
        self.first_use: dict[str, tuple[str, int]] = {}
        self.names_file: str | None = None

    def entries(self) -> Iterator[Entry]:
        for file in self._files.walk(self._root):
            if is_image(file.path) or self._is_bare_dicom(file):
                yield Entry(file, tuple(file.path.split("/")[:-1]))
            elif "/" in file.path:
                self._other_kinds[posixpath.splitext(file.path)[1].lower() or "no suffix"] += 1

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        return self._files.fetch(locations)

    def place(self, shelves: Counter[Shelf]) -> dict[Shelf, Place]:
        if self._other_kinds:
            kinds = some(kind for kind, _ in self._other_kinds.most_common())
            self.notes.append(f"Ignored {counted(self._other_kinds.total(), 'file')} of other kinds: {kinds}.")
        if not shelves:
            raise StokerError(" ".join([f"{self._root} holds no images.", *self.notes, _EXPECTED]))
        if set(shelves) == {()}:
            raise StokerError(
                f"{self._root} holds {counted(shelves.total(), 'image')} but no class folders. {_EXPECTED} {_OR_A_LIST}"
            )
        depth = self._wrappers(shelves)
        inner = {shelf: shelf[depth:] for shelf in shelves if len(shelf) > depth}
        if self._has_split_folders(inner.values()):
            return {
                shelf: Place(split, composed(folders[1]))
                for shelf, folders in inner.items()
                if len(folders) > 1 and (split := split_named(folders[0]))
            }
        splits_inside = {split_named(folders[1]) if len(folders) > 1 else None for folders in inner.values()}
        if None not in splits_inside and "train" in splits_inside:
            return {shelf: Place(split_named(folders[1]), composed(folders[0])) for shelf, folders in inner.items()}
        return {shelf: Place(None, composed(folders[0])) for shelf, folders in inner.items()}

    def _is_bare_dicom(self, file: File) -> bool:
        """Only a folder's first file without a suffix is opened, since in S3 that is a download."""
        if not has_bare_name(file.path):
            return False
        if (folder := posixpath.dirname(file.path)) not in self._holds_dicom:
            self._holds_dicom[folder] = is_marked_dicom(self._files.fetch([file.location])[0])
        return self._holds_dicom[folder]

    def _wrappers(self, shelves: Counter[Shelf]) -> int:
        """How many folders only wrap the dataset, as an archive's top folder does."""
        depth = 0
        while True:
            below = [shelf for shelf in shelves if len(shelf) > depth]
            names = {shelf[depth] for shelf in below}
            direct = sum(shelves[shelf] for shelf in below if len(shelf) == depth + 1)
            # A lone folder that holds most images itself is a single class, not a wrapper.
            if len(names) > 1 or 2 * direct >= sum(shelves[shelf] for shelf in below):
                break
            inside = {split_named(shelf[depth + 1]) for shelf in below if len(shelf) > depth + 1}
            if split_named(names.pop()) == "train" and None in inside:
                break
            depth += 1
        if depth:
            self.notes.append(f"All classes were found inside '{shown('/'.join(below[0][:depth]))}'.")
        return depth

    def _has_split_folders(self, shelves: Iterable[Shelf]) -> bool:
        """`train` may also be a class, as among vehicles. Where that cannot be told, the user is asked."""
        children: defaultdict[str, set[str]] = defaultdict(set)
        holding_images = set()
        for folders in shelves:
            children[folders[0]].update(folders[1:2])
            if len(folders) == 1:
                holding_images.add(folders[0])
        splits = {name: split for name in children if (split := split_named(name))}
        others = [name for name in children if name not in splits]
        classes = {child for name in splits for child in children[name]}
        alike = any(children[name] & classes for name in others)
        if others and not alike and (not classes or (len(splits) == 1 and holding_images >= set(splits))):
            return False
        if others and (alike or len(splits) == 1):
            raise StokerError(
                f"{self._root} has {some(others)} beside {some(splits)}, so it is unclear whether these are splits "
                "or classes. Name splits train, val and test and move other folders away, or rename the class."
            )
        if "train" not in splits.values():
            raise StokerError(f"{self._root} has {some(splits)} but no train folder. Add one, or import one of these.")
        if not any(children[name] for name, split in splits.items() if split == "train"):
            raise StokerError(
                f"{self._root} has the split folders {some(splits)} but no class folders in them. Sort the images "
                f"into folders such as train/cats/ and train/dogs/. {_OR_A_LIST}"
            )
        return True
