"""Filters, orders and groups over runs, all of them done by SQLite."""

import json
import operator
import re
import shlex
from typing import Any

from sqlalchemy import ColumnElement, String, and_, cast, exists, func, null, or_, select, true

from stoker.runtime.errors import StokerError
from stoker.spec.run import Spec
from stoker.store.tables import DatasetRow, RunRow

_FIELDS = ("id", "name", "user", "state", "kind", "sweep", "priority", "step", "attempts", "created")
_TESTS = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "!=": lambda left, right: left.is_distinct_from(right),
    "=": operator.eq,
}
_TERM = re.compile(rf"(.+?)({'|'.join(_TESTS)})(.*)", re.DOTALL)
_MOST_TERMS = 50


def column(key: str) -> ColumnElement[Any]:
    """A run's own field, a dotted key of its spec, or else the last value of a metric."""
    if key in _FIELDS:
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


def matching(text: str) -> ColumnElement[bool]:
    """Every term must hold: a word in the name, id, user, tags or notes, or a test such as `optimizer.lr<0.1`."""
    try:
        terms = shlex.split(text)
    except ValueError:
        raise StokerError(f"filter: a quote is not closed in {text!r}.") from None
    if len(terms) > _MOST_TERMS:
        raise StokerError(f"filter: expected up to {_MOST_TERMS} terms, but found {len(terms)}.")
    return and_(true(), *map(_condition, terms))


def term_for(key: str, value: object) -> str:
    """The term that matches exactly the runs with this value."""
    is_plain = isinstance(value, str) and _read(value) == value
    return shlex.quote(f"{key}={value if is_plain else json.dumps(value)}")


def _condition(term: str) -> ColumnElement[bool]:
    tags = func.json_each(RunRow.tags).table_valued("value")
    if not (match := _TERM.fullmatch(term)):
        texts = (RunRow.name, RunRow.id, RunRow.user, RunRow.notes)
        is_tag = exists().select_from(tags).where(tags.c.value.icontains(term, autoescape=True))
        return or_(is_tag, *(text.icontains(term, autoescape=True) for text in texts))
    key, sign, text = match.groups()
    if key == "tag" and sign in ("=", "!="):
        has_it = exists().select_from(tags).where(tags.c.value == text)
        return has_it if sign == "=" else ~has_it
    value = text if key in ("id", "name", "user") else _read(text)
    if sign not in ("=", "!=") and (value is None or isinstance(value, bool)):
        raise StokerError(f"filter: expected a number after {key}{sign}, but found {text!r}.")
    condition: ColumnElement[bool] = _TESTS[sign](column(key), value)
    return condition


def _read(text: str) -> str | float | bool | None:
    if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text):
        return float(text)
    if text in ("true", "false", "null") or re.fullmatch(r'"[^"\\\x00-\x1f]*"', text):
        value: str | bool | None = json.loads(text)
        return value
    return text
