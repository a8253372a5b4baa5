"""What a worker process does with one image: first a look at it and its masks, later storing both."""

import fcntl
import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stoker.datasets.dense import drawing
from stoker.datasets.dense.boxes import IGNORE, NO_CLASS, PLAIN
from stoker.datasets.dense.drawing import Frame, Problems
from stoker.datasets.dense.legend import Legend
from stoker.datasets.dense.mask_files import Census, census, read_mask, runs_of, strips
from stoker.datasets.dense.packed import BOXES, LEVELS, MASKS, PIXELS
from stoker.datasets.dense.scaling import Scaling
from stoker.datasets.dense.shapes import Shape, Size
from stoker.datasets.images.formats import Header, read_header
from stoker.datasets.images.intensity import STRAY_PIXELS, measure_range
from stoker.datasets.images.pictures import UnreadableImage, require_pixels

_SAMPLED_SIDE = 64
_SAMPLED_OBJECTS = 16


class Job(NamedTuple):
    image: str | bytes
    masks: Sequence[tuple[str | bytes, str]]
    """Each with its layer."""
    shapes: Sequence[Shape] = ()
    frame: Frame = Frame((1, 1))


class Objects(NamedTuple):
    amounts: dict[int, int]
    """How many boxes or pixels each class has."""
    sides: list[float]
    """Of some of them, as shares of the image's longer side."""
    has_ignored: bool


class Stored(NamedTuple):
    place: tuple[Any, ...]
    """As `packed.PLACE` has it."""
    digest: bytes
    blank: bool
    moments: list[list[float]]
    """The mean of each channel, and that of its square."""
    objects: Objects
    problems: Problems


class Outcome(NamedTuple):
    stored: Stored | None
    """None for an image of more than 8 bits, while the dataset has no range for those."""
    grey: bool
    low: float | None
    high: float | None
    has_marks: bool
    has_fourth_band: bool
    patient: str | None


def inspect(job: Job) -> tuple[Header, list[Census]]:
    header = read_header(job.image)
    require_pixels(*header.size)
    try:
        return header, [census(read_mask(content)) for content, _ in job.masks]
    except UnreadableImage as error:
        raise UnreadableImage(f"its mask is unreadable: {error}") from None


@dataclass(frozen=True)
class Storer:
    folder: Path
    scaling: Scaling
    has_masks: bool
    classes: Mapping[str, int]
    """For shapes."""
    legend: Legend | None
    """For mask files."""
    is_for_a_model: bool
    """Whether `scaling` is that of a trained model, which reads only the depths that it knows."""

    def measure(self, job: Job) -> list[float]:
        size = job.frame.size if job.frame.orientation < 5 else job.frame.size[::-1]
        return self._labels(job, size, size, [])[1].sides

    def store(self, job: Job) -> Outcome:
        image, original = self.scaling.opened(job.image)
        grey, low, high, has_marks = image.is_grey(), None, None, False
        if self.is_for_a_model:
            self.scaling.at_known_depth(image.measured_part())
        elif image.is_deep:
            part = image.measured_part()
            (low, high), has_marks = measure_range(part), bool(np.isinf(part).mean() > STRAY_PIXELS)
        outcome = Outcome(None, grey, low, high, has_marks, image.picture.has_fourth_band, image.picture.patient)
        if low is not None and not (self.scaling.grey_range or self.scaling.colour_range):
            return outcome
        pixels = replace(self.scaling, channels=1 if grey else self.scaling.channels).pixels(image)
        del image
        height, width, depth = pixels.shape
        start, digest, blank = (
            self._append(PIXELS, _levels(pixels)),
            hashlib.sha256(pixels.data).digest()[:16],
            pixels.min() == pixels.max(),
        )
        step = 1 + max(height, width) // _SAMPLED_SIDE
        sample = np.broadcast_to(
            pixels[::step, ::step].reshape(-1, depth) / 255, (pixels[::step, ::step].size // depth, 3)
        )
        moments = [sample.mean(axis=0).tolist(), (sample**2).mean(axis=0).tolist()]
        del pixels
        problems: Problems = []
        labels, objects = self._labels(job, original, (width, height), problems)
        where = self._append(MASKS if self.has_masks else BOXES, [labels])
        place = start, depth, (height, width), original[::-1], where, 0 if self.has_masks else len(labels)
        return outcome._replace(stored=Stored(place, digest, bool(blank), moments, objects, problems))

    def _labels(self, job: Job, original: Size, size: Size, problems: Problems) -> tuple[NDArray[Any], Objects]:
        if not self.has_masks:
            boxes = drawing.to_boxes(job.shapes, self.classes, job.frame, original, problems)
            return boxes, _of_boxes(boxes, max(original))
        if self.legend:
            mask = drawing.from_files(job.masks, self.legend, job.frame, size)
        else:
            mask = drawing.painted(job.shapes, self.classes, job.frame, size, problems)
        return mask, _of_mask(mask)

    def _append(self, name: str, arrays: Iterable[NDArray[Any]]) -> int:
        """Workers write for themselves, since a large image would be copied several times on its way through a pipe."""
        arrays = list(arrays)
        with (self.folder / name).open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            start = file.seek(0, 2)
            for array in arrays:
                file.write(np.ascontiguousarray(array).data)
        return start


def _levels(pixels: NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
    """The image, and then the strips of each coarser level."""
    levels: list[list[NDArray[np.uint8]]] = [[] for _ in range(LEVELS - 1)]
    rows = 8 << LEVELS
    for top in range(0, len(pixels), rows):
        strip = pixels[top : top + rows]
        image = Image.fromarray(strip[..., 0] if strip.shape[2] == 1 else strip)
        for level in levels:
            image = image.reduce(2)
            level.append(np.asarray(image))
    return [pixels, *(strip for level in levels for strip in level)]


def _of_boxes(boxes: NDArray[np.void], longer: int) -> Objects:
    has_ignored, boxes = NO_CLASS in boxes["class"], boxes[boxes["flag"] == PLAIN]
    corners = boxes["corners"][:: 1 + len(boxes) // _SAMPLED_OBJECTS]
    sides = np.sqrt((corners[:, 2:] - corners[:, :2]).prod(axis=1)) / longer
    return Objects(dict(Counter(sorted(boxes["class"].tolist()))), sides.tolist(), has_ignored)


def _of_mask(mask: NDArray[np.uint8]) -> Objects:
    """A class's side is the mean length of its runs, across and down: a square's side, or twice a line's width."""
    areas, runs = np.zeros(256), np.zeros(256)
    for rows in strips(*mask.shape):
        values, lengths = runs_of(mask[rows])
        areas += np.bincount(values, lengths, 256)
        below = mask[rows.start + 1 : rows.stop + 1]
        runs += np.bincount(values, minlength=256) + np.bincount(
            below[below != mask[rows][: len(below)]], minlength=256
        )
    present = np.flatnonzero(areas[:IGNORE])
    # The largest is the ground that the objects lie on.
    objects = sorted(present.tolist(), key=lambda value: areas[value])[:-1]
    sides = [min(1.0, float(2 * areas[value] / runs[value]) / max(mask.shape)) for value in objects]
    return Objects({int(value): int(areas[value]) for value in present}, sides[-_SAMPLED_OBJECTS:], bool(areas[IGNORE]))
