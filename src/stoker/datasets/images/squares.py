"""The default size of a dataset's squares, and how its images are fitted into them, from a sample of their sides."""

from statistics import median_low

from stoker.spec.data import Resize

PHOTO_SIZE = 224
SMALLEST_SIZE = 4
_CAMERAS = (1, 5 / 4, 4 / 3, 3 / 2, 16 / 9)
_MANY_CAMERAS = 8


def choose_resize(sides: list[tuple[int, int]]) -> Resize:
    """Both keep the whole picture. Padding also keeps shapes, but its bars cost snapshots some accuracy.

    Snapshots come in many sizes, mostly in a camera's proportions. Those of an instrument come in few sizes, and
    cut-outs in any proportion, and in both a shape may be the answer.
    """
    snapshots = [both for both in sides if _is_snapshot(max(both), min(both))]
    return "squash" if len(set(snapshots)) >= _MANY_CAMERAS and 2 * len(snapshots) > len(sides) else "pad"


def choose_size(sides: list[tuple[int, int]], resize: Resize) -> int:
    fitting = [min(both) if resize == "crop" else max(both) for both in sides]
    return max(SMALLEST_SIZE, min(PHOTO_SIZE, median_low(fitting or [PHOTO_SIZE])))


def _is_snapshot(long: int, short: int) -> bool:
    return long > PHOTO_SIZE and any(abs(long / aspect - short) < 0.012 * short for aspect in _CAMERAS)
