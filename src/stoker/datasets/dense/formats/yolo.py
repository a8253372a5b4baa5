"""YOLO: a text file for each image, with a class number and shares of the image's sides on each line."""

from collections.abc import Iterator

import numpy as np

from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.shapes import Annotation, Shape, box_from, is_upright_rectangle, number, points

NAME, SUFFIXES, PER_IMAGE, LISTS_IMAGES = "YOLO", (".txt",), True, False

# Boxes stick out a little. Beyond this the numbers are pixels.
_FURTHEST = 2.0


def matches(file: LabelFile) -> bool:
    return bool(_annotation(file, file.head).shapes)


def read(file: LabelFile, classes: set[str]) -> Iterator[Annotation]:
    classes.update(file.names.values())
    yield _annotation(file, file.text())


def _annotation(file: LabelFile, text: str) -> Annotation:
    annotation = Annotation()
    for place, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.startswith("#"):
            with annotation.reading(f"line {place}"):
                cells = line.replace(", ", " ").split()
                annotation.add(_shape(file, [number(cell) for cell in (cells if cells[1:] else line.split(","))]))
    return annotation


def _shape(file: LabelFile, row: list[float]) -> Shape:
    first, *values = row
    if not first.is_integer() or first < 0 or len(values) < 4:
        raise ValueError("expected a class number and four coordinates")
    label = file.names.get(int(first), str(int(first)))
    visibilities = set(values[6::3])
    is_pose = file.has_keypoints or (len(values) % 3 == 1 and visibilities <= {0, 1, 2} and visibilities != set())
    # A fifth number is a score.
    is_box = len(values) < 6 or is_pose
    if max(map(abs, values[:4] if is_box else values)) > _FURTHEST:
        raise ValueError("expected coordinates from 0 to 1")
    if is_box:
        return Shape(label, box_from(values[:4], centred=True), is_relative=True)
    polygon = points(values[: len(values) // 2 * 2])
    is_parallelogram = len(polygon) == 4 and np.allclose(polygon[0] + polygon[2], polygon[1] + polygon[3], atol=1e-3)
    is_rotated_box = is_parallelogram and not is_upright_rectangle(polygon)
    return Shape(label, polygons=[polygon], is_outline=not is_rotated_box, is_relative=True)
