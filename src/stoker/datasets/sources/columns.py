"""Which columns of a table hold the labels, the split and the group."""

import csv
import posixpath
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from stoker.datasets import groups
from stoker.datasets.names import some, split_named
from stoker.datasets.sources.cells import NO_VALUE, are_flags
from stoker.datasets.sources.sheets import plain
from stoker.runtime.errors import StokerError, did_you_mean
from stoker.spec.data import DataSpec

LABEL_NAMES = (
    *("label", "class", "labelname", "classname", "labels", "category", "target"),
    *("classes", "categories", "labeltext", "categoryname", "findinglabels"),
)
_SPLIT_NAMES = ("split", "set", "subset", "partition", "dataset", "usage")
# Columns that say which input a row is. They are labels only if nothing else is.
_NO_LABEL_NAMES = ("group", "id", "imageid", "fileid", "sampleid", "row", "index", "idx", "unnamed:0")
# A lone column under such a heading, or in a file of such a name, plainly holds labels.
_KINDS = re.compile(r"label|class|species|genus|breed|diagnosis|disease|finding|grade|tags|groundtruth")
_REMARKS = re.compile(r"(note|remark|comment|description|caption|url|licen[cs]e)s?")
_NUMERIC = re.compile(r"[-+\N{MINUS SIGN}$€£¥ .,]*\d")


class Columns(NamedTuple):
    """Places in a row."""

    labels: list[int]
    """Empty if no column is left for them."""
    split: int | None
    group: int | None
    is_plain: bool
    """Whether the labels' columns were named, or say what they are."""
    notes: list[str]


def choose_columns(
    location: str,
    header: list[str],
    sample: Sequence[Sequence[str]],
    spec: DataSpec,
    inputs: Collection[int],
    expected: Sequence[str] = (),
) -> Columns:
    """Tell a table's columns apart, by the spec, by their headings and by their cells.

    Args:
        location: The table, for messages.
        header: Its headings.
        sample: Some rows, each as wide as the header.
        spec: Its `label_column` and `group` may name columns.
        inputs: The places of the columns that hold the input, such as its path.
        expected: The labels' columns, if the spec names none and the table has them all.

    Raises:
        StokerError: If a named column is absent, or several could hold the labels.
    """
    headings = list(map(plain, header))

    def named(*names: str) -> list[int]:
        return [at for name in names for at, heading in enumerate(headings) if heading == plain(name)]

    def cells(at: int) -> list[str]:
        return [row[at] for row in sample]

    # A column with no heading is a row number, or the room after a last delimiter.
    free = [at for at, heading in enumerate(header) if heading and at not in inputs]
    # Among one-hot columns, `set` or `subject` is one more class.
    flags = [at for at in free if are_flags(cells(at))]
    flags = flags if len(flags) > 1 else []
    splits = (at for at in named(*_SPLIT_NAMES) if at not in flags)
    split = next((at for at in splits if headings[at] in _SPLIT_NAMES[:4] or all(map(split_named, cells(at)))), None)
    free = [at for at in free if at != split]

    asked = spec.label_column or []
    if isinstance(asked, str):
        # Typed text stays text, since a heading may hold commas and brackets. Only the table tells it from a list.
        listed = next(csv.reader([re.sub(r"^\[(.+)\]$", r"\1", asked)], skipinitialspace=True))
        asked = [asked] if named(asked) else listed
    if absent := next((name for name in asked if not named(name)), None):
        columns, hint = some(filter(None, header)), did_you_mean(absent, header)
        raise StokerError(f"label_column: {location} has no column '{absent}', only {columns}.{hint}")
    asked = asked or (list(expected) if all(map(named, expected)) else [])
    known = named(*asked) if asked else [at for at in named(*LABEL_NAMES) if at in free]

    others = [*inputs, *known, *flags, *(free if len(free) == 1 else ())]
    group = groups.group_column(header, spec.group, exclude=others)
    notes = [groups.noted(header[group])] if group is not None and not spec.group else []
    free = [at for at in free if at != group]
    if not asked and len(known) > 1 and _say_the_same(list(map(cells, known))):
        # A class's number and its name: the name is what people want to read.
        known = [min(known, key=lambda at: all(map(_NUMERIC.match, cells(at))))]
    if len(known) == max(1, len(asked)) or not free:
        return Columns(known, split, group, True, notes)

    left = [at for at in free if len(free) == 1 or at not in named(*_NO_LABEL_NAMES)]
    left = [at for at in left if not _REMARKS.fullmatch(headings[at])] or left
    is_one_hot = len(left) > 1 and all(at in flags for at in left)
    # Several columns go together only if they all hold numbers.
    are_numbers = all(_NUMERIC.match(cell) or NO_VALUE.fullmatch(cell) for at in left for cell in cells(at)[:1])
    if left and not known and (len(left) == 1 or is_one_hot or are_numbers):
        taken = f"column{'s' * (len(left) > 1)} {some(header[at] for at in left)}"
        is_said = len(left) == 1 and bool(_KINDS.search(f"{headings[left[0]]} {plain(posixpath.basename(location))}"))
        return Columns(
            left, split, group, is_one_hot or is_said, [f"Took the labels from the {taken} of {location}.", *notes]
        )
    raise StokerError(
        f"{location} has the columns {some(filter(None, header))}. Name the one that holds the class with "
        "label_column=NAME, or those that hold labels or numbers to predict with label_column=[A,B]."
    )


def _say_the_same(columns: list[list[str]]) -> bool:
    pairs = set(zip(*columns, strict=True))
    return len(pairs) > 1 and all(len(set(column)) == len(pairs) for column in columns)
