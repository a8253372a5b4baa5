"""From the text in a form's fields to a spec's values, and back. Neither way loses anything, not even a mistake."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from stoker.runtime.errors import StokerError
from stoker.server.forms.fields import form_fields
from stoker.spec.base import Problem, SpecError
from stoker.spec.run import Spec
from stoker.spec.sweep import fold_comma_lists
from stoker.spec.text import LENGTHS, SHORT_FOR, Choices, Spellings, apply_overrides, decimal_comma, parse_value

_SPACE = "search.space"


def values_of(fields: Mapping[str, str]) -> tuple[dict[str, Any], list[Problem]]:
    """Each field is read like an override. Text that cannot be read stays in the values as it is, and has a problem."""
    values: dict[str, Any] = {}
    problems = []
    for key in sorted((key for key in fields if fields[key].strip()), key=_place):
        value: Any = fields[key].strip()
        try:
            value = _read_field(key, value)
        except SpecError as error:
            problems += error.problems
        try:
            # Without the overrides' rule that epochs replace steps: in a form, both are in sight.
            values = apply_overrides(values, {key: value}) if "." in key else values | {key: value}
        except SpecError as error:
            problems += error.problems
    return values | fold_comma_lists(values), problems


def fields_of(values: Mapping[str, Any], spelled: Spellings) -> dict[str, str]:
    """The inverse of `values_of`. A list in the search space goes back to its own field, where it can."""
    flat = deepcopy(dict(_flattened(values)))
    space = flat.get(_SPACE)
    for key, listed in list(space.items()) if isinstance(space, dict) else ():
        if isinstance(listed, list) and len(listed) > 1 and (moved := _in_its_field(flat, key, Choices(listed))):
            flat |= moved
            del flat[_SPACE][key]
    texts = {key: _field_text(key, value, spelled) for key, value in flat.items()}
    return {key: _as_json(flat[key]) if text is None else text for key, text in texts.items()}


def typed_params(fields: Mapping[str, str]) -> list[str]:
    """As overrides, from which their spellings can be taken."""
    lines = ((key, line.partition("=")) for key in ("params", _SPACE) for line in fields.get(key, "").splitlines())
    return [f"{key}.{name.strip()}={text.strip()}" for key, (name, equals, text) in lines if equals]


def _place(key: str) -> tuple[int, str]:
    """A whole section, as in `augment: none`, comes before the keys that are set in it."""
    within = (place for place, each in enumerate(form_fields()) if f"{each}.".startswith(f"{key}."))
    return next(within, len(form_fields())), key


def _shape(key: str) -> str:
    return form_fields()[key]["shape"] if key in form_fields() else "value"


def _read_field(key: str, text: str) -> Any:
    with suppress(ValueError, RecursionError):
        # A field that takes its text as typed, such as a command, could otherwise hold no list and no line break.
        if text[0] in '"[{' and not _is_plain(key, value := json.loads(text)):
            return value
    if _shape(key) == "mapping" and not text.startswith("{"):
        return _read_lines(key, text)
    if _shape(key) == "fraction" and re.fullmatch(r"0,\d+", text):
        raise decimal_comma(key, text)
    return parse_value(key, text)


def _is_plain(key: str, value: Any) -> bool:
    """Whether it is text that needs no quotes."""
    with suppress(StokerError):
        return isinstance(value, str) and _fits_a_field(value) and _read_field(key, value) == value
    return False


def _fits_a_field(text: str) -> bool:
    return bool(text) and text == text.strip() and text.isprintable()


def _read_lines(key: str, text: str) -> Any:
    overrides = {}
    for line in filter(str.strip, text.split("\n")):
        name, equals, typed = map(str.strip, line.partition("="))
        if not equals or not all(name.split(".")):
            raise SpecError.at(key, f"expected name=value on each line, but found {line!r:.80}.")
        if (dotted := f"{key}.{name}") in overrides:
            raise SpecError.at(dotted, "is given twice. Remove one.")
        overrides[dotted] = parse_value(dotted, typed)
    return reduce(getitem, key.split("."), apply_overrides({}, overrides))


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        inner = {SHORT_FOR[key]: value} if key in SHORT_FOR and isinstance(value, str) else value
        if Spec.section(key) and isinstance(inner, dict):
            given = {f"{key}.{name}": each for name, each in inner.items() if each is not None}
            # An empty section is not an absent one.
            yield from given.items() or [(key, "none" if key == "augment" else {})]
        elif value is not None:
            yield key, value


def _in_its_field(flat: Mapping[str, Any], key: str, choices: Choices) -> dict[str, Any] | None:
    """The field that would hold a swept key, with its value then. None if it cannot hold that."""
    value: Any
    field, value, params = key, choices, flat.get("params", {})
    if key.startswith("params.") and isinstance(params, dict):
        field, value = "params", params | {key.removeprefix("params."): choices}
    replaces_another = key in LENGTHS and flat.keys() & (LENGTHS - {key})
    is_held = field in form_fields() and field != _SPACE and _field_text(field, value, {})
    return {field: value} if is_held and not replaces_another else None


def _field_text(key: str, value: Any, spelled: Spellings) -> str | None:
    """The plainest text that is read as this very value. None if there is none."""
    if _shape(key) != "mapping" or not isinstance(value, dict):
        texts = filter(_fits_a_field, _ways_to_type(key, value, spelled))
        return next((text for text in texts if _reads_as(_read_field, key, text, value)), None)
    lines = []
    for name, each in value.items():
        ways = _ways_to_type(dotted := f"{key}.{name}", each, spelled)
        lines.append(f"{name}={next((way for way in ways if _reads_as(parse_value, dotted, way, each)), '')}")
    text = "\n".join(lines)
    return text if not lines or (all(map(_fits_a_field, lines)) and _reads_as(_read_field, key, text, value)) else None


def _ways_to_type(key: str, value: Any, spelled: Spellings) -> Iterator[str]:
    known = spelled.get(key.removeprefix(f"{_SPACE}."), {})
    parts = value.values if isinstance(value, Choices) else value if isinstance(value, list) else [value]
    for is_quoted in (False, True):
        texts = (
            part if isinstance(part, str) and not is_quoted else known.get(_as_json(part), _as_json(part))
            for part in parts
        )
        yield ("[{}]" if isinstance(value, list) else "{}").format(", ".join(texts))


def _reads_as(read: Callable[[str, str], Any], key: str, text: str, value: Any) -> bool:
    """Unlike ==, it tells 1 from 1.0 and from true."""
    with suppress(StokerError):
        return text == text.strip() and repr(read(key, text)) == repr(value)
    return False


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
