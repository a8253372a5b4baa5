"""Label Studio's JSON and JSON-MIN: a list of tasks, measured in percent."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import unquote

import numpy as np

from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.formats.json_stream import items
from stoker.datasets.dense.shapes import (
    Annotation,
    Runs,
    Shape,
    Size,
    box_from,
    corners,
    ellipse,
    number,
    points,
    recorded_size,
    rectangle,
    rotated,
)
from stoker.datasets.sources.walk import is_image

NAME, SUFFIXES, PER_IMAGE, LISTS_IMAGES = "Label Studio", (".json",), False, True

_KINDS = ("rectanglelabels", "polygonlabels", "ellipselabels", "brushlabels", "labels")


def matches(file: LabelFile) -> bool:
    if not re.match(r'\s*\[\s*\{.*"(annotations|completions|annotation_id|original_width)"', file.head, re.DOTALL):
        return False
    return any(annotation.shapes for annotation in islice(read(file, set()), 1000))


def read(file: LabelFile, classes: set[str]) -> Iterator[Annotation]:
    for _, task in items(file.stream()):
        regions = _regions(task)
        annotation = Annotation(_image(task), is_finished=regions is not None)
        for place, region in enumerate(regions or (), 1):
            with annotation.reading(f"task {task.get('id')}, region {place}"):
                size = recorded_size(region.get("original_width"), region.get("original_height"))
                annotation.size = annotation.size or size
                if "keypointlabels" in region:
                    annotation.has_no_area("key point", f"task {task.get('id')}, region {place}")
                elif {"x", "points", "rle"} & region.keys():
                    annotation.add(_shape(region, size))
        yield annotation


def _image(task: dict[str, Any]) -> str:
    texts = [value for value in task.get("data", task).values() if isinstance(value, str)]
    # Local files are served as `?d=path`, and those in a bucket by an address with a signature.
    names = (unquote(text.partition("?d=")[2] or text.partition("?")[0]) for text in texts)
    return next(filter(is_image, names), f"task {task.get('id')}")


def _regions(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Of the last annotation, or the one that is marked as the truth. None if there is none."""
    if "data" not in task:
        return [each for value in task.values() if isinstance(value, list) for each in value if isinstance(each, dict)]
    made = [each for each in task.get("annotations") or task.get("completions") or () if not each.get("was_cancelled")]
    if not made:
        return None
    chosen = next((each for each in made if each.get("ground_truth")), made[-1])
    results = [{**result, **result.get("value", {})} for result in chosen["result"]]
    # A shape, its class and any remarks on it may be several results with one id, each with the coordinates.
    classed = {result.get("id") for result in results if result.keys() & _KINDS}
    return [result for result in results if result.keys() & _KINDS or result.get("id") not in classed - {None}]


def _shape(region: dict[str, Any], size: Size | None) -> Shape:
    label = str(next((region[kind][0] for kind in _KINDS if region.get(kind)), "object"))
    if "rle" in region:
        if not size:
            raise ValueError("it has no original_width")
        return Shape(label, runs=_brush(bytes(region["rle"]), size), is_outline=True)
    if "points" in region:
        return Shape(label, polygons=[points(region["points"]) / 100], is_outline=True, is_relative=True)
    degrees = number(region.get("rotation") or 0)
    if is_round := "radiusX" in region:
        x, y, *radii = corners(region[key] for key in ("x", "y", "radiusX", "radiusY"))
        polygon = ellipse((x, y), radii)
    else:
        x, y, *_ = box = box_from(region[key] for key in ("x", "y", "width", "height"))
        if not degrees:
            return Shape(label, corners(each / 100 for each in box), is_relative=True)
        polygon = rectangle(box)
    # It turns about its x and y, by an angle that is measured in pixels.
    sides = np.array(size or (1, 1))
    polygon = rotated(polygon * sides, degrees, (x, y) * sides) / sides / 100
    return Shape(label, polygons=[polygon], is_outline=is_round, is_relative=True)


def _brush(packed: bytes, size: Size) -> Runs:
    """RGBA values in thi.ng's rle-pack: a header of bit widths, then runs of one value or of several."""
    bits, at = f"{int.from_bytes(packed):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    total, word = take(32), take(5) + 1
    if total != 4 * size[0] * size[1]:
        raise ValueError("its brush strokes do not fit its size")
    widths = [take(4) + 1 for _ in range(4)]
    values, done = np.zeros(total, bool), 0
    while done < total:
        repeats, length = take(1), take(widths[take(2)]) + 1
        values[done : done + length] = take(word) > 127 if repeats else [take(word) > 127 for _ in range(length)]
        done += length
    return Runs.of(values[3::4].reshape(size[1], size[0]))
