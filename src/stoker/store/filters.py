"""From the text of a filter to a condition on runs. What cannot be read as it was meant is refused."""

import json
import operator
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, get_args

from pydantic import BaseModel
from sqlalchemy import ColumnElement, and_, exists, func, or_, select, true
from sqlalchemy.orm import Session

from stoker.api.runs import Kind, State
from stoker.runtime.errors import StokerError, did_you_mean
from stoker.spec.run import Spec
from stoker.spec.units import parse_seconds
from stoker.store.search import FIELDS, column
from stoker.store.tables import RunRow

_SPELLINGS = {"==": "=", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
_ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_SIGN = "|".join(sorted([*_SPELLINGS, *_ORDERS, "!=", "="], key=len, reverse=True))
_TEST = re.compile(rf"(.*?)\s*({_SIGN})\s*(.*)", re.DOTALL)
_NUMBER = re.compile(r"([-+]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) ?(%?)", re.IGNORECASE | re.ASCII)
_CONSTANTS = {"true": True, "false": False, "null": None}
_TEXT_FIELDS = ("id", "name", "user", "project", "sweep", "dataset")
_CHOICES = {"state": get_args(State), "kind": get_args(Kind)}
# As in a spec, where `optimizer=sgd` is short for `optimizer.name=sgd`.
_SHORT_FOR = {"optimizer": "optimizer.name", "schedule": "schedule.name", "data": "data.path", "tags": "tag"}
_MOST_TERMS = 50
_RUNS_FOR_HINTS = 200

Value = str | float | bool | None


def matching(session: Session, text: str) -> ColumnElement[bool]:
    """The condition that every term holds.

    Args:
        session: For what the runs hold, by which a misspelt key or a value of the wrong kind is told.
        text: Words to find in the name, id, user, project, tags or notes, and tests such as `optimizer.lr < 0.1`.

    Raises:
        StokerError: If a term is incomplete, names a key that does not exist, or could match no value of its key.
    """
    terms = _terms(text)
    if len(terms) > _MOST_TERMS:
        raise _refusal(f"expected up to {_MOST_TERMS} terms, but found {len(terms)}.")
    return and_(true(), *(_condition(session, term) for term in terms))


def labelled(project: str | None, tags: Sequence[str]) -> ColumnElement[bool]:
    """The condition that a run is in this project, if one is named, and has every one of these tags."""
    return and_(RunRow.project == project if project else true(), *map(_has_tag, tags))


def term_for(key: str, value: object) -> str:
    """The term that matches exactly the runs with this value."""
    is_plain = isinstance(value, str) and re.fullmatch(r"[a-zA-Z][\w./-]*", value) and _read(value) == value
    return shlex.quote(f"{key}={value if is_plain else json.dumps(value, ensure_ascii=False)}")


def _terms(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError:
        raise _refusal(f"a quote is not closed in {text!r}.") from None
    terms: list[str] = []
    for word in words:
        test = _TEST.fullmatch(terms[-1]) if terms else None
        goes_on = (not test[3] or word == "%") if test else terms and re.match(_SIGN, word)
        terms.append(terms.pop() + word if goes_on else word)
    # Among plain words these may be part of a phrase.
    has_tests = any(map(_TEST.fullmatch, terms))
    for term in terms:
        if (term.lower() if has_tests else term.swapcase()) in ("or", "||", "|", "not"):
            raise _refusal(f"there is no {term!r}. Every term must hold, and != leaves runs out.")
    return [term for term in terms if (term.lower() if has_tests else term.swapcase()) not in ("and", "&&", "&", ",")]


def _condition(session: Session, term: str) -> ColumnElement[bool]:
    if not (test := _TEST.fullmatch(term)):
        return _mentions(term)
    key, sign, text = test[1], _SPELLINGS.get(test[2], test[2]), test[3]
    if not key or not text:
        raise _refusal(f"expected a key, a sign and a value, as in val/accuracy>0.9, but found {term!r}.")
    is_whole_section = key != "tags" and text.startswith(('"{', "{", "null"))
    key = key if is_whole_section else _SHORT_FOR.get(key, key)
    if key == "tag":
        if sign in _ORDERS:
            raise _refusal(f"a tag takes = or !=, but found {term!r}.")
        return _has_tag(text) if sign == "=" else ~_has_tag(text)
    if key in _TEXT_FIELDS or key in _CHOICES:
        return _compare(column(key), sign, _text_of_field(key, sign, text))
    kind = func.typeof(held := column(key))
    survey = select(kind, func.max(held)).select_from(RunRow).group_by(kind)
    largest = dict(session.execute(survey).all())
    if largest.keys() == {"null"} and not _could_be_held(session, key):
        # A phrase in quotes that happens to hold a sign.
        if " " in key:
            return _mentions(term)
        raise _refusal(f"no run has a setting or a metric named {key!r}.{_hint(session, key)}")
    numbers = [largest[each] for each in ("integer", "real") if each in largest]
    value = _fitting(key, sign, text, max(numbers, default=None), has_texts="text" in largest)
    # To SQLite any text is more than any number.
    return _compare(held, sign, value) & (kind != "text" if sign in _ORDERS else true())


def _has_tag(tag: str) -> ColumnElement[bool]:
    tags = func.json_each(RunRow.tags).table_valued("value")
    return exists().select_from(tags).where(tags.c.value == tag)


def _mentions(word: str) -> ColumnElement[bool]:
    tags = func.json_each(RunRow.tags).table_valued("value")
    texts = (RunRow.name, RunRow.id, RunRow.user, RunRow.project, RunRow.notes)
    is_tag = exists().select_from(tags).where(tags.c.value.icontains(word, autoescape=True))
    return or_(is_tag, *(text.icontains(word, autoescape=True) for text in texts))


def _compare(held: ColumnElement[Any], sign: str, value: Value) -> ColumnElement[bool]:
    test = _ORDERS.get(sign) or (operator.eq if sign == "=" else lambda left, right: left.is_distinct_from(right))
    condition: ColumnElement[bool] = test(held, value)
    return condition


def _text_of_field(key: str, sign: str, text: str) -> Value:
    if key in _CHOICES:
        if sign in _ORDERS or text.lower() not in _CHOICES[key]:
            raise _refusal(f"{key} takes = or != and one of {', '.join(_CHOICES[key])}, but found {sign}{text}.")
        return text.lower()
    value = _read(text)
    if value is None and key in ("project", "sweep", "dataset") and sign not in _ORDERS:
        return None
    return value if isinstance(value, str) else text


def _fitting(key: str, sign: str, text: str, largest: float | None, *, has_texts: bool) -> Value:
    """The value that `text` means for a key. `largest` is the largest number that a run has for it."""
    value = _read(text)
    if isinstance(value, str):
        with suppress(ValueError, OverflowError):
            if key in ("duration", "created"):
                value = parse_seconds(text) or text if key == "duration" else datetime.fromisoformat(text).timestamp()
    if isinstance(value, float) and has_texts and largest is None:
        if sign in _ORDERS:
            raise _refusal(f"the values of {key} are not numbers, so it takes = or !=, but found {sign}.")
        return text
    if isinstance(value, float) and text.endswith("%") and (largest or 0) > 1:
        raise _refusal(
            f"{key} goes up to {largest:g}, so {text} may mean {value:g} or {100 * value:g}. Write one of those."
        )
    is_text_in_vain = isinstance(value, str) and largest is not None and not has_texts
    if is_text_in_vain or (sign in _ORDERS and not isinstance(value, float)):
        is_not_finite = re.fullmatch(r"[-+]?(nan|inf|infinity|∞)", text.lower())
        hint = f" A value that is not finite counts as missing: {key}=null." if is_not_finite else ""
        raise _refusal(f"expected a number after {key}{sign}, but found {text!r}.{hint}")
    return value


def _read(text: str) -> Value:
    if number := _NUMBER.fullmatch(text):
        return float(Decimal(number[1]) / (100 if number[2] else 1))
    if text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text)).encode(errors="replace").decode()
    return _CONSTANTS.get(text.lower(), text)


def _could_be_held(session: Session, key: str) -> bool:
    """Whether it is a field, a key of the spec, or a metric whose last values are all not finite."""
    if key in (*FIELDS, "duration") or key.startswith("env.") or key in _spec_keys(Spec):
        return True
    return session.scalar(select(exists().where(func.instr(RunRow.summary, f"{json.dumps(key)}:") > 0))) or False


def _spec_keys(section: Any, prefix: str = "") -> set[str]:
    if isinstance(section, type) and issubclass(section, BaseModel):
        fields = {f"{prefix}{name}": field.annotation for name, field in section.model_fields.items()}
        return set(fields).union(*(_spec_keys(annotation, f"{key}.") for key, annotation in fields.items()))
    return set().union(*(_spec_keys(each, prefix) for each in get_args(section)))


def _hint(session: Session, key: str) -> str:
    known = {*FIELDS, "duration", "dataset", "tag", *_spec_keys(Spec)}
    newest = select(RunRow.summary, RunRow.spec).order_by(RunRow.created.desc()).limit(_RUNS_FOR_HINTS)
    for summary, spec in session.execute(newest):
        known.update(summary, (f"params.{name}" for name in spec.get("params", ())))
    ending = sorted(each for each in known if re.split(r"[./]", each)[-1] == key.lower())
    return f" Did you mean {' or '.join(map(repr, ending))}?" if ending else did_you_mean(key, known)


def _refusal(problem: str) -> StokerError:
    return StokerError(f"filter: {problem}")
