"""Reads a version of a dataset of images with one label each."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.folds import Rows
from stoker.datasets.images.pixels import Preparation
from stoker.datasets.names import SPLITS
from stoker.datasets.units import read_units
from stoker.datasets.version import MANIFEST, DatasetVersion, query, require_split
from stoker.runtime.errors import StokerError


def images_file(folder: Path, split: str) -> Path:
    return folder / f"{split}-images.npy"


def labels_file(folder: Path, split: str) -> Path:
    return folder / f"{split}-labels.npy"


class Split:
    """The images and labels of one split, from `PackedDataset.split`. `len` gives their number.

    Attributes:
        name: train, val or test.
        images: `uint8`, shaped `[images, size, size, channels]`. It is mapped from the disk, and read-only.
        labels: For each image, its place in `classes`; or a 0 or 1 for each of them; or for regression its numbers.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self._folder = folder
        # A version that is removed and imported again has the same folder, and may have other splits.
        self.identity: object = str(images_file(folder, name).absolute()), (folder / MANIFEST).stat().st_mtime_ns
        try:
            self.images: NDArray[np.uint8] = np.load(images_file(folder, name), mmap_mode="r")
            self.labels: NDArray[Any] = np.load(labels_file(folder, name))
        except (FileNotFoundError, EOFError, ValueError) as error:
            raise StokerError(f"The dataset in {folder} is damaged ({error}). Remove it and import it again.") from None

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def paths(self) -> list[str]:
        """Each image's path in the source."""
        rows = query(self._folder, "SELECT path FROM images WHERE split = ? ORDER BY position", self.name)
        return [path for (path,) in rows]

    def paths_at(self, positions: list[int]) -> dict[int, str]:
        """The paths of a few images, without reading all.

        :meta private:
        """
        sql = "SELECT position, path FROM images WHERE split = ? AND position IN (SELECT value FROM json_each(?))"
        return dict(query(self._folder, sql, self.name, str(positions)))


class _Gathered:
    """Some rows of arrays that are laid end to end. It is indexed like an array, and reads only what is asked for."""

    def __init__(self, arrays: list[NDArray[np.uint8]], rows: Rows) -> None:
        self._arrays, self._rows = arrays, rows
        self._starts = np.cumsum([0, *map(len, arrays)])
        self.shape = (len(rows), *arrays[0].shape[1:])
        self.nbytes = int(np.prod(self.shape))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> NDArray[np.uint8]:
        rows = np.asarray(self._rows[index])
        gathered = np.empty((*rows.shape, *self.shape[1:]), np.uint8)
        for array, start in zip(self._arrays, self._starts, strict=False):
            these = (start <= rows) & (rows < start + len(array))
            gathered[these] = array[rows[these] - start]
        return gathered


class PickedSplit(Split):
    """It consists of `rows` of the `stored` splits, laid end to end."""

    def __init__(self, name: str, stored: list[Split], rows: Rows) -> None:
        self.name, self.stored, self.rows = name, stored, rows
        self.identity = stored[0].identity, hashlib.sha256(rows.tobytes()).hexdigest()
        self.images = cast(NDArray[np.uint8], _Gathered([each.images for each in stored], rows))
        self.labels = np.concatenate([each.labels for each in stored])[rows]

    @cached_property
    def paths(self) -> list[str]:
        everything = [path for each in self.stored for path in each.paths]
        return [everything[row] for row in self.rows.tolist()]

    def paths_at(self, positions: list[int]) -> dict[int, str]:
        return {position: self.paths[position] for position in positions}


class FoldSplit(PickedSplit):
    """That of a fold, whose work on the stored splits serves the other folds too."""


class PackedDataset(DatasetVersion):
    """Reads an imported dataset version. It needs no server, and no torch.

    Args:
        folder: The version's folder, `STOKER_HOME/datasets/ID`. `stoker data show --json` gives the `id`.

    Attributes:
        classes: The names of the classes. Empty for a task that has none.
        counts: For each split, the number of images of each class.
        mean: Each channel's mean.
        std: Each channel's standard deviation.
        notes: What the import had to say, as sentences.

    Raises:
        NotFoundError: If the folder holds no dataset.
        StokerError: If a newer Stoker made it.

    Example:
        >>> train = PackedDataset(folder).split("train")
        >>> images, labels = train.images[[3, 14, 15]], train.labels[[3, 14, 15]]
    """

    def __init__(self, folder: Path | str) -> None:
        super().__init__(folder)
        self.mean: list[float] = self.manifest["mean"]
        self.std: list[float] = self.manifest["std"]
        self.preparation = Preparation.parse(self.manifest["preparation"])

    def split(self, name: str) -> Split:
        """Open a split.

        Args:
            name: train, val or test.

        Returns:
            A `Split`.

        Raises:
            StokerError: For another name, or if the split's files are damaged.
        """
        require_split(name)
        if self.rows:
            kind = FoldSplit if self.fold else PickedSplit
            return kind(name, [Split(self.folder, each) for each in SPLITS], self.rows[name])
        return Split(self.folder, name)

    def _strata(self) -> NDArray[np.str_]:
        """The release stored no units, and had only classes."""
        if read_units(self.folder):
            return super()._strata()
        return np.array(self.classes).take(np.concatenate([Split(self.folder, each).labels for each in SPLITS]))
