"""From a file to the pixels that a network sees. Import and prediction both come through here."""

import io
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from stoker.datasets.images.formats import ImageFile, read_picture
from stoker.datasets.images.intensity import WHITE_16, Range, measure_range, shared_range
from stoker.datasets.images.missing import resize_measured
from stoker.datasets.images.pictures import RULES, Picture, UnreadableImage
from stoker.spec.data import Resize

__all__ = ["Preparation", "Square", "UnreadableImage"]

# [height, width, 1] if it is grey, else [height, width, 3]. It is uint8, or float32 in the file's own units if that has
# more than 8 bits.
Pixels = NDArray[Any]
# Those of the final size. In float32, padding is NaN.
Square = Pixels
Depth = Literal["8 bits", "more"]

# 10, 12, 14 and 16 bits differ by a factor of 4.
_OTHER_SCALE = 3


@dataclass(frozen=True)
class Preparation:
    """How one dataset's files become pixels. It travels with the models that were trained on them."""

    size: int
    channels: int
    resize: Resize = "crop"
    page: int | None = None
    channel: tuple[int, ...] | None = None
    # The values that become 0 and 255 in images of more than 8 bits. Grey and colour ones come from different
    # instruments, so each kind has its own.
    grey_range: Range | None = None
    colour_range: Range | None = None

    rules: int = RULES
    # Whether training saw images of 8 bits, and of more. None where that was not recorded.
    depths: tuple[Depth, ...] | None = None
    # The least and the greatest magnitude among its images of more than 8 bits. They change no pixel.
    magnitudes: Range | None = field(default=None, compare=False)

    def dump(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {key: tuple(item) if isinstance(item, list) else item for key, item in stored.items()}
        fields.setdefault("rules", 1)
        return cls(**fields)

    def prepare(self, file: ImageFile) -> NDArray[np.uint8]:
        """[size, size, channels]. Raises UnreadableImage, also for a depth that the model would misread."""
        return self.finish(self.at_known_depth(self.padded(self.fitted(self.read(file)))))

    def read(self, file: ImageFile) -> Picture:
        return read_picture(file, self.page, self.channel, 2 * self.size, self.rules)

    def fitted(self, picture: Picture) -> Pixels:
        """What shows in the square. This needs neither `channels` nor the ranges, so import can measure those."""
        return to_pixels([self._resized(layer) for layer in picture.layers], picture.profile)

    def padded(self, pixels: Pixels) -> Square:
        height, width, depth = pixels.shape
        if height == width == self.size:
            return pixels.copy()
        square = np.full((self.size, self.size, depth), 0 if pixels.dtype == np.uint8 else np.nan, pixels.dtype)
        top, left = (self.size - height) // 2, (self.size - width) // 2
        square[top : top + height, left : left + width] = pixels
        return square

    def at_known_depth(self, pixels: Pixels) -> Pixels:
        """Refuses values on another scale than training's, since nothing says how the one was made from the other.

        Only for a colour photo is that known: 255 is 65,535.
        """
        is_colour = pixels.shape[2] == 3
        if self.depths is None:
            return pixels
        if pixels.dtype == np.uint8:
            if "8 bits" in self.depths or (is_colour and self.colour_range == (0, WHITE_16)):
                return pixels
            raise UnreadableImage(
                "has a depth of 8 bits, and the model was trained on images of 16 bits or more. "
                "Give the original, or train on 8-bit images like this one"
            )
        low, high = measure_range(pixels)
        if "more" not in self.depths:
            if is_colour and low >= 0 and WHITE_16 / 2 < high <= WHITE_16:
                return _to_bytes(pixels, 0, WHITE_16)
            raise UnreadableImage(
                "has a depth of 16 bits or more, and the model was trained on images of 8 bits. "
                "Convert it as those were, or train on images like this one"
            )
        least, greatest = self.magnitudes or (0, np.inf)
        if low < high and not least / _OTHER_SCALE <= max(-low, high) <= greatest * _OTHER_SCALE:
            raise UnreadableImage(
                f"has values from {low:g} to {high:g}, so another bit depth or unit than the training images, "
                f"whose largest were {least:g} to {greatest:g}. Convert it as those were"
            )
        return pixels

    def finish(self, square: Square) -> NDArray[np.uint8]:
        if square.dtype != np.uint8:
            own = self.grey_range if square.shape[2] == 1 else self.colour_range
            # A model that saw only 8-bit images has no rule, so the image gives its own.
            black, white = (
                own or self.grey_range or self.colour_range or shared_range(np.array([measure_range(square)]))
            )
            square = _to_bytes(square, black, white)
        if square.shape[2] == self.channels:
            return square
        if self.channels == 3:
            return square.repeat(3, axis=2)
        return np.array(Image.fromarray(square).convert("L"))[..., None]

    def _resized(self, layer: Image.Image) -> Image.Image:
        """The part of the image that shows in the square, at the size that it has there."""
        width, height = layer.size
        if width == height == self.size:
            return layer
        if self.resize == "squash":
            return resize_layer(layer, (self.size, self.size))
        side = {"crop": min(width, height), "pad": max(width, height), "half-crop": (width + height) // 2}[self.resize]
        across, down = min(width, side), min(height, side)
        left, top = (width - across) // 2, (height - down) // 2
        shown = max(1, round(across * self.size / side)), max(1, round(down * self.size / side))
        return resize_layer(layer, shown, (left, top, left + across, top + down))


def unpadded(square: Square, height: int | None, width: int | None) -> Pixels:
    """The picture in a padded square. One that has no sides on record fills it."""
    if not height or not width:
        return square
    top, left = (len(square) - height) // 2, (len(square) - width) // 2
    return square[top : top + height, left : left + width]


def resize_layer(
    layer: Image.Image, size: tuple[int, int], box: tuple[int, int, int, int] | None = None
) -> Image.Image:
    if layer.mode == "F":
        return resize_measured(layer, size, box)
    return layer.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3)


def to_pixels(layers: list[Image.Image], profile: bytes | None) -> Pixels:
    """A picture's layers, of any size, in sRGB or grey."""
    pixels = np.asarray(layers[0]) if layers[0].mode == "RGB" else np.dstack([np.asarray(layer) for layer in layers])
    may_change = len(layers) == 1 and pixels.shape[2] > 1 and (profile or layers[0].mode != "RGB")
    if may_change and (layers[0].mode == "CMYK" or not _is_grey(pixels)):
        pixels = np.asarray(_to_srgb(layers[0], profile))
    return pixels[..., :1] if pixels.shape[2] > 1 and _is_grey(pixels) else pixels


def _to_bytes(values: Pixels, black: float, white: float) -> NDArray[np.uint8]:
    scaled = (np.nan_to_num(values, nan=black).astype(np.float64) - black) * (255 / (white - black))
    return np.asarray(np.rint(scaled.clip(0, 255)), np.uint8)


def _is_grey(pixels: Square) -> bool:
    # One row settles it for most photos.
    parts = (pixels[len(pixels) // 2], pixels)
    return all(np.array_equal(part[..., 0], part[..., channel]) for part in parts for channel in (1, 2))


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    transform = _srgb_transform(profile, image.mode) if isinstance(profile, bytes) else None
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged or for another kind of image, which viewers ignore too."""
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
