"""Class folders, with or without split folders: on a disk, in an archive or under an S3 prefix."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from stoker.datasets.names import composed, counted, loosely, shown, some, split_named
from stoker.datasets.sources.entries import Entry, Place, Shelf
from stoker.datasets.sources.file_names import are_classes, class_in_name
from stoker.datasets.sources.sheets import Sheet
from stoker.datasets.sources.stores import Files
from stoker.datasets.sources.walk import File, has_bare_name, is_image, is_marked_dicom, may_be_image
from stoker.runtime.errors import StokerError

_EXPECTED = "Put each class's images in a folder of its own, such as cats/ and dogs/."
_OR_A_LIST = "If a table gives their labels, put it in or beside the folder, or import that file."
_BATCH = re.compile(r".*(batch|part|shard|chunk|images?|imgs?)[\W_]*\d+", re.IGNORECASE)
_UNLABELLED = re.compile(r"test(ing)?[\W_]*(\d*|images?|set|data)|unlabell?ed", re.IGNORECASE)


class Tree:
    noun = "image"

    def __init__(self, files: Files, root: str) -> None:
        self._files = files
        self._root = root
        self._other_kinds: Counter[str] = Counter()
        self._holds_dicom: dict[str, bool] = {}
        self.notes: list[str] = []
        self.columns: list[str] | None = None
        self.delimiter: str | None = None
        self.first_use: dict[str, tuple[str, int]] = {}
        self.names_file: Sheet | None = None

    def entries(self) -> Iterator[Entry]:
        for file in self._files.walk(self._root):
            if is_image(file.path) or self._is_bare_dicom(file):
                *folders, name = file.path.split("/")
                yield Entry(file, (*folders, class_in_name(name)) if self.named_classes else tuple(folders))
            elif "/" in file.path:
                self._other_kinds[posixpath.splitext(file.path)[1].lower() or "no suffix"] += 1

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        return self._files.fetch(locations)

    def plainly_has_classes(self) -> bool:
        """Whether two folders of images differ by more than their split or batch. It lists no further than that."""
        homes = set()
        for folders, _ in self._trainable():
            homes.add(tuple(name for name in folders if not split_named(name) and not _BATCH.fullmatch(name)))
            if len(homes) > 1:
                return True
        return False

    def classes(self) -> dict[str, str]:
        """Each image's class folder, by its path. Empty unless there are two such folders or more."""
        if self.named_classes:
            return {}
        other = Tree(self._files, self._root)
        other.named_classes = set()
        shelves = {entry.file.path: entry.shelf for entry in other.entries()}
        try:
            places = other.place(Counter(shelves.values()))
        except StokerError:
            return {}
        classes = {path: places[shelf].label for path, shelf in shelves.items() if shelf in places}
        return classes if len(set(classes.values())) > 1 else {}

    @cached_property
    def named_classes(self) -> set[str]:
        """Those that the files' names give, where no folders do."""
        if self.plainly_has_classes():
            return set()
        names = Counter(class_in_name(name) for _, name in self._trainable())
        return names.keys() - {""} if are_classes(names) else set()

    def _trainable(self) -> Iterator[tuple[tuple[str, ...], str]]:
        """The folders and the name of each image outside a test folder."""
        for file in self._files.walk(self._root):
            *folders, name = file.path.split("/")
            if may_be_image(name) and not any(map(_UNLABELLED.fullmatch, folders)):
                yield tuple(folders), name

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
        places = self._by_names(shelves) if self.named_classes else self._by_folders(shelves)
        left = [shelf for shelf in shelves if shelf not in places and any(map(_is_held_out, shelf))]
        if left:
            folder = shown("/".join(left[0][:-1] if self.named_classes else left[0]))
            self.notes.append(
                f"Left out {counted(sum(shelves[shelf] for shelf in left), self.noun)} with no labels, in '{folder}'. "
                f"`stoker predict` answers for such {self.noun}s."
            )
        return places

    def _by_names(self, shelves: Counter[Shelf]) -> dict[Shelf, Place]:
        self.notes.append(f"Took the classes {some(sorted(self.named_classes))} from the files' names.")
        named = [shelf for shelf in shelves if shelf[-1] in self.named_classes]
        splits = {shelf: next(filter(None, map(split_named, reversed(shelf[:-1]))), None) for shelf in named}
        is_split = len(set(splits.values())) > 1
        return {shelf: Place((split or "train") if is_split else None, shelf[-1]) for shelf, split in splits.items()}

    def _by_folders(self, shelves: Counter[Shelf]) -> dict[Shelf, Place]:
        depth = self._wrappers(shelves)
        inner = {shelf: shelf[depth:] for shelf in shelves if len(shelf) > depth}
        tops = {folders[0] for folders in inner.values()}
        # Beside one other folder, `test` is as likely the counterpart of `control`.
        if len(tops) > 2 and {split_named(name) for name in tops} <= {None, "test"}:
            labelled = {folders[0] for folders in inner.values() if tops.intersection(folders[1:]) - {folders[0]}}
            loose = set(filter(_UNLABELLED.fullmatch, tops - labelled))
            inner = {shelf: folders for shelf, folders in inner.items() if folders[0] not in loose}
        if self._has_split_folders(inner.values()):
            return _within_splits(inner)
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


def are_batches(names: Iterable[str]) -> bool:
    """Whether folders only share the images out, as `batch1` and `images_002` do."""
    return all(map(_BATCH.fullmatch, names))


def _is_held_out(folder: str) -> bool:
    return split_named(folder) in ("val", "test") or bool(_UNLABELLED.fullmatch(folder))


def _within_splits(inner: dict[Shelf, Shelf]) -> dict[Shelf, Place]:
    """`inner` has each shelf's folders from its split's on. Unpacking often doubles that one, as in test/test/."""
    by_folder: defaultdict[str, dict[Shelf, Shelf]] = defaultdict(dict)
    for shelf, (top, *folders) in inner.items():
        if folders and split_named(top):
            by_folder[top][shelf] = tuple(folders)
    places: dict[Shelf, Place] = {}
    known: set[str] = set()
    for top in sorted(by_folder, key=lambda name: split_named(name) != "train"):
        split, below = split_named(top), by_folder[top]
        names = {loosely(composed(folders[0])) for folders in below.values()}
        if len(names) == 1 and not names & known and all(len(folders) > 1 for folders in below.values()):
            below = {shelf: folders[1:] for shelf, folders in below.items()}
            names = {loosely(composed(folders[0])) for folders in below.values()}
        if split == "train":
            known |= names
        elif not names & known and (len(names) == 1 or are_batches(names)):
            continue
        places |= {shelf: Place(split, composed(folders[0])) for shelf, folders in below.items()}
    return places
