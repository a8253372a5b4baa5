"""Which picture labels were drawn on: the upright one or the stored pixels, and this size or another.

Label files do not say. A size or a box that fits only one of the two shows a quarter turn, and what such images show
is taken to hold for the others, since one tool labelled them all.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stoker.datasets.dense.drawing import SLACK, Frame, is_alike
from stoker.datasets.dense.shapes import Shape, Size
from stoker.datasets.images.formats import Header
from stoker.datasets.names import counted

UPRIGHT, STORED = "upright", "stored"


class Clues(NamedTuple):
    header: Header
    recorded: Size | None
    """By the label file, or as the size of the mask."""
    reach: tuple[float, float] = (0, 0)
    """How far right and down the shapes go."""
    is_upright: bool = False
    """Whether the mask has a rotation of its own."""

    def fits(self, size: Size) -> bool:
        return self.reach[0] <= size[0] + SLACK and self.reach[1] <= size[1] + SLACK

    def by_shapes(self) -> str | None:
        if self.recorded and sorted(self.recorded) != sorted(self.header.size):
            return None
        return _choice(self.fits(self.header.upright), self.fits(self.header.size))

    def by_size(self) -> str | None:
        if self.is_upright or not self.recorded:
            return UPRIGHT if self.is_upright else None
        return _choice(is_alike(self.recorded, self.header.upright), is_alike(self.recorded, self.header.size))


def reach(shapes: Sequence[Shape]) -> tuple[float, float]:
    ends = [shape.corners()[2:] for shape in shapes if not shape.is_relative and (shape.box or shape.polygons)]
    return float(max((x for x, _ in ends), default=0)), float(max((y for _, y in ends), default=0))


class Frames:
    def __init__(self, asked: str | None, *, has_mask_files: bool) -> None:
        self._asked, self._has_mask_files = asked, has_mask_files
        self._votes: Counter[str] = Counter()
        self._turned: Counter[tuple[str | None, str | None]] = Counter()
        # For the images whose recorded size is a multiple of their own, whether the shapes stick out.
        self._resized: Counter[bool] = Counter()

    def see(self, clues: Clues) -> None:
        if clues.header.orientation != 1:
            self._turned[clues.by_shapes(), clues.by_size()] += 1
            self._votes.update(filter(None, [clues.by_shapes() or clues.by_size()]))
        sizes = (clues.header.size, clues.header.upright)
        if (recorded := clues.recorded) and recorded not in sizes and any(is_alike(recorded, size) for size in sizes):
            self._resized[
                clues.fits(recorded) and not any(clues.fits(size) for size in sizes if is_alike(recorded, size))
            ] += 1

    def of(self, clues: Clues) -> Frame:
        header, recorded = clues.header, clues.recorded
        is_stored = header.orientation != 1 and self._side(clues.by_shapes(), clues.by_size()) == STORED
        frame = Frame(header.size, header.orientation) if is_stored else Frame(header.upright)
        # A recorded size is often just wrong. But if shapes fit only that, the images were shrunk after labelling.
        were_shrunk = 3 * self._resized[True] >= self._resized.total() > 0
        if recorded and were_shrunk and is_alike(recorded, frame.size):
            return frame._replace(size=recorded)
        return frame

    def notes(self) -> Iterator[str]:
        sides: Counter[str] = Counter()
        for clues, count in self._turned.items():
            sides[self._side(*clues)] += count
        if sides[STORED]:
            yield (
                f"The labels of {counted(sides[STORED], 'photo')} with an EXIF rotation were drawn on the stored "
                "pixels, and were turned with them."
            )
        if not self._asked and (unsure := self._turned[None, None]):
            side, other = (STORED, UPRIGHT) if self._side(None, None) == STORED else (UPRIGHT, STORED)
            yield (
                f"For {counted(unsure, 'photo')} with an EXIF rotation, the labels do not show which way up they were "
                f"drawn, and were taken to be on the {side} picture. If the dataset's view shows otherwise, "
                f"set drawn_on={other}."
            )

    def _side(self, by_shapes: str | None, by_size: str | None) -> str:
        # Converters record the size in a file's header, whichever way up the labels are.
        proved = Counter[str]()
        for (shapes, size), count in self._turned.items():
            if shapes and size == by_size:
                proved[shapes] += count
        if self._asked and not (self._has_mask_files and by_size):
            return self._asked
        usual = STORED if self._votes[STORED] > self._votes[UPRIGHT] else UPRIGHT
        return by_shapes or (max(proved, key=proved.__getitem__) if proved else by_size) or usual


def _choice(fits_upright: bool, fits_stored: bool) -> str | None:
    return None if fits_upright == fits_stored else UPRIGHT if fits_upright else STORED
