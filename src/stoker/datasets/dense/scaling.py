"""From a file to pixels at the image's own aspect. Import and prediction both come through here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.dense.mask_files import strips
from stoker.datasets.images.formats import ImageFile, read_header, read_picture
from stoker.datasets.images.pictures import MOST_PIXELS, Picture
from stoker.datasets.images.pixels import Pixels, Preparation, resize_layer, to_pixels

_MEASURED_SIDE = 1024


class Strips:
    """A picture's pixels, some rows at a time. Most pictures are one strip, and are converted only once."""

    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        self.width, self.height = picture.layers[0].size
        self.is_deep = picture.layers[0].mode == "F"
        self._rows = list(strips(self.height, self.width))
        self._whole = to_pixels(picture.layers, picture.profile) if len(self._rows) == 1 else None

    def __iter__(self) -> Iterator[tuple[slice, Pixels]]:
        return ((rows, self._cut(rows) if self._whole is None else self._whole) for rows in self._rows)

    def is_grey(self) -> bool:
        return all(strip.shape[2] == 1 for _, strip in self)

    def measured_part(self) -> Pixels:
        """Enough of its pixels to measure it by."""
        step = 1 + max(self.width, self.height) // _MEASURED_SIDE
        parts = [strip[::step, ::step].copy() for _, strip in self]
        depth = max(part.shape[2] for part in parts)
        return np.concatenate([np.broadcast_to(part, (*part.shape[:2], depth)) for part in parts])

    def _cut(self, rows: slice) -> Pixels:
        layers = [layer.crop((0, rows.start, self.width, rows.stop)) for layer in self.picture.layers]
        return to_pixels(layers, self.picture.profile)


@dataclass(frozen=True)
class Scaling(Preparation):
    """`size` is the longest side that an image may keep, and 0 if it keeps any."""

    def read_scaled(self, file: ImageFile) -> tuple[NDArray[np.uint8], tuple[int, int]]:
        """`[height, width, channels]`, and the height and width of the upright original. Raises UnreadableImage."""
        image, (width, height) = self.opened(file)
        self.at_known_depth(image.measured_part())
        return self.pixels(image), (height, width)

    def shrunk(self, size: tuple[int, int]) -> tuple[int, int]:
        factor = min(1, self.size / max(size)) if self.size else 1
        return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))

    def opened(self, file: ImageFile) -> tuple[Strips, tuple[int, int]]:
        """The picture at its stored size, and the width and height of the upright original."""
        if not self.size:
            picture = read_picture(file, self.page, self.channel, MOST_PIXELS, self.rules)
            return Strips(picture), picture.layers[0].size
        upright = read_header(file).upright
        picture = read_picture(file, self.page, self.channel, min(self.shrunk(upright)), self.rules)
        decoded = picture.layers[0].size
        # A JPEG may have been decoded at a fraction of its size. Otherwise the pixels know better than the header.
        is_draft = any(decoded == (-(-upright[0] // part), -(-upright[1] // part)) for part in (2, 4, 8))
        original = upright if is_draft else decoded
        if (size := self.shrunk(original)) != decoded:
            picture = picture._replace(layers=[resize_layer(layer, size) for layer in picture.layers])
        return Strips(picture), original

    def pixels(self, image: Strips) -> NDArray[np.uint8]:
        pixels = np.empty((image.height, image.width, self.channels), np.uint8)
        scaling = self
        if image.is_deep and not image.is_grey():
            # A strip of a colour image that happens to be grey has the range of the rest.
            scaling = replace(self, grey_range=self.colour_range or self.grey_range)
        for rows, strip in image:
            pixels[rows] = scaling.finish(strip)
        return pixels
