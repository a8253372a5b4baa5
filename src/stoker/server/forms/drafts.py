"""A spec that is being written, as fields and as YAML, with its mistakes and what can be foreseen of it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from stoker.api.forms import Draft, DraftRequest, SchedulePreview
from stoker.runtime.errors import StokerError
from stoker.server.forms.fields import form_fields
from stoker.spec.base import Problem, SpecError, require_small
from stoker.spec.defaults import DATA_RUN_CHOOSES, DATA_RUN_SCHEDULE, with_defaults
from stoker.spec.run import Spec
from stoker.spec.sweep import fold_comma_lists, settle
from stoker.spec.text import Choices, apply_overrides, parse_overrides, parse_spec_text, spellings, to_yaml

_PREVIEW_STEPS = 200
_PLAIN_NAME = re.compile(r"[\w/-]+(\.[\w/-]+)*")


def draft(request: DraftRequest) -> Draft:
    """YAML that cannot be read is refused, since there is then nothing to answer with."""
    problems: list[Problem] = []
    if "fields" in request:
        fields = request["fields"]
        values, problems = _values_of(fields)
    else:
        values = parse_spec_text(request["yaml"], "The spec") if "yaml" in request else request.get("spec", {})
        require_small(values)
        values = _as_json(values)
        fields = _fields_of(values)
    require_small(values)
    answer: Draft = {
        "fields": fields,
        "yaml": to_yaml(values) if values else "",
        "spec": values,
        "spellings": spellings(request.get("yaml", ""), _typed_params(request.get("fields", {}))),
        "problems": [],
        "runs": None,
        "defaults": {},
        "schedule": None,
    }
    try:
        _foresee(Spec.parse(values), answer)
    except SpecError as error:
        problems += error.problems
    answer["problems"] = [{"field": each.field, "message": each.message} for each in problems]
    return answer


def _typed_params(fields: Mapping[str, str]) -> list[str]:
    lines = (line.partition("=") for line in fields.get("params", "").splitlines())
    return [f"params.{name.strip()}={text.strip()}" for name, equals, text in lines if equals]


def _as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    try:
        plain: dict[str, Any] = json.loads(json.dumps(values))
    except TypeError:
        raise StokerError("The spec may hold only text, numbers, true, false, null, lists and mappings.") from None
    return plain


def _foresee(spec: Spec, answer: Draft) -> None:
    if spec.is_sweep and (search := settle(spec).search):
        answer["runs"] = search.runs or search.grid_size()
    if spec.kind == "command":
        return
    settled = with_defaults(spec, {"schedule": DATA_RUN_SCHEDULE} if spec.data else {})
    unknown = DATA_RUN_CHOOSES if spec.data else ()
    answer["defaults"] = {key: text for key, text in _fields_of(settled.dump()).items() if key not in unknown}
    answer["schedule"] = _preview(settled)


def _preview(spec: Spec) -> SchedulePreview:
    assert spec.schedule
    factor, epochs = spec.schedule.curve(_PREVIEW_STEPS), spec.epochs or 10
    shares = [done / _PREVIEW_STEPS for done in range(_PREVIEW_STEPS)]
    return {
        "percent": [100 * share for share in shares],
        "factor": [factor(step, int(share * epochs) + 1) for step, share in enumerate(shares, start=1)],
    }


def _values_of(fields: Mapping[str, str]) -> tuple[dict[str, Any], list[Problem]]:
    values: dict[str, Any] = {}
    problems = []
    order = {key: place for place, key in enumerate(form_fields())}
    for key in sorted((key for key in fields if fields[key].strip()), key=lambda key: order.get(key, len(order))):
        try:
            value = (_read_mapping if _is_mapping(key) else _read)(key, fields[key].strip())
            # Without the overrides' rule that epochs replace steps: in a form, both are in sight.
            values = apply_overrides(values, {key: value}) if "." in key else values | {key: value}
        except StokerError as error:
            problems += error.problems if isinstance(error, SpecError) else [Problem(key, str(error))]
    return fold_comma_lists(values), problems


def _read(key: str, text: str) -> Any:
    (value,) = parse_overrides([f"{key}={text}"]).values()
    return value


def _read_mapping(key: str, text: str) -> Any:
    if text.startswith("{"):
        return _read(key, text)
    mapping = {}
    for line in filter(str.strip, text.split("\n")):
        name, equals, typed = map(str.strip, line.partition("="))
        if not equals:
            raise StokerError(f"expected name=value on each line, but found {line!r:.80}.")
        mapping[name] = _read(f"{key}.{name}", typed)
    return mapping


def _is_mapping(key: str) -> bool:
    return key in form_fields() and form_fields()[key]["shape"] == "mapping"


def _fields_of(values: Mapping[str, Any]) -> dict[str, str]:
    """The inverse of `_values_of`. A list in the search space goes back to its own field."""
    flat = deepcopy(dict(_flattened(values)))
    space = flat.get("search.space")
    for key, listed in list(space.items()) if isinstance(space, dict) else ():
        parent, _, name = key.partition(".")
        if isinstance(listed, list) and len(listed) > 1 and _reads_back(key, Choices(listed)):
            if parent == "params" and name.isidentifier() and isinstance(flat.setdefault(parent, {}), dict):
                flat[parent][name] = Choices(flat["search.space"].pop(key))
            elif key in form_fields():
                flat[key] = Choices(flat["search.space"].pop(key))
    return {key: _mapping_text(key, value) if _is_mapping(key) else _text(key, value) for key, value in flat.items()}


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if key == "best":
            # Expanding it would refuse a metric with no goal, which is for the check to do.
            inner = {"metric": value} if isinstance(value, str) else value
        else:
            inner = section.expand(value) if (section := Spec.section(key)) else None
        if inner == {} and key == "augment":
            yield key, "none"
        elif isinstance(inner, dict):
            yield from ((f"{key}.{name}", each) for name, each in inner.items() if each is not None)
        elif value is not None:
            yield key, value


def _mapping_text(key: str, mapping: Any) -> str:
    if isinstance(mapping, dict):
        lines = [f"{name}={_text(f'{key}.{name}', value)}" for name, value in mapping.items()]
        if all(line.isprintable() for line in lines) and all(map(_PLAIN_NAME.fullmatch, mapping)):
            return "\n".join(lines)
    return _spelled(mapping)


def _text(key: str, value: Any) -> str:
    return _reads_back(key, value) or _spelled(value)


def _reads_back(key: str, value: Any) -> str | None:
    """The plainest way of typing the value."""
    parts = value.values if isinstance(value, Choices) else [value]
    plain = (part if isinstance(part, str) else _spelled(part) for part in parts)
    for text in (", ".join(plain), ", ".join(map(_spelled, parts))):
        with suppress(StokerError):
            if text == text.strip() and _read(key, text) == value:
                return text
    return None


def _spelled(value: Any) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return json.dumps(whole, ensure_ascii=False)
