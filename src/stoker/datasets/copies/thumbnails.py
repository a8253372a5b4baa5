"""Pictures, squashed to one small square. They wait in a file, and only an outline of each stays in memory."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stoker.datasets.copies.planes import Planes, luma, shrunk

# [height, width, 1 or 3], of any size.
Picture = NDArray[np.uint8]

LARGEST_SIDE = 64
OUTLINE_SIDE = 8
_CHUNK_BYTES = 1 << 19
# A picture whose shades lie closer together than this shows nothing to be recognised by.
_LEAST_RANGE = 8
# The rim counts for less, since a crop or a rotation changes it most.
_ALONG = np.array([0.4, 0.85, 1, 1, 1, 1, 0.85, 0.4], np.float32)
_WINDOW = np.outer(_ALONG, _ALONG).ravel()


class Thumbnails:
    def __init__(self, file: BinaryIO, pictures: Iterable[Picture], count: int, size: int, channels: int) -> None:
        self.side = side = min(size, LARGEST_SIDE)
        self._file, self._shape = file, (side, side, channels)
        # Each has the length 1, or is all zero if the picture is blank.
        self.outlines = np.zeros((count, OUTLINE_SIDE**2), np.float16)
        waiting, done = iter(pictures), 0
        with ThreadPoolExecutor(4) as threads:
            while chunk := list(islice(waiting, max(16, _CHUNK_BYTES // (size * size * channels)))):
                # Handing a small picture to a thread takes longer than shrinking it.
                thumbnails = np.stack(list((threads.map if size > 2 * side else map)(self._squashed, chunk)))
                file.write(thumbnails.data)
                self.outlines[done : done + len(chunk)] = _outlines(luma(_planes(thumbnails)))
                done += len(chunk)
        file.flush()

    def read(self, rows: NDArray[np.intp]) -> Planes:
        # Not through a memory map, whose pages would count as this process's memory.
        length = int(np.prod(self._shape))
        stored = b"".join(os.pread(self._file.fileno(), length, row * length) for row in rows.tolist())
        return _planes(np.frombuffer(stored, np.uint8).reshape(-1, *self._shape))

    def _squashed(self, picture: Picture) -> Picture:
        if picture.shape == self._shape:
            return picture
        image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
        small = image.resize(self._shape[:2], Image.Resampling.BILINEAR)
        return np.asarray(small.convert("L" if self._shape[2] == 1 else "RGB")).reshape(self._shape)


def _planes(thumbnails: NDArray[np.uint8]) -> Planes:
    return np.moveaxis(thumbnails, 3, 1).astype(np.float32, order="C")


def _outlines(shades: Planes) -> Planes:
    coarse = shrunk(shades, OUTLINE_SIDE).reshape(len(shades), -1)
    coarse = (coarse - (coarse @ _WINDOW / _WINDOW.sum())[:, None]) * _WINDOW
    lengths = np.linalg.norm(coarse, axis=1)
    shows_something = (np.ptp(shades, axis=(1, 2)) >= _LEAST_RANGE) & (lengths > 0.1)
    outlines: Planes = coarse * (shows_something / (lengths + 1e-6))[:, None]
    return outlines
