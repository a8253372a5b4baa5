"""Finds which images of another source are copies of those that a model learnt from."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.copies.search import find_repeats
from stoker.datasets.packed import PackedDataset


def seen_before(
    datasets: Sequence[PackedDataset], images: Iterable[NDArray[np.uint8]], count: int, scratch: Path | None = None
) -> list[int]:
    """The places of those among `count` prepared images that have a near-duplicate in a dataset's train or val."""
    splits = [dataset.split(name) for dataset in datasets for name in ("train", "val")]
    stored = (split.images[place] for split in splits for place in range(len(split)))
    size, channels = datasets[0].preparation.size, datasets[0].preparation.channels
    return find_repeats(chain(stored, images), sum(map(len, splits)), count, size, channels, scratch)
