"""Reading an imported dataset."""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.pixels import Preparation
from stoker.runtime.files import read_json, require_format

DATASET_FORMAT = 1


class Split:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self.name = folder, name
        self.images: NDArray[np.uint8] = np.load(folder / f"{name}-images.npy", mmap_mode="r")
        self.labels: NDArray[np.int64] = np.load(folder / f"{name}-labels.npy")

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def paths(self) -> list[str]:
        return list(read_json(self._folder / f"{self.name}-paths.json"))


class PackedDataset:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        manifest = read_json(folder / "manifest.json")
        require_format(manifest["format"], DATASET_FORMAT, folder)
        self.classes: list[str] = manifest["classes"]
        self.counts: dict[str, dict[str, int]] = manifest["counts"]
        self.skipped: list[dict[str, str]] = manifest["skipped"]
        self.duplicates: list[list[str]] = manifest["duplicates"]
        self.notes: list[str] = manifest["notes"]
        self.mean: list[float] = manifest["mean"]
        self.std: list[float] = manifest["std"]
        self.preparation = Preparation.parse(manifest["preparation"])

    def split(self, name: str) -> Split:
        return Split(self.folder, name)
