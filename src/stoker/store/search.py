"""The keys by which runs are filtered, ordered and grouped, as expressions for SQLite."""

import re
from typing import Any

from sqlalchemy import ColumnElement, String, cast, func, null, select

from stoker.spec.run import Spec
from stoker.store.tables import DatasetRow, RunRow

FIELDS = ("id", "name", "user", "state", "kind", "project", "sweep", "priority", "step", "attempts", "created")


def column(key: str) -> ColumnElement[Any]:
    """A run's own field, a dotted key of its spec, or else the last value of a metric."""
    if key in FIELDS:
        return RunRow.__table__.c[key]
    if key == "duration":
        return RunRow.ended - RunRow.started
    if key == "dataset":
        return select(func.min(DatasetRow.name)).where(DatasetRow.id == RunRow.dataset).scalar_subquery()
    if key.partition(".")[0] == "env":
        # Only a run's owner sees these values, and a filter or an order would spell them out to anyone.
        return cast(null(), String)
    if key == "model":
        key = "model.name"
    if re.fullmatch(r"[\w.-]+", key) and key.partition(".")[0] in Spec.model_fields:
        return func.json_extract(RunRow.spec, "$" + "".join(f'."{part}"' for part in key.split(".")))
    return metric(key)


def metric(name: str) -> ColumnElement[Any]:
    """NULL where the last value is not finite. Python writes those as words that SQLite's JSON does not know."""
    summary: ColumnElement[str] = cast(RunRow.summary, String)
    for word in ("NaN", "Infinity", "-Infinity"):
        summary = func.replace(summary, f'": {word}', '": null')
    entries = func.json_each(summary).table_valued("key", "value")
    return select(entries.c.value).where(entries.c.key == name).scalar_subquery()
