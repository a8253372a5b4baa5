"""Images of any size, as the search for copies takes them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from stoker.datasets.copies.search import find_repeats
from stoker.datasets.copies.thumbnails import LARGEST_SIDE, Picture
from stoker.datasets.dense.packed import LEVELS, DenseDataset, DenseSplit


def pictures(images: DenseSplit) -> Iterator[Picture]:
    """Each at the coarsest level that still gives a sharp thumbnail."""
    levels = np.log2(images.shapes.min(1) / (2 * LARGEST_SIDE)).clip(0, LEVELS - 1).astype(int).tolist()
    return (images.image(index, level=level) for index, level in enumerate(levels))


def usual_side(images: DenseSplit) -> int:
    return min(4 * LARGEST_SIDE, int(np.median(images.shapes.max(1))))


def seen_before(datasets: Sequence[DenseDataset], images: DenseSplit, scratch: Path) -> list[int]:
    """The places of the `images` that have a near-duplicate in a dataset's train or val."""
    splits = [dataset.split(name) for dataset in datasets for name in ("train", "val")]
    everything, channels = chain(*map(pictures, (*splits, images))), datasets[0].preparation.channels
    return find_repeats(everything, sum(map(len, splits)), len(images), usual_side(splits[0]), channels, scratch)
