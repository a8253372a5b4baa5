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


@dataclass(frozen=True)
class Scaling(Preparation):
    """`size` is the longest side that an image may keep, and 0 if it keeps any."""

    def read_scaled(self, file: ImageFile) -> tuple[NDArray[np.uint8], tuple[int, int]]:
        """`[height, width, channels]`, and the height and width of the upright original. Raises UnreadableImage."""
        picture, (width, height) = self.opened(file)
        self.at_known_depth(measured_part(picture))
        return self.pixels(picture), (height, width)

    def shrunk(self, size: tuple[int, int]) -> tuple[int, int]:
        factor = min(1, self.size / max(size)) if self.size else 1
        return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))

    def opened(self, file: ImageFile) -> tuple[Picture, tuple[int, int]]:
        """The picture at its stored size, and the width and height of the upright original."""
        upright = read_header(file).upright
        enough = min(self.shrunk(upright)) if self.size else MOST_PIXELS
        picture = read_picture(file, self.page, self.channel, enough, self.rules)
        decoded = picture.layers[0].size
        # A JPEG may have been decoded at a fraction of its size. Otherwise the pixels know better than the header.
        is_draft = self.size and any(decoded == (-(-upright[0] // part), -(-upright[1] // part)) for part in (2, 4, 8))
        original = upright if is_draft else decoded
        if (size := self.shrunk(original)) != decoded:
            picture = picture._replace(layers=[resize_layer(layer, size) for layer in picture.layers])
        return picture, original

    def pixels(self, picture: Picture) -> NDArray[np.uint8]:
        width, height = picture.layers[0].size
        pixels = np.empty((height, width, self.channels), np.uint8)
        scaling = self
        if picture.layers[0].mode == "F" and not is_grey(picture):
            # A strip of a colour image that happens to be grey has the range of the rest.
            scaling = replace(self, grey_range=self.colour_range or self.grey_range)
        for rows, strip in _strips(picture):
            pixels[rows] = scaling.finish(strip)
        return pixels


def is_grey(picture: Picture) -> bool:
    return all(strip.shape[2] == 1 for _, strip in _strips(picture))


def measured_part(picture: Picture) -> Pixels:
    """Enough of its pixels to measure it by."""
    step = 1 + max(picture.layers[0].size) // _MEASURED_SIDE
    parts = [strip[::step, ::step].copy() for _, strip in _strips(picture)]
    depth = max(part.shape[2] for part in parts)
    return np.concatenate([np.broadcast_to(part, (*part.shape[:2], depth)) for part in parts])


def _strips(picture: Picture) -> Iterator[tuple[slice, Pixels]]:
    width, height = picture.layers[0].size
    for rows in strips(height, width):
        is_whole = rows == slice(0, height)
        layers = [layer if is_whole else layer.crop((0, rows.start, width, rows.stop)) for layer in picture.layers]
        yield rows, to_pixels(layers, picture.profile)
