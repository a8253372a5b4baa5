"""Draws masks and boxes over an image: a dataset's labels, and a model's answers."""

import colorsys
from collections.abc import Sequence
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from stoker.api.blocks import LegendEntry
from stoker.datasets.dense.boxes import IGNORE, NO_CLASS, PLAIN, Boxes
from stoker.datasets.dense.drawing import resized_mask

Colour = tuple[int, int, int]

IGNORED_COLOUR = (128, 128, 128)
_FIRST = ("ff3b30", "00c853", "2979ff", "ffd600", "d500f9", "00e5ff", "ff9100", "ff80ab", "aeea00", "8d6e63")
_GOLDEN = 0.618034
_BACKGROUNDS = ("background", "_background_", "__background__", "bg", "0", "#000000")
_OPACITY = 110
_MOST_CAPTIONS = 40
_LEAST_CAPTIONED_SIDE = 300
_STRIP = 256


def has_background(names: Sequence[str]) -> bool:
    """Whether a mask's first class is what lies between the objects, which is left clear."""
    return names[0].casefold() in _BACKGROUNDS


def colours(names: Sequence[str], *, masks: bool = False) -> list[Colour]:
    """One for each class. A mask's background is black, and a class that is named by a colour has it."""
    skipped = int(masks and has_background(names))
    chosen = [_named_colour(name) or _colour(place) for place, name in enumerate(names[skipped:])]
    return [(0, 0, 0)] * skipped + chosen


def legend(names: Sequence[str], *, masks: bool, ignores: bool) -> list[LegendEntry]:
    """Each class that `draw` shows and its colour, as CSS writes one. `ignores` adds the grey of what is not scored."""
    entries = list(zip(names, colours(names, masks=masks), strict=True))[masks and has_background(names) :]
    entries += [("ignored", IGNORED_COLOUR)] * ignores
    return [{"name": name, "colour": f"#{bytes(colour).hex()}"} for name, colour in entries]


def draw(
    pixels: NDArray[np.uint8],
    *,
    names: Sequence[str],
    mask: NDArray[Any] | None = None,
    boxes: Boxes | None = None,
    scores: Sequence[float] | NDArray[Any] | None = None,
    side: int | None = None,
) -> Image.Image:
    """Draw labels or answers over an image.

    Args:
        pixels: `[height, width, 1 or 3]`.
        names: The classes.
        mask: Places in `names`, or `IGNORE`, which is hatched. It is stretched to the image's size.
        boxes: In the pixels of `pixels`. Those that are flagged are drawn thin.
        scores: One for each box, to write beside its class.
        side: The longer side of the result. By default it is as large as the image.

    Returns:
        An RGB image.
    """
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if side:
        factor = side / max(image.size)
        size = max(1, round(image.width * factor)), max(1, round(image.height * factor))
        image = image.resize(size, Image.Resampling.NEAREST if factor > 2 else Image.Resampling.BILINEAR)
    # Pillow would copy a scan even where nothing changes.
    image = image if image.mode == "RGB" else image.convert("RGB")
    if mask is not None:
        _tint(image, resized_mask(np.asarray(mask, np.uint8), image.size), names)
    if boxes is not None:
        _outline(image, boxes.scaled(image.width / pixels.shape[1], image.height / pixels.shape[0]), names, scores)
    return image


def mask_png(mask: NDArray[Any], names: Sequence[str]) -> bytes:
    """A PNG whose values are the mask's, with a palette so that a viewer shows them."""
    image = Image.fromarray(np.asarray(mask, np.uint8))
    image.putpalette(_palette(names).tobytes())
    image.save(file := BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def _tint(image: Image.Image, mask: NDArray[np.uint8], names: Sequence[str]) -> None:
    palette, opacities = _palette(names), np.full(256, _OPACITY, np.uint8)
    if has_background(names):
        opacities[0] = 0
    # In strips, so that a scan of 8,000 pixels is not held several times over.
    for top in range(0, len(mask), _STRIP):
        above = min(top, 1)
        strip = mask[top - above : top + _STRIP + 1]
        edges = np.zeros(strip.shape, bool)
        for edge, values in ((edges, strip), (edges.T, strip.T)):
            differs = values[1:] != values[:-1]
            edge[1:] |= differs
            edge[:-1] |= differs
        strip, edges = strip[above : above + _STRIP], edges[above : above + _STRIP]
        opacity = opacities[strip]
        opacity[edges & (opacity > 0)] = 230
        stripes = np.add.outer(np.arange(top, top + len(strip)), np.arange(strip.shape[1])) % 8 < 3
        opacity[strip == IGNORE] = np.where(stripes, 230, 40)[strip == IGNORE]
        image.paste(Image.fromarray(palette[strip]), (0, top), Image.fromarray(opacity))


def _outline(image: Image.Image, boxes: Boxes, names: Sequence[str], scores: Any) -> None:
    pen, palette = ImageDraw.Draw(image), colours(names)
    side = min(max(image.size), 1600)
    # Where there is no room for names, the legend has them.
    has_captions = side >= _LEAST_CAPTIONED_SIDE and len(boxes.classes) <= _MOST_CAPTIONS
    font = _font(max(11, side // 60))
    for place, (corners, label, flag) in enumerate(zip(*(each.tolist() for each in boxes), strict=True)):
        left, top, right, bottom = map(round, corners)
        colour = IGNORED_COLOUR if label == NO_CLASS else palette[label]
        thickness = max(2, round(side / 400)) if flag == PLAIN else 1
        pen.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=colour, width=thickness)
        if has_captions and flag == PLAIN:
            text = " ".join(names[label].split())[:40] + ("" if scores is None else f" {scores[place]:.2f}")
            _, _, width, height = pen.textbbox((2, 1), text, font)
            x, y = max(0, min(left, image.width - width - 2)), max(0, top - height - 1)
            pen.rectangle((x, y, x + width + 1, y + height + 1), colour)
            is_light = np.dot(colour, (0.3, 0.6, 0.1)) > 110
            pen.text((x + 2, y), text, "black" if is_light else "white", font)


def _palette(names: Sequence[str]) -> NDArray[np.uint8]:
    palette = np.full((256, 3), IGNORED_COLOUR, np.uint8)
    palette[: len(names)] = colours(names, masks=True)
    return palette


def _colour(place: int) -> Colour:
    if place < len(_FIRST):
        red, green, blue = bytes.fromhex(_FIRST[place])
    else:
        shade = colorsys.hsv_to_rgb(place * _GOLDEN % 1, (0.9, 0.55)[place % 2], (1, 0.75, 0.9)[place % 3])
        red, green, blue = (round(255 * each) for each in shade)
    return red, green, blue


def _named_colour(name: str) -> Colour | None:
    try:
        red, green, blue = bytes.fromhex(name[1:]) if name.startswith("#") else b""
    except ValueError:
        return None
    return red, green, blue


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
