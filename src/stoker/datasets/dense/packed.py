"""Reads a version of a dataset of images with boxes or masks.

The files `pixels`, `masks` and `boxes` hold those of all images end to end, and each split has a table of their places.
An image is followed by itself at half the size, a quarter and so on, so that a coarse crop is as cheap as a fine one.
"""

import json
import mmap
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from stoker.api.blocks import Block, LegendEntry
from stoker.datasets.dense.boxes import STORED_BOX, Boxes
from stoker.datasets.dense.labels import DenseTarget
from stoker.datasets.dense.overlays import legend
from stoker.datasets.dense.scaling import Scaling
from stoker.datasets.folds import Rows
from stoker.datasets.names import SPLITS
from stoker.datasets.version import DatasetVersion, query, require_split
from stoker.runtime.errors import StokerError

PIXELS, MASKS, BOXES = "pixels", "masks", "boxes"
LEVELS = 6
_MOST_SHOWN = 2000
PLACE = np.dtype(
    [
        ("pixels", "<i8"),
        ("depth", "u1"),
        ("shape", "<i4", 2),
        ("original", "<i4", 2),
        ("labels", "<i8"),
        ("boxes", "<i4"),
    ]
)
# Top, left, height and width.
Window = tuple[int, int, int, int]


def places_file(folder: Path, split: str) -> Path:
    return folder / f"{split}-places.npy"


class DenseSplit:
    """The images and labels of one split, from `DenseDataset.split`. It keeps no file open, and can be pickled.

    Attributes:
        name: train, val or test.
        shapes: `[images, 2]`: the height and width at which each image is stored.
        originals: The same of each upright original.
    """

    def __init__(self, folder: Path, name: str, channels: int, rows: Rows | None = None) -> None:
        self.name = name
        # A fold's, among all the stored splits.
        self._rows: Rows | slice = slice(None) if rows is None else rows
        self._stored = [name] if rows is None else list(SPLITS)
        self._folder = folder
        self._channels = channels
        try:
            self._places = np.concatenate([np.load(places_file(folder, each)) for each in self._stored])[self._rows]
        except (FileNotFoundError, EOFError, ValueError) as error:
            raise self._damaged(error) from None
        self.shapes: NDArray[np.int64] = self._places["shape"].astype(np.int64)
        self.originals: NDArray[np.int64] = self._places["original"].astype(np.int64)

    def __len__(self) -> int:
        return len(self._places)

    @cached_property
    def paths(self) -> list[str]:
        """Each image's path in the source."""
        return self._column("SELECT path FROM images WHERE split = ? ORDER BY position")

    def _column(self, sql: str) -> list[str]:
        cells = [cell for split in self._stored for (cell,) in query(self._folder, sql, split)]
        return list(np.array(cells, object)[self._rows])

    def contents(self, places: Iterable[int]) -> Iterator[dict[int, int]]:
        """For each of these images, how many boxes or pixels it has of each of its classes.

        :meta private:
        """
        amounts = self._column("SELECT amounts FROM contents WHERE split = ? ORDER BY rowid")
        for at in places:
            yield {int(place): amount for place, amount in json.loads(amounts[at]).items()}

    def holding(self, class_place: int) -> list[int]:
        """The places of the images that have a class.

        :meta private:
        """
        sql = f"""SELECT json_type(amounts, '$."{class_place:d}"') FROM contents WHERE split = ? ORDER BY rowid"""
        return [at for at, found in enumerate(self._column(sql)) if found]

    def shape(self, index: int, level: int = 0) -> tuple[int, int]:
        """An image's height and width once it has been halved, rounding up.

        Args:
            index: Its place in the split.
            level: How often it has been halved.

        Returns:
            The height and the width.
        """
        height, width = self.shapes[index].tolist()
        return -(-height >> level), -(-width >> level)

    def image(self, index: int, window: Window | None = None, level: int = 0) -> NDArray[np.uint8]:
        """Read an image, or a part of one. Only that part takes memory.

        Args:
            index: Its place in the split.
            window: Top, left, height and width, in pixels of that level. What lies outside the image is cut off.
            level: How often it has been halved, from 0 to 5.

        Returns:
            `[height, width, channels]`.
        """
        if not 0 <= level < LEVELS:
            raise ValueError(f"level is {level}, but images are stored at levels 0 to {LEVELS - 1}")
        place = self._places[index]
        depth = int(place["depth"])
        finer = sum(height * width for height, width in (self.shape(index, each) for each in range(level)))
        rows, columns = self._ranges(index, window, level)
        start = int(place["pixels"]) + finer * depth
        pixels = self._read(PIXELS, start, self.shape(index, level)[1], depth, rows, columns)
        return pixels if depth == self._channels else pixels.repeat(self._channels, axis=2)

    def mask(self, index: int, window: Window | None = None, level: int = 0) -> NDArray[np.uint8]:
        """Read the classes of the pixels that `image` gives. For segmentation only.

        Args:
            index: As for `image`.
            window: As for `image`.
            level: As for `image`.

        Returns:
            `[height, width]` of places in `classes`, with 255 for a pixel that is ignored.
        """
        rows, columns = self._ranges(index, window, level)
        step = 1 << level
        middles = (
            range(each.start * step + step // 2, min(each.stop * step, side), step)
            for each, side in zip((rows, columns), self.shape(index), strict=True)
        )
        start, width = int(self._places[index]["labels"]), self.shape(index)[1]
        # A last row or column may stand for so few pixels that it has no middle.
        down, across = (each or range(side - 1, side) for each, side in zip(middles, self.shape(index), strict=True))
        mask = self._read(MASKS, start, width, 1, down, across)[: len(rows), : len(columns), 0]
        if mask.shape == (len(rows), len(columns)):
            return mask
        return np.pad(mask, ((0, len(rows) - mask.shape[0]), (0, len(columns) - mask.shape[1])), "edge")

    def boxes(self, index: int, *, original: bool = False) -> Boxes:
        """Read an image's boxes. For detection only.

        Args:
            index: Its place in the split.
            original: Whether to measure in the pixels of the upright original, and not of the stored image.

        Returns:
            `corners` (left, top, right, bottom), `classes` and `flags`: 0, or 1 for a crowd, 2 for a difficult object
            and 3 for a region of any class, whose class is -1.
        """
        place = self._places[index]
        try:
            stored = np.fromfile(self._folder / BOXES, STORED_BOX, int(place["boxes"]), offset=int(place["labels"]))
            boxes = Boxes.parse(stored.reshape(int(place["boxes"])))
        except (FileNotFoundError, ValueError) as error:
            raise self._damaged(error) from None
        down, across = self.shapes[index] / self.originals[index]
        return boxes if original else boxes.scaled(across, down)

    def _ranges(self, index: int, window: Window | None, level: int) -> tuple[range, range]:
        height, width = self.shape(index, level)
        top, left, down, across = map(int, window or (0, 0, height, width))
        return range(max(top, 0), min(top + down, height)), range(max(left, 0), min(left + across, width))

    def _read(self, name: str, start: int, width: int, depth: int, rows: range, columns: range) -> NDArray[np.uint8]:
        if not rows or not columns:
            return np.zeros((len(rows), len(columns), depth), np.uint8)
        height = rows[-1] + 1 - rows[0]
        first = start + rows[0] * width * depth
        before = first % mmap.ALLOCATIONGRANULARITY
        try:
            # Mapped for this read alone, since a lasting map's pages would count as the process's memory.
            with (self._folder / name).open("rb") as file:
                length = before + height * width * depth
                mapped = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=first - before)
        except (FileNotFoundError, ValueError) as error:
            raise self._damaged(error) from None
        band = np.frombuffer(mapped, np.uint8, offset=before).reshape(height, width, depth)
        return band[:: rows.step, columns.start : columns.stop : columns.step].copy()

    def _damaged(self, error: Exception) -> StokerError:
        return StokerError(f"The dataset in {self._folder} is damaged ({error}). Remove it and import it again.")


class DenseDataset(DatasetVersion):
    """Reads an imported dataset for segmentation or detection. It needs no server, and no torch.

    Args:
        folder: The version's folder, `STOKER_HOME/datasets/ID`. `stoker data show --json` gives the `id`.

    Attributes:
        classes: The names of the classes.
        amounts: For each split, how many boxes or pixels each class has.
        objects: How large the training images' objects are, at their 10th, 50th and 90th percentile: `sides` in stored
            pixels, and `shares` of their image's longer side. `most` is the largest number of boxes in an image.
        preparation: Reads a new file as the dataset's were read.
        mean: Each channel's mean.
        std: Each channel's standard deviation.

    Raises:
        NotFoundError: If the folder holds no dataset.
        StokerError: If a newer Stoker made it.

    Example:
        >>> train = DenseDataset(folder).split("train")
        >>> image, mask = train.image(3, (0, 0, 256, 256)), train.mask(3, (0, 0, 256, 256))
    """

    def __init__(self, folder: Path | str) -> None:
        super().__init__(folder)
        self.mean: list[float] = self.manifest["mean"]
        self.std: list[float] = self.manifest["std"]
        self.amounts: dict[str, list[int]] = self.manifest["amounts"]
        self.objects: dict[str, Any] = self.manifest["objects"]
        self.preparation = Scaling.parse(self.manifest["preparation"])
        self.has_masks = cast(DenseTarget, self.target).has_masks

    @cached_property
    def oddities(self) -> list[dict[str, str]]:
        """The `path`, `problem` and `detail` of each label that was left out or mended in an image that was kept."""
        rows = query(self.folder, "SELECT path, problem, detail FROM oddities ORDER BY rowid")
        return [{"path": path, "problem": problem, "detail": detail} for path, problem, detail in rows]

    def blocks(self) -> list[Block]:
        """:meta private:"""
        blocks = self.target.blocks(
            {split: dict(zip(self.classes, own, strict=True)) for split, own in self.amounts.items()}
        )
        if rows := [list(each.values()) for each in self.oddities]:
            about = f"The first {_MOST_SHOWN:,} of {len(rows):,}." if len(rows) > _MOST_SHOWN else ""
            columns = ["image", "problem", "label"]
            blocks.append(
                {"kind": "table", "title": "Odd labels", "about": about, "columns": columns, "rows": rows[:_MOST_SHOWN]}
            )
        return blocks

    def legend(self) -> list[LegendEntry]:
        """:meta private:"""
        return legend(self.classes, masks=self.has_masks, ignores=self.manifest["has_ignored"])

    def split(self, name: str) -> DenseSplit:
        """Open a split.

        Args:
            name: train, val or test.

        Returns:
            A `DenseSplit`.

        Raises:
            StokerError: For another name, or if the split's files are damaged.
        """
        require_split(name)
        return DenseSplit(self.folder, name, self.preparation.channels, self.rows.get(name))
