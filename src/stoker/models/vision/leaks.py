"""Finds which images of another source are copies of those that a model learnt from."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.copies.search import find_repeats
from stoker.datasets.packed import PackedDataset


def seen_before(
    dataset: PackedDataset, images: Iterable[NDArray[np.uint8]], count: int, scratch: Path | None = None
) -> list[int]:
    """The places of those among `count` prepared images that have a near-duplicate in `dataset`'s train or val."""
    learnt = dataset.sizes["train"] + dataset.sizes["val"]

    def stored() -> Iterator[NDArray[np.uint8]]:
        for split in map(dataset.split, ("train", "val")):
            yield from (split.images[place] for place in range(len(split)))

    preparation = dataset.preparation
    return find_repeats(chain(stored(), images), learnt, count, preparation.size, preparation.channels, scratch)
