"""A mask's classes as runs of pixels, from which their regions are counted and their COCO annotations are made."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

_PIXELS_AT_ONCE = 2**22


class Runs:
    """The runs of equal pixels down each column. They take far less memory than a number for each pixel would."""

    def __init__(self, mask: NDArray[np.uint8]) -> None:
        self._height, self._width = height, width = mask.shape
        starts, step = [], max(1, _PIXELS_AT_ONCE // height)
        for left in range(0, width, step):
            strip = np.ascontiguousarray(mask[:, left : left + step].T)
            begins = np.ones(strip.shape, bool)
            begins[:, 1:] = strip[:, 1:] != strip[:, :-1]
            starts.append(np.flatnonzero(begins) + left * height)
        self._starts = np.concatenate(starts)
        self._ends = np.append(self._starts[1:], mask.size)
        self._values = mask[self._starts % height, self._starts // height]

    def areas(self, classes: int) -> list[int]:
        return [int(each) for each in np.bincount(self._values, self._ends - self._starts, classes)]

    def counts(self, classes: int) -> list[int]:
        """Each class's regions. Pixels that share a side are in one."""
        # Where two runs lie side by side, one of them begins beside the other.
        own = np.tile(np.arange(len(self._starts)), 2)
        beside = np.concatenate([self._starts - self._height, self._starts + self._height])
        is_inside = (beside >= 0) & (beside < self._ends[-1])
        own, other = own[is_inside], self._starts.searchsorted(beside[is_inside], "right") - 1
        is_alike = self._values[own] == self._values[other]
        links = coo_array((is_alike[is_alike], (own[is_alike], other[is_alike])), shape=(len(self._starts),) * 2)
        _, firsts = np.unique(csgraph.connected_components(links, directed=False)[1], return_index=True)
        return [int(each) for each in np.bincount(self._values[firsts], minlength=classes)]

    def annotation(self, value: int) -> dict[str, Any]:
        """All pixels of one class, with the run-length encoding that COCO gives a crowd or a kind of stuff."""
        starts, ends = self._starts[self._values == value], self._ends[self._values == value]
        columns = starts // self._height
        top, bottom = int((starts % self._height).min()), int((ends - columns * self._height).max())
        is_apart = starts[1:] != ends[:-1]
        edges = np.column_stack([starts[np.r_[True, is_apart]], ends[np.r_[is_apart, True]]]).ravel()
        counts = np.diff(np.r_[0, edges, self._ends[-1]])
        return {
            "category_id": value + 1,
            "segmentation": {"size": [self._height, self._width], "counts": np.trim_zeros(counts, "b").tolist()},
            "area": int((ends - starts).sum()),
            "bbox": [int(columns[0]), top, int(columns[-1] + 1 - columns[0]), bottom - top],
            "iscrowd": 0,
        }
