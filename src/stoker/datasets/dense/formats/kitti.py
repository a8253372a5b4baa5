"""KITTI: a text file for each image, with a class and 14 numbers on each line."""

import re
from collections.abc import Iterator

from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.shapes import Annotation, Shape, corners

NAME, SUFFIXES, PER_IMAGE, LISTS_IMAGES = "KITTI", (".txt",), True, False

# A class may hold spaces, and a last number may be a score. The calibration files beside them have names with colons.
_LINE = re.compile(r"([^:]+?)((?:\s+[-+]?[\d.][\d.eE+-]*){14,15})")
_LONGEST_LINE = 1000


def matches(file: LabelFile) -> bool:
    return any(shape.box and max(shape.box) > 2 for shape in _annotation(file.head).shapes)


def read(file: LabelFile, classes: set[str]) -> Iterator[Annotation]:
    yield _annotation(file.text())


def _annotation(text: str) -> Annotation:
    annotation = Annotation()
    for place, line in enumerate(text.splitlines(), 1):
        if line.strip():
            with annotation.reading(f"line {place}"):
                if len(line) > _LONGEST_LINE or not (found := _LINE.fullmatch(line.strip())):
                    raise ValueError("expected a class and 14 numbers")
                annotation.add(Shape(found[1], corners(found[2].split()[3:7])))
    return annotation
