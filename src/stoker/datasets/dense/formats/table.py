"""A table with a row for each box. There is no standard, so its columns are known by their usual names."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from stoker.datasets.dense.boxes import CROWD, DIFFICULT, PLAIN
from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.shapes import Annotation, Shape, box_from, corners, recorded_size
from stoker.datasets.groups import group_column, noted
from stoker.datasets.names import split_named
from stoker.datasets.sources.sheets import plain
from stoker.datasets.sources.walk import is_image

NAME, SUFFIXES, PER_IMAGE, LISTS_IMAGES = "CSV", (".csv", ".tsv", ".xlsx"), False, False

_IMAGE = "filename file imagename imagepath filepath path image imageid img imgname frame id name"
_LABEL = "class classname label labelname category categoryname name type object classid labelid categoryid target"
_CORNERS = ("xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom", "xtl ytl xbr ybr")
_STARTS = ("bboxx bboxy", "xmin ymin", "left top", "x y")
_CENTRES = ("xcenter ycenter", "xcentre ycentre", "centerx centery", "cx cy", "xc yc")
_SIDES = ("bboxwidth bboxheight", "bboxw bboxh", "boxwidth boxheight", "w h", "width height")
_NUMBER = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?")


class _Columns(NamedTuple):
    line: int
    """That of the header."""
    image: int
    box: list[int]
    form: str = "corners"
    label: int | None = None
    size: list[int] | None = None
    split: int | None = None
    crowd: int | None = None
    difficult: int | None = None


def matches(file: LabelFile) -> bool:
    return _columns(file) is not None


def read(file: LabelFile, classes: set[str]) -> Iterator[Annotation]:
    columns = _columns(file)
    assert columns
    header, group = None, None
    for line, cells in file.sheet.records():
        if line == columns.line:
            header, group = (
                cells,
                group_column(cells, file.group, {columns.image, -1 if columns.label is None else columns.label}),
            )
            if group is not None and not file.group:
                file.sheet.notes.append(noted(cells[group]))
        elif line > columns.line and cells != header:
            by_place: dict[int | None, str] = dict(enumerate(cells))
            yield replace(_annotation(by_place, columns, line, file.names), group=by_place.get(group) or None)


def _annotation(cells: dict[int | None, str], columns: _Columns, line: int, names: dict[int, str]) -> Annotation:
    size = recorded_size(*map(cells.get, columns.size)) if columns.size else None
    annotation = Annotation(cells.get(columns.image) or f"line {line}", size, split_named(cells.get(columns.split, "")))
    values = [cells.get(place, "") for place in columns.box]
    # An image's name alone says that it shows no object.
    if all(value.lower() in ("", "nan", "[]") for value in values):
        return annotation
    with annotation.reading(f"line {line}"):
        numbers = corners(values if len(values) == 4 else _NUMBER.findall(values[0]))
        box = numbers if columns.form == "corners" else box_from(numbers, centred=columns.form == "centre")
        is_relative = max(numbers) <= 1 and not all(each.is_integer() for each in numbers)
        flags = ((CROWD, columns.crowd), (DIFFICULT, columns.difficult))
        flag = next((flag for flag, place in flags if cells.get(place, "").lower() in ("1", "true")), PLAIN)
        label = "object" if columns.label is None else cells.get(columns.label, "")
        label = names.get(int(label), label) if label.isdecimal() else label
        annotation.add(Shape(label, box, flag=flag, is_relative=is_relative))
    return annotation


def _columns(file: LabelFile) -> _Columns | None:
    head = list(islice(file.sheet.records(), 100))
    for line, cells in head[:10]:
        if columns := _named_columns(line, list(map(plain, cells))):
            return columns
    # keras-retinanet's has no header.
    rows = [(line, cells) for line, cells in head if is_image(cells[0])]
    boxes = [cells for _, cells in rows if any(cells[1:])]
    is_headless = not any(sum(map(bool, cells)) > 4 for line, cells in head if rows and line < rows[0][0])
    if is_headless and boxes and sum(map(_is_box_and_class, boxes)) > 0.8 * len(boxes):
        return _Columns(rows[0][0] - 1, 0, [1, 2, 3, 4], label=5)
    return None


def _is_box_and_class(cells: list[str]) -> bool:
    try:
        left, top, right, bottom = corners(cells[1:5])
    except ValueError:
        return False
    has_class = len(cells) > 5 and not any(cells[6:]) and not re.fullmatch(r"|-?\d*[.,]\d+", cells[5])
    return has_class and left <= right and top <= bottom


def _named_columns(line: int, header: list[str]) -> _Columns | None:
    def first(names: str, but: int | None = None) -> int | None:
        return next(
            (header.index(name) for name in names.split() if name in header and header.index(name) != but), None
        )

    def group(*choices: str) -> list[int]:
        found = (names.split() for names in choices if set(names.split()) <= set(header))
        return [header.index(name) for name in next(found, [])]

    if (image := first(_IMAGE)) is None:
        return None
    label = first(_LABEL, but=image)
    if box := group(*_CORNERS):
        form = "corners"
    elif box := group("bbox"):
        form = "start"
    # Without a class, a point and two lengths may as well be measurements.
    elif label is not None and (sides := group(*_SIDES)) and (point := group(*_CENTRES) or group(*_STARTS)):
        form, box = "centre" if group(*_CENTRES) else "start", point + sides
    else:
        return None
    # In TensorFlow's tutorials, width and height are the image's.
    size = group("imagewidth imageheight", "imgwidth imgheight", "width height")
    others = first("split set subset"), first("iscrowd isgroupof"), first("difficult")
    return _Columns(line, image, box, form, label, None if set(size) <= set(box) else size, *others)
