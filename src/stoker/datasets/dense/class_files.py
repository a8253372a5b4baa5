"""The files that say what class numbers, mask values and colours stand for."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor

from stoker.datasets.dense.formats.base import LabelFile
from stoker.datasets.dense.inventory import Inventory, name_parts
from stoker.datasets.dense.mask_files import packed
from stoker.datasets.dense.shapes import MALFORMED, class_name
from stoker.datasets.sources.sheets import plain
from stoker.datasets.sources.stores import store_for
from stoker.runtime.errors import NotFoundError, StokerError

_NAMED = re.compile(
    r"_?(obj|meta|id2label|legend|palette|colou?r_?map|categories|notes"
    r"|(predefined_)?(class|classes|labels?)[ _-]?(names|list|map|dict|colou?rs|mapping)?(_seg|_to_value)?)"
)
_LARGEST = 1 << 20
_MOST_NUMBERS = 100_000
_HEX = re.compile(r"#[0-9a-fA-F]{6}")


class Entry(NamedTuple):
    name: str
    value: int | None = None
    colour: int | None = None
    """As `mask_files.packed` has it."""


class ClassFile(NamedTuple):
    path: str
    entries: list[Entry]

    def by_number(self) -> dict[int, str]:
        """Names that have no number count from 0."""
        return {place if entry.value is None else entry.value: entry.name for place, entry in enumerate(self.entries)}

    def contradicts(self, other: "ClassFile") -> bool:
        """Whether a number or a colour has another name there."""
        ours, theirs = (
            {each.colour: each.name for each in file.entries if each.colour is not None} or file.by_number()
            for file in (self, other)
        )
        return any(ours[key] != theirs[key] for key in ours.keys() & theirs.keys())


def yolo_settings(inventory: Inventory) -> tuple[str, dict[str, Any]]:
    """The path and the contents of YOLO's data.yaml, whatever it is called. Empty if there is none."""
    order = "ORDER BY path IS NOT ?, length(folder), stem != 'data', path LIMIT 20"
    for row in inventory.rows(f"suffix IN ('.yaml', '.yml') AND size < {_LARGEST} {order}", inventory.named):
        file = inventory.label_file(row)
        if re.search(r"(?m)^\W*(names|nc)\W*:", file.head):
            return row.path, _yaml(file)
    return "", {}


def find_class_file(inventory: Inventory, given: str | None) -> ClassFile | None:
    """`given` is the spec's `labels`. Otherwise the file is known by its name."""
    if given:
        if not (store := store_for(given)).find(given):
            raise NotFoundError(f"labels: {given} does not exist, or is not a file. Check the path.")
        if not (entries := _entries(LabelFile(given, partial(store.open, given), inventory.encoding))):
            raise StokerError(f"labels: {given} names no classes. Write one on each line, such as 'road' or '3 road'.")
        return ClassFile(given.rpartition("/")[2], entries)
    path, settings = yolo_settings(inventory)
    if entries := list(_from_data(settings.get("names"))):
        return ClassFile(path, entries)
    if isinstance(count := settings.get("nc"), int) and count < _MOST_NUMBERS:
        fallback = ClassFile(path, [Entry(str(number)) for number in range(count)])
    else:
        fallback = None
    for row in inventory.rows(
        f"kind = 'other' AND size BETWEEN 1 AND {_LARGEST} ORDER BY length(folder), suffix = '.json', path"
    ):
        is_named = _NAMED.fullmatch(row.stem) or row.suffix in (".names", ".labels")
        if is_named and row.suffix != ".xml" and (entries := _entries(inventory.label_file(row))):
            return ClassFile(row.path, entries)
    return fallback


def namesakes(inventory: Inventory, file: ClassFile) -> list[ClassFile]:
    """`file` and those of its name in other folders, if there are any. labelImg writes one into each folder."""
    _, stem, suffix = name_parts(file.path)
    rows = inventory.rows(f"kind = 'other' AND stem = ? AND suffix = ? AND size <= {_LARGEST}", stem, suffix)
    found = [ClassFile(row.path, _entries(each)) for row, each in inventory.label_files(rows)]
    others = [each for each in found if each.entries and each != file]
    return [file, *others] if file in found and others else []


def parse_colour(value: Any) -> int | None:
    try:
        channels = ImageColor.getrgb(value) if isinstance(value, str) else value
        return int(packed(np.array([int(each) for each in channels[:3]], np.uint8))) if len(channels) > 2 else None
    except MALFORMED:
        return None


def _yaml(file: LabelFile) -> dict[str, Any]:
    # Slow to load, and few sources have such a file.
    from stoker.spec.text import parse_spec_text

    return parse_spec_text(file.text(), file.path)


def _entries(file: LabelFile) -> list[Entry]:
    name = file.path.lower()
    try:
        if name.endswith(".json"):
            entries = list(_from_data(json.loads(file.text())))
        elif name.endswith((".yaml", ".yml")):
            entries = list(_from_data(_yaml(file)))
        elif name.endswith((".csv", ".tsv", ".xlsx")):
            entries = list(_from_table([cells for _, cells in file.sheet.records()]))
        else:
            lines = [line.strip() for line in file.text().splitlines() if line.strip() and not line.startswith("# ")]
            entries = _from_lines(lines)
    except (*MALFORMED, RecursionError, OSError):
        return []
    # LabelMe's list begins with the name of -1.
    entries = [entry for entry in entries if entry != Entry("__ignore__")]
    return [] if any(re.search(r"\.(jpe?g|png|tiff?)\b", entry.name) for entry in entries) else entries


def _from_lines(lines: list[str]) -> list[Entry]:
    """`road`, `3 road`, `3: road`, `road 128 64 128`, `128 64 128 road`, `#804080 road`, CVAT's `road:128,64,128::`."""
    entries = [_from_cells(re.split(r"[\s,;:=()]+", line.strip(" :;,()")), " ") for line in lines]
    # A name may hold a number, as in `speed limit 30`. Numbers count only where every line has its own.
    keys = [(entry.value, entry.colour) for entry in entries if entry.name]
    has_colours = all(colour is not None for _, colour in keys)
    values = [value for value, _ in keys if value is not None]
    leads = all(line[0].isdecimal() for line in lines)
    has_values = len(set(values)) == len(lines) and len({entry.name for entry in entries}) == len(lines)
    if len(keys) == len(lines) and (has_colours or (has_values and (leads or min(values) <= 1))):
        return entries
    return [Entry(class_name(line)) for line in lines]


def _from_table(rows: list[list[str]]) -> Iterator[Entry]:
    headings = {"name", "class", "classname", "label", "value", "pixelvalue", "id", "r", "color", "colour"}
    has_header = bool(headings & set(map(plain, rows[0])))
    for cells in rows[has_header:]:
        yield _from_cells(re.split(r"[\t,;()\[\]]+\s*", "\t".join(cells)), None)


def _from_cells(cells: list[str], joint: str | None) -> Entry:
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    texts = [cell for cell in cells if cell and not cell.isdecimal() and not _HEX.fullmatch(cell)]
    colour = parse_colour(next((cell for cell in cells if _HEX.fullmatch(cell)), numbers[-3:]))
    name = joint.join(texts) if joint else texts[0]
    return Entry(class_name(name), numbers[0] if len(numbers) in (1, 4) else None, colour)


def _from_data(data: Any) -> Iterator[Entry]:
    """A list of names or of objects, or a mapping between names and numbers or colours."""
    if isinstance(data, dict):
        for key in ("names", "classes", "labels", "categories", "id2label"):
            if isinstance(data.get(key), list | dict):
                yield from _from_data(data[key])
                return
        for key, value in data.items():
            if str(key).isdecimal():
                yield _from_item(value)._replace(value=int(key))
            elif _HEX.fullmatch(str(key)):
                yield Entry(class_name(str(value)), None, parse_colour(key))
            elif isinstance(value, int | dict) or parse_colour(value) is not None:
                fields = value if isinstance(value, dict) else {"id" if isinstance(value, int) else "color": value}
                yield _from_item({**fields, "name": key})
    elif isinstance(data, list):
        yield from map(_from_item, data)


def _from_item(item: Any) -> Entry:
    if not isinstance(item, dict):
        return Entry(class_name(str(item)))

    def first(*keys: str) -> Any:
        return next((item[key] for key in keys if key in item), None)

    name, value = first("name", "title", "label", "class"), first("value", "id", "index")
    if name is None:
        raise ValueError("a class has no name")
    return Entry(
        class_name(str(name)), value if isinstance(value, int) else None, parse_colour(first("color", "colour", "rgb"))
    )
