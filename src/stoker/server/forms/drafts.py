"""A spec that is being written, as fields and as YAML, with its mistakes and what can be foreseen of it."""

import json
import re
from collections.abc import Callable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

from stoker.api.forms import Draft, DraftRequest
from stoker.datasets.families import DEFAULT_FAMILY, family_name, open_dataset
from stoker.runtime.errors import ForbiddenError, StokerError
from stoker.server.forms import networks
from stoker.server.forms.field_texts import fields_of, typed_params, values_of
from stoker.server.forms.schedule_preview import preview
from stoker.server.people import permissions
from stoker.server.people.person import Person
from stoker.spec.base import Problem, SpecError, require_small
from stoker.spec.defaults import DATA_RUN_CHOOSES, DATA_RUN_SCHEDULES, with_defaults
from stoker.spec.input_keys import IDLE_KEYS, dotted, require_suited
from stoker.spec.run import Spec
from stoker.spec.sweep import settle
from stoker.spec.task_keys import require_taken
from stoker.spec.text import parse_spec_text, respelled, spellings, to_yaml


def draft(
    request: DraftRequest, person: Person | None = None, imported: Callable[[str], Path | None] = lambda _: None
) -> Draft:
    """The same spec in each way of writing it, and what submitting it would find.

    Args:
        request: The spec, written in one way.
        person: Who would submit it.
        imported: Gives the folder of the dataset that a name stands for, if that has been imported.

    Raises:
        StokerError: For YAML that cannot be read, since there is then nothing to answer with.
    """
    problems: list[Problem] = []
    if "fields" in request:
        fields = request["fields"]
        values, problems = values_of(fields)
        values, spelled = _plain(values), spellings(overrides=typed_params(fields))
    else:
        values = _plain(parse_spec_text(request["yaml"], "The spec") if "yaml" in request else request.get("spec", {}))
        spelled = request.get("spellings") or spellings(request.get("yaml", ""))
        fields = fields_of(values, spelled)
    dataset = imported(fields.get("data.path", "").strip())
    family = family_name(dataset) if dataset else DEFAULT_FAMILY
    answer: Draft = {
        "fields": fields,
        "yaml": respelled(to_yaml(values), spelled) if values else "",
        "spec": values,
        "spellings": spelled,
        "problems": [],
        "runs": None,
        "defaults": {},
        "schedule": None,
        "networks": networks.suggested(family),
        "idle": list(IDLE_KEYS.get(family, ())),
    }
    try:
        _foresee(spec := Spec.parse(values), family, answer)
        if dataset:
            _require_suited(spec, dataset, family)
        if person:
            _require_allowed(spec, person)
    except SpecError as error:
        # A field that could not be read has said so already.
        problems += [each for each in error.problems if not any(_is_within(told, each) for told in problems)]
    answer["problems"] = [{"field": each.field, "message": each.message} for each in problems]
    return answer


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    require_small(values)
    try:
        # JSON has no such numbers, and the spec would come back with null in their place.
        plain: dict[str, Any] = json.loads(json.dumps(values), parse_constant=_refuse_endless)
    except TypeError:
        raise StokerError("The spec may hold only text, numbers, true, false, null, lists and mappings.") from None
    return plain


def _refuse_endless(number: str) -> None:
    raise StokerError(f"The spec may hold only finite numbers, but holds {number}.")


def _is_within(inner: Problem, outer: Problem) -> bool:
    return f"{inner.field}.".startswith(f"{outer.field}.")


def _foresee(spec: Spec, family: str, answer: Draft) -> None:
    if spec.is_sweep and (search := settle(spec).search):
        answer["runs"] = search.runs or search.grid_size()
    if spec.kind == "command":
        return
    settled = with_defaults(spec, {"schedule": DATA_RUN_SCHEDULES[family]} if spec.data else {})
    unknown = DATA_RUN_CHOOSES if spec.data else ()
    texts = fields_of(settled.dump(), {}).items()
    answer["defaults"] = {key: re.sub(r"\.0\b", "", text) for key, text in texts if key not in unknown}
    answer["schedule"] = preview(spec, settled)


def _require_suited(spec: Spec, folder: Path, family: str) -> None:
    dataset, searched = open_dataset(folder), spec.search.space if spec.search else {}
    require_taken({*spec.dump(), *searched}, "RunKeys", dataset.target.task)
    require_suited([*dotted(spec.dump()), *searched], dataset.input)
    for key in set(dotted(spec.dump())).intersection(IDLE_KEYS.get(family, ())):
        if attrgetter(key)(spec):
            raise SpecError.at(key, f"does not suit {dataset.target.task}. Remove it.")
    swept = searched.get("model.name", searched.get("model"))
    for name in swept if isinstance(swept, list) else [spec.model and spec.model.name]:
        if isinstance(name, str):
            networks.require_known(name, family)


def _require_allowed(spec: Spec, person: Person) -> None:
    try:
        permissions.check_priority(person, spec.priority or 0)
        permissions.check_spec(person, spec)
    except ForbiddenError as error:
        key, _, rest = str(error).partition(": ")
        raise (SpecError.at(key, rest) if key in Spec.model_fields else SpecError.at("", str(error))) from None
