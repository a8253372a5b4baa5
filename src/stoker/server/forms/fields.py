"""The form's fields, taken from the spec's own models, so that a new key appears with its explanation."""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from stoker.api.forms import FormField, Shape
from stoker.api.runs import Kind
from stoker.server.forms.layout import group_of, label_of, place_of, placeholder_of
from stoker.spec.data import DataSpec
from stoker.spec.input_keys import input_of
from stoker.spec.model import ModelSpec
from stoker.spec.optimizer import OptimizerSpec
from stoker.spec.parallel import ONLY_FOR
from stoker.spec.run import Spec
from stoker.spec.schedule import ScheduleSpec
from stoker.spec.task_keys import takers

_NAMED: dict[str, type[OptimizerSpec | ScheduleSpec]] = {"optimizer": OptimizerSpec, "schedule": ScheduleSpec}
_TASK_KEYS = takers("RunKeys") | {f"data.{key}": tasks for key, tasks in takers("DataKeys").items()}
_PATH_KEYS = {f"data.{key}" for key in DataSpec.PATH_KEYS}

# Narrower than `Spec.takes`, since the spec refuses these by checks of their own.
_KINDS: dict[str, list[Kind]] = {
    **{f"model.{key}": ["data"] for key in ModelSpec.model_fields if key != "name"},
    "budget": ["data"],
    "best.patience": ["data", "trial"],
    **{f"parallel.{key}": ["data", "trial"] for key in ONLY_FOR},
}


@cache
def form_fields() -> dict[str, FormField]:
    return {field["key"]: field for field in _fields()}


def in_form_order() -> list[FormField]:
    return sorted(form_fields().values(), key=lambda field: place_of(field["key"], field["group"]))


def _fields() -> Iterator[FormField]:
    schema, texts = Spec.model_json_schema(), Spec.descriptions()
    for key, described in schema["properties"].items():
        kinds = [kind for kind in get_args(Kind) if Spec.takes(kind, key)]
        if section := Spec.section(key):
            inner_texts = section.descriptions()
            for inner, each in schema["$defs"][section.__name__]["properties"].items():
                yield _field(f"{key}.{inner}", inner_texts.get(inner, ""), each, kinds, _takers(key, inner))
        else:
            yield _field(key, texts[key], described, kinds, None)


def _field(key: str, text: str, described: dict[str, Any], kinds: list[Kind], only_for: list[str] | None) -> FormField:
    types = {each.get("type") for each in described.get("anyOf", [described])} - {"null"}
    options = ["true", "false"] if types == {"boolean"} else _options(described)
    return {
        "key": key,
        "label": label_of(key),
        "group": group_of(key, key in _TASK_KEYS),
        "description": text,
        "placeholder": placeholder_of(key),
        "options": [*options, "none"] if key == "augment.flip" else options,
        "shape": _shape(key, types),
        "kinds": _KINDS.get(key, kinds),
        "tasks": _TASK_KEYS.get(key),
        "input": input_of(key),
        "only_for": only_for,
    }


def _shape(key: str, types: set[str]) -> Shape:
    if key in _PATH_KEYS:
        return "path"
    return "mapping" if types == {"object"} else "fraction" if "number" in types else "value"


def _options(described: dict[str, Any]) -> list[str]:
    return [str(option) for each in described.get("anyOf", [described]) for option in each.get("enum", ())]


def _takers(key: str, inner: str) -> list[str] | None:
    if key == "parallel" and inner in ONLY_FOR:
        return [ONLY_FOR[inner]]
    if not (section := _NAMED.get(key)):
        return None
    names = _options(section.model_json_schema()["properties"]["name"])
    takers = [name for name in names if inner in section.parse(name).completed().dump()]
    # One that has no default is for all.
    return None if takers in (names, []) else takers
