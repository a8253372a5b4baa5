"""Groups of runs as a table: each metric's mean and spread, and what is not in them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from stoker.api.tables import MetricSpread, Table, TableFormat, TableRow
from stoker.runtime.errors import StokerError, did_you_mean
from stoker.runtime.metric_names import as_spelled, meaning
from stoker.server.comparison import formats
from stoker.server.comparison.bands import MOST_RUNS
from stoker.server.comparison.groups import Group, Grouping, group
from stoker.server.comparison.selection import Entry
from stoker.spec.run import Spec
from stoker.store.filters import term_for
from stoker.store.search import FIELDS
from stoker.store.spread import spread

_USUAL_COLUMNS = 6
_NOT_RESULTS = ("cpu/", "gpu/", "speed/", "train/lr")
_NAMED = 8
# A filter would read these otherwise than a table does.
_NO_TERMS = {"command", "tags", "env"}


def make_table(
    entries: Sequence[Entry],
    taken: str,
    by: Sequence[str],
    metrics: Sequence[str],
    format: TableFormat | None,
    limit: int | None,
) -> Table:
    """Group runs and sum up each group.

    Args:
        entries: The runs, with their values.
        taken: In words, which values those are.
        by: The keys to group by. By default, every setting that differs.
        metrics: Those to give. By default all that are results, of which a few get a column.
        format: To write it in too.
        limit: Keep only this many groups, the largest.
    """
    grouping, known = group(entries, by), _metric_names(entries)
    metrics = [as_spelled(name, known) for name in metrics]
    for name in metrics:
        if entries and name not in known:
            raise StokerError(f"metric: none of these runs has {name!r}.{did_you_mean(name, known)}")
    given = list(dict.fromkeys(metrics)) or [name for name in known if not name.startswith(_NOT_RESULTS)]
    shown = given if metrics or format == "csv" else given[:_USUAL_COLUMNS]
    largest = sorted(grouping.groups, key=lambda each: -len(each.entries))[:limit]
    groups = sorted(largest, key=lambda each: list(map(_place, each.settings.values())))
    rows = [_row(each, given) for each in groups]
    head, cells = formats.readable(grouping.keys, shown, rows)
    notes = _notes(grouping, rows, taken, shown)
    if len(groups) < len(grouping.groups):
        notes.append(f"These are the {len(groups):,} largest of {len(grouping.groups):,} groups.")
    if len(shown) < len(given):
        notes.append(f"Without a column: {_some(given[len(shown) :])}.")
    return {
        "keys": grouping.keys,
        "other_keys": [key for key in grouping.varying if key not in grouping.keys],
        "metrics": shown,
        "all_metrics": known,
        "head": head,
        "groups": [
            {
                "row": row,
                "cells": line,
                "label": _label(each, line),
                "counted": [entry.id for entry in each.counted] if row["runs"] <= MOST_RUNS else [],
                "terms": _terms(each) if by else None,
            }
            for each, row, line in zip(groups, rows, cells, strict=True)
        ],
        "notes": notes,
        "text": format and formats.written(format, grouping.keys, shown, rows),
    }


def _metric_names(entries: Sequence[Entry]) -> list[str]:
    """What the runs are judged by comes first, then other results on held-out data."""
    judges = {meaning(judge) for judge in {entry.spec.get("best.metric") for entry in entries} if judge}
    names = set[str]().union(*(entry.values for entry in entries))
    measures = {judge.partition(" ")[2] for judge in judges}

    def place(name: str) -> tuple[bool, bool, bool, bool, str]:
        split, _, measure = meaning(name).partition(" ")
        is_other = meaning(name) not in judges
        return is_other, name.startswith(_NOT_RESULTS), split == "train", measure not in measures, name

    return sorted(names, key=place)


def _place(value: Any) -> tuple[int, float, str]:
    if isinstance(value, int | float):
        return 1, value, ""
    return (0, 0, "") if value is None else (2, 0, str(value))


def _row(group: Group, names: Sequence[str]) -> TableRow:
    counted, metrics = group.counted, dict[str, MetricSpread]()
    for name in names:
        if values := [entry.values[name] for entry in counted if name in entry.values]:
            finite = list(filter(math.isfinite, values))
            mean, std = spread(finite) if finite else (None, None)
            metrics[name] = {"mean": mean, "std": std}
            if len(finite) < len(counted):
                metrics[name]["runs"] = len(finite)
    row: TableRow = {"settings": group.settings, "runs": len(counted), "metrics": metrics}
    if left_out := Counter(entry.shortfall for entry in group.entries if entry.shortfall):
        row["left_out"] = dict(left_out)
    return row


def _label(group: Group, cells: Sequence[str]) -> str:
    """A legend has little room, so the keys that are not set go last."""
    pairs = sorted(zip(group.settings, cells, strict=False), key=lambda pair: group.settings[pair[0]] is None)
    return ", ".join(f"{key.removeprefix('params.')}={text}" for key, text in pairs) or "all"


def _terms(group: Group) -> str | None:
    is_exact = all(
        (key in FIELDS or key.partition(".")[0] in Spec.model_fields.keys() - _NO_TERMS)
        and not (isinstance(value, list | dict) or Spec.section(key))
        for key, value in group.settings.items()
    )
    return " ".join(term_for(key, value) for key, value in group.settings.items()) if is_exact else None


def _notes(grouping: Grouping, rows: Sequence[TableRow], taken: str, shown: Sequence[str]) -> list[str]:
    over = _some([*grouping.pooled, *grouping.repeats])
    notes = [f"Mean ± sample standard deviation of the runs' {taken}{over and f', over {over}'}."]
    if left_out := sum((Counter(row.get("left_out", {})) for row in rows), Counter[str]()):
        notes.append(f"Left out: {formats.left_out(left_out)}.")
    if short := [name for name in shown if any("runs" in row["metrics"].get(name, {}) for row in rows)]:
        notes.append(f"Some runs have no finite {_some(short)}. Where a mean is of fewer runs, n says how many.")
    codes = {entry.fields["code"] for each in grouping.groups for entry in each.counted} - {None}
    if len(codes) > 1 and "code" not in (*grouping.keys, *grouping.pooled):
        notes.append("The rows also differ in their code. `stoker diff` shows how, for any two runs.")
    if grouping.duplicates:
        notes.append(f"Runs with the settings and seed of another: {grouping.duplicates:,}. They count as repeats.")
    return notes


def _some(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
