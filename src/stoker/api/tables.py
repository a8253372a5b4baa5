"""Runs grouped by their settings, with the mean and spread of each metric."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from stoker.api.base import Value

TableFormat = Literal["md", "csv", "latex"]


class MetricSpread(TypedDict):
    # None if no run has a finite value.
    mean: Value | None
    # The sample standard deviation, which one run does not have.
    std: Value | None
    # How many runs have a finite value, if not all do.
    runs: NotRequired[int]


class TableRow(TypedDict):
    settings: dict[str, Any]
    # Those that finished at their full length. No other run counts.
    runs: int
    metrics: dict[str, MetricSpread]
    # How many others there are, by the reason, such as "failed" or "stopped early".
    left_out: NotRequired[dict[str, int]]


class TableGroup(TypedDict):
    row: TableRow
    # The row as people read it, under the table's `head`.
    cells: list[str]
    label: str
    # The ids of the runs that count, unless they are too many to draw.
    counted: list[str]
    # The filter terms that select the group, where there are such.
    terms: str | None


class Table(TypedDict):
    # The settings that tell its rows apart, and others that it could be grouped by.
    keys: list[str]
    other_keys: list[str]
    # Those that have a column, and all that its runs have.
    metrics: list[str]
    all_metrics: list[str]
    head: list[str]
    groups: list[TableGroup]
    # What the figures are, and what is not in them, in sentences.
    notes: list[str]
    # The table in the format that was asked for.
    text: str | None
