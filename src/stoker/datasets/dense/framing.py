"""How a network is shown an image of any size: at which scale, and in which overlapping tiles."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stoker.datasets.dense.packed import LEVELS

# The grey of what lies outside an image.
PADDING = 114
# A level may be enlarged by this much, where the finer one would have to be shrunk to little more than half.
_MOST_ENLARGED = 1.1


class Tile(NamedTuple):
    """Its places are (y, x) in the scaled image."""

    pixels: NDArray[np.uint8]
    origin: tuple[int, int]
    # The tile answers for what lies between these. The rest of it is context.
    start: tuple[int, int]
    end: tuple[int, int]


@dataclass(frozen=True)
class Framing:
    """Scans are seen at one scale, whatever their size. Photos are fitted, since their objects grow with them.

    Attributes:
        scale: That of a scan.
        tile: The height and width of what the network is given.
        margin: The least context on a side where two tiles meet.
        side: The longer side that a photo is fitted to. 0 if all images are scans.
        longest_photo: An image with a longer side is a scan even so. 0 if there is no such limit.
    """

    scale: float
    tile: tuple[int, int]
    margin: int
    side: int = 0
    longest_photo: int = 0

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "tile": tuple(stored["tile"])})

    def scale_of(self, shape: tuple[int, int]) -> float:
        is_photo = self.side and max(shape) <= (self.longest_photo or math.inf)
        return self.side / max(shape) if is_photo else self.scale

    def scaled(self, shape: tuple[int, int]) -> tuple[int, int]:
        scale = self.scale_of(shape)
        return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))

    def level_of(self, shape: tuple[int, int]) -> int:
        """How often such an image is halved before it is scaled by what remains."""
        return min(max(0, math.floor(math.log2(_MOST_ENLARGED / self.scale_of(shape)))), LEVELS - 1)

    def tiles(self, pixels: NDArray[np.uint8], shape: tuple[int, int] | None = None) -> Iterator[Tile]:
        """Cut an image up, row by row. With its whole `shape`, `pixels` are already at `level_of` that."""
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        if shape is None:
            shape = image.height, image.width
            for _ in range(self.level_of(shape)):
                image = image.reduce(2)
        height, width = self.scaled(shape)
        halved = 2 ** self.level_of(shape)
        down, across = shape[0] / halved / height, shape[1] / halved / width
        for (top, *rows), (left, *columns) in product(self._cuts(height, 0), self._cuts(width, 1)):
            bottom, right = min(top + self.tile[0], height), min(left + self.tile[1], width)
            box = left * across, top * down, min(right * across, image.width), min(bottom * down, image.height)
            part = np.asarray(image.resize((right - left, bottom - top), Image.Resampling.BILINEAR, box))
            tile = np.full((*self.tile, pixels.shape[2]), PADDING, np.uint8)
            tile[: bottom - top, : right - left] = np.atleast_3d(part)
            yield Tile(tile, (top, left), (rows[0], columns[0]), (rows[1], columns[1]))

    def _cuts(self, length: int, axis: int) -> list[tuple[int, int, int]]:
        """Where each tile begins, and where its own part begins and ends."""
        tile = self.tile[axis]
        if length <= tile:
            return [(0, 0, length)]
        count = 1 + math.ceil((length - tile) / (tile - 2 * min(self.margin, tile // 4)))
        origins = [round(place * (length - tile) / (count - 1)) for place in range(count)]
        borders = [0, *((before + tile + after) // 2 for before, after in pairwise(origins)), length]
        return [(origin, *own) for origin, own in zip(origins, pairwise(borders), strict=True)]
