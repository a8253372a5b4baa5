"""What every label format boils down to: shapes, each of a class, on an image."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.dense.boxes import DONT_CARE, PLAIN
from stoker.datasets.images.pictures import MOST_PIXELS
from stoker.datasets.names import composed

# Width and height.
Size = tuple[int, int]
Corners = tuple[float, float, float, float]
# What reading a value of the wrong form raises.
MALFORMED = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError, ZeroDivisionError)

_DONT_CARE = re.compile(r"_*(don'?t[ _-]?care|ignore|ignored[ _-]regions?)_*", re.IGNORECASE)
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f]")
_CIRCLE = np.linspace(0, 2 * np.pi, 96, endpoint=False)


class Runs(NamedTuple):
    """A mask as the lengths of its runs, which begin with one of zeros."""

    counts: NDArray[np.int64]
    size: Size
    corner: tuple[int, int] | None = None
    """The left and top of the box that it fills. None if it covers the whole image."""
    by_columns: bool = False

    @classmethod
    def checked(cls, counts: Iterable[Any], size: Size, corner: tuple[int, int] | None, by_columns: bool) -> Self:
        lengths = np.array(list(counts), np.int64)
        if min(size) < 1 or (lengths < 0).any() or not lengths.sum() <= size[0] * size[1] <= MOST_PIXELS:
            raise ValueError("its runs do not fit its size")
        return cls(lengths, size, corner, by_columns)

    @classmethod
    def of(cls, mask: NDArray[np.bool_], corner: tuple[int, int] | None = None) -> Self:
        changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
        return cls(np.diff(changes, prepend=0, append=mask.size), (mask.shape[1], mask.shape[0]), corner)

    def patch(self) -> tuple[int, int, NDArray[np.bool_]]:
        """The left and top of the lines that it touches, and those lines."""
        line = self.size[self.by_columns]
        counts = self.counts[: len(self.counts) // 2 * 2].copy()
        skipped = int(counts[:1].sum()) // line
        counts[:1] -= skipped * line
        flat = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
        lines = np.pad(flat, (0, -len(flat) % line)).reshape(-1, line)
        left, top = self.corner or (0, 0)
        return (left + skipped, top, lines.T) if self.by_columns else (left, top + skipped, lines)


class Shape(NamedTuple):
    label: str
    box: Corners | None = None
    polygons: Sequence[NDArray[np.float64]] = ()
    """Each is [points, 2]."""
    runs: Runs | None = None
    flag: int = PLAIN
    is_outline: bool = False
    """Whether someone traced the object, and did not just draw a box."""
    is_relative: bool = False
    """Whether it is measured in shares of the image's sides, and not in pixels."""

    def corners(self) -> Corners:
        if self.box:
            left, top, right, bottom = self.box
            return min(left, right), min(top, bottom), max(left, right), max(top, bottom)
        if self.runs:
            left, top, patch = self.runs.patch()
            rows, columns = np.flatnonzero(patch.any(axis=1)), np.flatnonzero(patch.any(axis=0))
            if not len(rows):
                return 0, 0, 0, 0
            return left + columns[0], top + rows[0], left + columns[-1] + 1, top + rows[-1] + 1
        points = np.concatenate(self.polygons)
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        return left, top, right, bottom


@dataclass
class Annotation:
    """Some or all of what a file says of one image."""

    image: str | None = None
    """As the file names it."""
    size: Size | None = None
    split: str | None = None
    group: str | None = None
    shapes: list[Shape] = field(default_factory=list)
    problems: list[tuple[str, str]] = field(default_factory=list)
    """What is wrong, and where in the file."""
    is_finished: bool = True
    """False for an image that the file lists, but that nobody has labelled."""
    has_image: bool = False
    """Whether the file holds the image too."""

    def add(self, shape: Shape) -> None:
        label = class_name(shape.label)
        if not label:
            raise ValueError("it has no class")
        if not (shape.box or shape.polygons or shape.runs):
            raise ValueError("it has no coordinates")
        self.shapes.append(shape._replace(label=label, flag=DONT_CARE if _DONT_CARE.fullmatch(label) else shape.flag))

    @contextmanager
    def reading(self, place: str) -> Iterator[None]:
        """One label that is malformed does not cost the image its others."""
        try:
            yield
        except MALFORMED as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            self.problems.append(("a label could not be read, and was left out", f"{place}: {reason:.80}"))

    def has_no_area(self, kind: str, place: str) -> None:
        self.problems.append(("a label is a point, a line or the like, and was left out", f"{place}: {kind:.40}"))


@lru_cache(maxsize=4096)
def class_name(text: str) -> str:
    """One line, without control codes, which a terminal would obey."""
    return composed(" ".join(_CONTROLS.sub(" ", text.encode(errors="replace").decode()).split()))


def number(value: Any) -> float:
    """Tools that follow the locale write a decimal comma."""
    if value is None or value == "":
        raise ValueError("a coordinate is missing")
    try:
        found = float(unicodedata.normalize("NFKC", value).replace(",", ".") if isinstance(value, str) else value)
    except (ValueError, TypeError):
        found = math.nan
    if not abs(found) < 1e9:
        raise ValueError(f"{value!r:.30} is not a coordinate")
    return found


def corners(values: Iterable[Any]) -> Corners:
    left, top, right, bottom = map(number, values)
    return left, top, right, bottom


def box_from(values: Iterable[Any], *, centred: bool = False) -> Corners:
    """From left, top, width and height, or from a centre in place of the first two. A negative side is no side."""
    x, y, width, height = corners(values)
    width, height = max(width, 0), max(height, 0)
    left, top = (x - width / 2, y - height / 2) if centred else (x, y)
    return left, top, left + width, top + height


def points(values: Any) -> NDArray[np.float64]:
    found = np.array(values, np.float64).reshape(-1, 2)
    if not len(found) or not (abs(found) < 1e9).all():
        raise ValueError("its points are not coordinates")
    return found


def recorded_size(width: Any, height: Any) -> Size | None:
    """None where it is missing or 0, as it often is."""
    try:
        size = round(number(width)), round(number(height))
    except ValueError:
        return None
    return size if min(size) > 0 and size[0] * size[1] <= 4 * MOST_PIXELS else None


def rectangle(box: Corners) -> NDArray[np.float64]:
    left, top, right, bottom = box
    return points([left, top, right, top, right, bottom, left, bottom])


def ellipse(centre: Sequence[float], radii: Sequence[float]) -> NDArray[np.float64]:
    return points(np.stack([np.cos(_CIRCLE), np.sin(_CIRCLE)], axis=1) * radii + centre)


def rotated(polygon: NDArray[np.float64], degrees: float, about: Any) -> NDArray[np.float64]:
    """Clockwise, as the image is seen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points((polygon - about) @ np.array([[cos, sin], [-sin, cos]]) + about)


def is_upright_rectangle(polygon: NDArray[np.float64]) -> bool:
    return all(len(set(values)) <= 2 for values in polygon.T.tolist())
