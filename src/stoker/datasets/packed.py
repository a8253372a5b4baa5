"""Reads a version of a dataset of images with one label each."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.images.pixels import Preparation
from stoker.datasets.names import SPLITS
from stoker.datasets.version import DatasetVersion, query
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
        labels: For each image, its place in `classes`, or for regression its numbers.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self._folder = folder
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
        if name not in SPLITS:
            raise StokerError(f"There is no split '{name}'. Use train, val or test.")
        return Split(self.folder, name)
