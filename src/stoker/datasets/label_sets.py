"""Labels that may name several things at once: one-hot columns, lists, and cells such as `cat|dog`."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from stoker.datasets.labels import Found
from stoker.datasets.sources.cells import BETWEEN_COLUMNS, NO_VALUE, are_flags, flag, tidy
from stoker.runtime import syntax

# For each label as the source has it, the names in it.
Sets = dict[str, tuple[str, ...]]

_NUMBER = re.compile(r"\W{0,2}\d+([.,' ]\d{3})*([.,]\d+)?([eE][-+]?\d+)?\D{0,8}")
_PLURAL = re.compile(r"(labels|tags|classes|categories|intents|topics|genres|findings|attributes)$", re.IGNORECASE)


class Reading(NamedTuple):
    sets: Sets
    form: Literal["columns", "lists", "cells", "whole"]
    """One-hot columns, lists in brackets, cells with a separator, or cells that are one name each."""
    is_sure: bool | None = True
    """Whether the cells plainly hold several names. None where they may be single names with a comma or a space."""
    order: tuple[str, ...] = ()
    """That of the names, where the source has one."""


def read_sets(found: Found) -> Reading:
    """The likeliest way in which the labels are sets of names."""
    labels, columns = list(found.counted()), found.source.columns or []
    if len(columns) > 1:
        rows = {label: label.split(BETWEEN_COLUMNS) for label in labels}
        if all(map(are_flags, zip(*rows.values(), strict=True))):
            return _one_hot(rows, list(map(tidy, columns)))
        return Reading({label: _names(cells) for label, cells in rows.items()}, "cells", False)
    filled = [label for label in labels if not NO_VALUE.fullmatch(label)]
    empty: Sets = dict.fromkeys(labels, ())
    lists = {label: listed for label in filled if (listed := _as_list(label)) is not None}
    if lists and found.source.columns is not None and 2 * len(lists) > len(filled):
        widths, items = {len(each) for each in lists.values()}, {item for each in lists.values() for item in each}
        if len(lists) == len(labels) and len(widths) == 1 and min(widths) > 1 and items == {"0", "1"}:
            return _one_hot(lists, list(map(str, range(min(widths)))))
        return Reading(empty | {label: _names(lists.get(label, [label])) for label in filled}, "lists")
    for separator in "|;, ":
        if not any(separator in label for label in filled):
            continue
        sets = {label: _names(label.split(separator)) for label in filled}
        is_sure = _are_several(sets, separator, bool(columns and _PLURAL.search(columns[0])))
        if is_sure is not False or separator != " " or all(label.replace(" ", "").isdecimal() for label in filled):
            return Reading(empty | sets, "cells", is_sure)
    return Reading(empty | {label: (label,) for label in filled}, "whole", False)


def _one_hot(rows: dict[str, list[str]], names: list[str]) -> Reading:
    sets = {
        label: tuple(name for name, cell in zip(names, cells, strict=True) if flag(cell))
        for label, cells in rows.items()
    }
    return Reading(sets, "columns", order=tuple(names))


def _are_several(sets: Sets, separator: str, is_plural: bool) -> bool | None:
    """Names that go together come in other company too. 'Carcinoma, ductal' and 'red car' are single classes."""
    if separator in ", " and all(map(_NUMBER.fullmatch, sets)) and not is_plural:
        return False
    distinct = set(map(frozenset, sets.values()))
    names = frozenset().union(*distinct)
    alone = {name for each in distinct if len(each) == 1 for name in each}
    recur = sum(map(len, distinct)) > len(names)
    is_composed = any(len(each) > 1 and each <= alone for each in distinct)
    if separator == "|":
        return recur or is_plural
    if separator == " ":
        is_likely = len(distinct) > len(names) and (is_composed or is_plural or "".join(names).isdecimal())
        return (is_plural or None) if is_likely else False
    if is_composed or (recur and is_plural):
        return True if is_plural or len(distinct) > len(names) or 2 * len(alone) > len(names) else None
    return None if len(distinct) > len(names) else False


def _as_list(cell: str) -> list[str] | None:
    """As JSON or Python writes one, or NumPy, which leaves out the commas."""
    if not re.fullmatch(r"\[.*\]|\{.*\}|\(.*,.*\)", cell):
        return None
    try:
        items = syntax.literal(re.sub(r"(?<=['\d.]) (?=['\d])", ", ", cell) if "," not in cell else cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return [tidy(item.strip(" '\"")) for item in cell[1:-1].split(",")] if cell[0] == "[" else None
    return [tidy(str(item)) for item in items] if isinstance(items, list | tuple | set) else None


def _names(cells: Collection[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for cell in cells if not NO_VALUE.fullmatch(name := tidy(cell))))
