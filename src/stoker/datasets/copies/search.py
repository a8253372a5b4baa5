"""From pictures to the sets of those that are copies of each other."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.copies.comparison import NEAR, SHARE_OF_CROWD, are_copies, are_moved_copies
from stoker.datasets.copies.neighbours import ALL_PAIRS, Pairs, Rows, buckets, nearest
from stoker.datasets.copies.planes import oriented
from stoker.datasets.copies.thumbnails import Picture, Thumbnails

# A tree now and then parts a picture from its copy, but rarely do several.
_TREES = 4
# Smaller pictures have too little texture to tell a crop from a look-alike.
_LEAST_SIDE_TO_ALIGN = 48
_PIXELS_AT_ONCE = 1 << 17


def find_copies(
    pictures: Iterable[Picture], known: Rows, size: int, channels: int, scratch: Path | None = None
) -> Rows:
    """Find the pictures that are one picture saved again, resized, toned, mirrored, turned or slightly cropped.

    Args:
        pictures: Each is `uint8`, shaped `[height, width, 1 or 3]`, and has no padding.
        known: For each picture, -1. Or, to search only around the others, its result from an earlier search.
        size: The longer side of a usual picture.
        channels: 1 if all pictures are grey, or else 3.
        scratch: The folder for a temporary file, which takes up to 12 KB for each picture.

    Returns:
        For each picture, the place of the first in its set. A copy of a copy is in the same set.
    """
    sets, new = np.where(known < 0, np.arange(len(known)), known), known < 0
    if not new.any():
        return sets
    with tempfile.TemporaryFile(dir=scratch) as file:
        thumbnails = Thumbnails(file, pictures, len(known), size, channels)
        rows = np.flatnonzero(thumbnails.outlines.any(1))
        random, tried, asking = np.random.default_rng(0), set[int](), new
        for trees in count(1):
            if len(rows) < 2 or not asking.any():
                break
            near = (
                pairs
                for bucket in buckets(thumbnails.outlines, rows, random)
                for pairs in nearest(thumbnails.outlines, bucket, asking, sets)
            )
            before, sets = sets, _joined(sets, _confirmed(thumbnails, near, tried))
            # A set that has grown looks again, since its members hid what lies beyond them.
            asking = np.isin(sets, sets[sets != before]) | (new & (trees < _TREES and len(rows) > ALL_PAIRS))
    return sets


def find_repeats(
    pictures: Iterable[Picture], old: int, new: int, size: int, channels: int, scratch: Path | None = None
) -> list[int]:
    """`pictures` are `old` ones and then `new` ones. Returns the places, among the new, of copies of an old one."""
    sets = find_copies(pictures, np.concatenate([np.arange(old), np.full(new, -1)]), size, channels, scratch)
    return list(np.flatnonzero(sets[old:] < old).tolist())


def _confirmed(thumbnails: Thumbnails, near: Iterator[Pairs], tried: set[int]) -> Iterator[tuple[int, int]]:
    is_large = thumbnails.side >= _LEAST_SIDE_TO_ALIGN
    # Outlines still differ in tone, as after a change of gamma. Small pictures decode too fast to pay for many tries.
    slack = 2.2 if is_large else 1.2
    while some := list(islice(near, 64)):
        pairs = Pairs(*map(np.concatenate, zip(*some, strict=True)))
        in_place = pairs.distance <= np.maximum(NEAR, slack * SHARE_OF_CROWD * pairs.crowd)
        moved = is_large & (pairs.crowd >= 0.35) & (pairs.distance <= 0.75 * pairs.crowd)
        chosen = _untried(pairs, np.flatnonzero(in_place | moved), tried)
        length = _PIXELS_AT_ONCE // thumbnails.side**2
        for batch in (chosen[start : start + length] for start in range(0, len(chosen), length)):
            first, second = thumbnails.read(pairs.first[batch]), thumbnails.read(pairs.second[batch])
            for orientation in np.unique(pairs.orientation[batch]):
                these = pairs.orientation[batch] == orientation
                second[these] = oriented(second[these], orientation)
            copies = np.zeros(len(batch), bool)
            if (these := in_place[batch]).any():
                copies[these] = are_copies(first[these], second[these], pairs.crowd[batch][these])
            if (these := moved[batch] & ~copies).any():
                copies[these] = are_moved_copies(first[these], second[these])
            yield from zip(pairs.first[batch[copies]].tolist(), pairs.second[batch[copies]].tolist(), strict=True)


def _untried(pairs: Pairs, places: Rows, tried: set[int]) -> Rows:
    """A pair is tried again only if its surroundings have become much emptier."""
    low, high = np.sort([pairs.first[places], pairs.second[places]], axis=0)
    keys: NDArray[np.int64] = (low << 33) + (high << 3) + (4 * pairs.crowd[places]).astype(np.int64)
    keys, firsts = np.unique(keys, return_index=True)
    fresh = np.array([key not in tried for key in keys.tolist()], bool)
    tried.update(keys.tolist())
    untried: Rows = places[firsts[fresh]]
    return untried


def _joined(sets: Rows, links: Iterator[tuple[int, int]]) -> Rows:
    parents = sets.copy()

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = row = parents[parents[row]]
        return row

    for link in links:
        low, high = sorted(map(root, link))
        parents[high] = low
    while not np.array_equal(parents, above := parents[parents]):
        parents = above
    return parents
