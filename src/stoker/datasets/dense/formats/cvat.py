"""CVAT for images: one XML file."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.shapes import (
    Annotation,
    Runs,
    Shape,
    corners,
    ellipse,
    number,
    points,
    recorded_size,
    rectangle,
    rotated,
)
from stoker.datasets.names import split_named

NAME, SUFFIXES, PER_IMAGE, LISTS_IMAGES = "CVAT", (".xml",), False, True


def matches(file: LabelFile) -> bool:
    return bool(re.search(r"<annotations[\s>].*<(image|meta)[\s>]", file.head, re.DOTALL))


def read(file: LabelFile, classes: set[str]) -> Iterator[Annotation]:
    with file.stream() as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag == "label" and element.findtext("type", "any") in ("any", "rectangle", "polygon", "mask"):
                classes.add(element.findtext("name", ""))
            elif element.tag == "track":
                raise ValueError("it holds a video's tracks, and is not in the form 'CVAT for images'")
            elif element.tag == "image":
                yield _annotation(element)
                element.clear()


def _annotation(image: ElementTree.Element) -> Annotation:
    size = recorded_size(image.get("width"), image.get("height"))
    annotation = Annotation(image.attrib["name"], size, split_named(image.get("subset", "")))
    # A tag is about the whole image.
    drawn = sorted((each for each in image if each.tag != "tag"), key=lambda each: float(each.get("z_order") or 0))
    for place, element in enumerate(drawn, 1):
        with annotation.reading(f"shape {place}"):
            if shape := _shape(element.tag, element.attrib):
                annotation.add(shape)
            else:
                annotation.has_no_area(element.tag, f"shape {place}")
    return annotation


def _shape(kind: str, values: dict[str, str]) -> Shape | None:
    label, degrees = values["label"], number(values.get("rotation") or 0)
    if kind == "box":
        box = corners(values[key] for key in ("xtl", "ytl", "xbr", "ybr"))
        polygon = rectangle(box)
        return (
            Shape(label, polygons=[rotated(polygon, degrees, polygon.mean(axis=0))]) if degrees else Shape(label, box)
        )
    if kind == "polygon":
        return Shape(label, polygons=[points(re.split("[;,]", values["points"].strip("; ")))], is_outline=True)
    if kind == "ellipse":
        x, y, *radii = corners(values[key] for key in ("cx", "cy", "rx", "ry"))
        return Shape(label, polygons=[rotated(ellipse((x, y), radii), degrees, (x, y))], is_outline=True)
    if kind == "mask":
        left, top, width, height = (round(number(values[key])) for key in ("left", "top", "width", "height"))
        runs = Runs.checked(map(int, values["rle"].split(",")), (width, height), (left, top), False)
        return Shape(label, runs=runs, is_outline=True)
    return None
