"""COCO JSON: one file with lists of images, annotations and categories."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from stoker.datasets.dense.boxes import CROWD, PLAIN
from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.formats.json_stream import items
from stoker.datasets.dense.shapes import (
    Annotation,
    Runs,
    Shape,
    box_from,
    is_upright_rectangle,
    points,
    recorded_size,
)

NAME, SUFFIXES, PER_IMAGE, LISTS_IMAGES = "COCO", (".json",), False, True


def matches(file: LabelFile) -> bool:
    if not re.match(r'\s*\{.*"(images|annotations|categories)"\s*:\s*\[', file.head, re.DOTALL):
        return False
    for key, item in items(file.stream()):
        if key == "annotations":
            # Captions and whole images' classes come in this layout too.
            return isinstance(item, dict) and "image_id" in item and bool({"bbox", "segmentation"} & item.keys())
    return False


def read(file: LabelFile, classes: set[str]) -> Iterator[Annotation]:
    images: dict[str, str] = {}
    names: dict[str, str] = {}
    parents = set()
    for key, item in items(file.stream()):
        if key == "images":
            images[str(item["id"])] = name = str(item.get("file_name") or item["coco_url"])
            yield Annotation(name, recorded_size(item.get("width"), item.get("height")))
        elif key == "categories":
            names[str(item["id"])] = str(item.get("name") or item["id"])
            if item.get("supercategory") != item.get("name"):
                parents.add(str(item.get("supercategory")))
    # Roboflow adds a parent of all the others, which no box has.
    classes.update(set(names.values()) - parents)
    yield from _annotations(file, images, names)


def glance(file: LabelFile) -> list[Annotation]:
    """The first few, without their names, which may come at the end of a long file."""
    return list(islice(_annotations(file, {}, {}), 200))


def _annotations(file: LabelFile, images: dict[str, str], names: dict[str, str]) -> Iterator[Annotation]:
    for key, item in items(file.stream()):
        if key == "annotations":
            image = str(item.get("image_id"))
            annotation = Annotation(images.get(image, f"image_id {image} of {file.path}"))
            with annotation.reading(f"annotation {item.get('id')}"):
                category = str(item["category_id"])
                if names and category not in names:
                    raise ValueError(f"no category has the id {category}")
                annotation.add(_shape(item, names.get(category, category)))
            yield annotation


def _shape(item: dict[str, Any], label: str) -> Shape:
    box = box_from(item["bbox"][:4]) if item.get("bbox") else None
    is_crowd = any(item.get(key) in (1, "1") for key in ("iscrowd", "ignore"))
    shape = Shape(label, box, flag=CROWD if is_crowd else PLAIN)
    outline = item.get("segmentation") or []
    if isinstance(outline, dict):
        height, width = outline["size"]
        counts = _unpacked(outline["counts"]) if isinstance(outline["counts"], str) else outline["counts"]
        return shape._replace(runs=Runs.checked(counts, (int(width), int(height)), None, True), is_outline=True)
    parts = outline if all(isinstance(part, list) for part in outline) else [outline]
    polygons = [points(part) for part in parts if len(part) >= 6]
    return shape._replace(polygons=polygons, is_outline=not (box and all(map(is_upright_rectangle, polygons))))


def _unpacked(text: str) -> list[int]:
    """Signed numbers in groups of five bits. From the fourth on, each is the difference from the one two before."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= 1 << shift if code & 16 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
