"""Pascal VOC: an XML file for each image."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from stoker.datasets.dense.boxes import DIFFICULT, PLAIN
from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.shapes import Annotation, Shape, corners, recorded_size

NAME, SUFFIXES, PER_IMAGE, LISTS_IMAGES = "Pascal VOC", (".xml",), True, False


def matches(file: LabelFile) -> bool:
    return bool(re.search(r"<annotation[\s>/]", file.head))


def read(file: LabelFile, classes: set[str]) -> Iterator[Annotation]:
    # labelImg does not always escape an ampersand in a path.
    root = ElementTree.fromstring(re.sub(r"&(?!#?\w+;)", "&amp;", file.text()))
    size = recorded_size(root.findtext("size/width"), root.findtext("size/height"))
    annotation = Annotation(root.findtext("filename"), size)
    # Not `iter`: a person's head and hands are parts, with boxes of their own.
    for place, found in enumerate(root.findall("object"), 1):
        with annotation.reading(f"object {place}"):
            left, top, right, bottom = corners(
                found.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")
            )
            # Pixels count from 1, and both ends are inside. Ends that coincide are a stray click.
            box = (
                min(left, right) - (abs(right - left) > 0),
                min(top, bottom) - (abs(bottom - top) > 0),
                max(left, right),
                max(top, bottom),
            )
            # An end just before the start is how a side of 0 is written.
            if right == left - 1 or bottom == top - 1:
                box = (left, top, left, top)
            is_difficult = (found.findtext("difficult") or "").strip().lower() in ("1", "true")
            annotation.add(Shape(found.findtext("name") or "", box, flag=DIFFICULT if is_difficult else PLAIN))
    yield annotation
