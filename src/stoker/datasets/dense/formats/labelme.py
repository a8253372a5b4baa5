"""LabelMe: a JSON file for each image, which may hold the image too."""

import json
import math
import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.mask_files import read_mask
from stoker.datasets.dense.shapes import Annotation, Runs, Shape, ellipse, points, recorded_size, rectangle
from stoker.datasets.images.pictures import UnreadableImage

NAME, SUFFIXES, PER_IMAGE, LISTS_IMAGES = "LabelMe", (".json",), True, False


def matches(file: LabelFile) -> bool:
    return bool(re.match(r'\s*\{.*("shapes"\s*:\s*\[|"imageData"\s*:)', file.head, re.DOTALL))


def read(file: LabelFile, classes: set[str]) -> Iterator[Annotation]:
    stored = json.loads(file.text())
    size = recorded_size(stored.get("imageWidth"), stored.get("imageHeight"))
    annotation = Annotation(str(stored.get("imagePath") or ""), size, has_image=bool(stored.get("imageData")))
    # The parts of an object that something hides in the middle share a group.
    groups: dict[tuple[str, str], int] = {}
    for place, found in enumerate(stored["shapes"], 1):
        with annotation.reading(f"shape {place}"):
            kind = str(found.get("shape_type") or "polygon").strip().lower()
            if not (shape := _shape(kind, found)):
                annotation.has_no_area(kind, f"shape {place}")
            elif kind != "polygon" or found.get("group_id") is None:
                annotation.add(shape)
            elif (group := (shape.label, str(found["group_id"]))) in groups:
                first = annotation.shapes[groups[group]]
                annotation.shapes[groups[group]] = first._replace(polygons=[*first.polygons, *shape.polygons])
            else:
                annotation.add(shape)
                groups[group] = len(annotation.shapes) - 1
    yield annotation


def embedded_image(file: LabelFile) -> bytes:
    try:
        return b64decode(json.loads(file.text())["imageData"])
    except (ValueError, TypeError):
        return b"damaged"


def _shape(kind: str, found: dict[str, Any]) -> Shape | None:
    label, given = str(found["label"] or ""), points(found["points"])
    if kind == "rectangle":
        box = Shape(label, polygons=[given]).corners()
        return Shape(label, box, [rectangle(box)])
    if kind == "circle":
        polygon = ellipse(given[0], [math.dist(given[0], given[1])] * 2)
        return Shape(label, polygons=[polygon], is_outline=True)
    if kind == "mask":
        try:
            mask = read_mask(b64decode(found["mask"])).values
        except UnreadableImage as error:
            raise ValueError(str(error)) from None
        left, top = given.min(axis=0)
        return Shape(label, runs=Runs.of(mask > 0, (int(left), int(top))), is_outline=True)
    if kind in ("polygon", "rotation", "oriented_rectangle"):
        return Shape(label, polygons=[given], is_outline=kind == "polygon")
    return None
