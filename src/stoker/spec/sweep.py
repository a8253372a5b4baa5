"""From a spec with `search`, or with comma lists, to the specs of a sweep's runs."""

from collections.abc import Iterator, Mapping
from typing import Any

from stoker.spec.base import Problem, SpecError
from stoker.spec.repeats import SAME_RESULT
from stoker.spec.run import Spec
from stoker.spec.search import Point, Range, SearchSpec, combinations
from stoker.spec.text import Choices, apply_overrides
from stoker.spec.units import parse_interval

DEFAULT_RUNS = 20
FOLD_KEY = "data.fold"
# Where ASHA judges a run, as shares of its length.
RUNGS = (1 / 16, 1 / 4)

_NAME_INPUTS = {
    *("data", "trial", "command", "python", "setup", "model", "model.name", "model.weights"),
    # A run's number of GPUs follows from these.
    *("parallel", "parallel.workers", "resources", "resources.machines"),
}


def fold_comma_lists(values: Mapping[str, Any]) -> dict[str, Any]:
    """Move each comma list into `search.space`, and leave one of its values in its place."""
    lists = dict(_comma_lists(values, ""))
    if not lists:
        return dict(values)
    # A mapping's keys would stay in the runs whose choice only names the section.
    firsts = {key: min(choices, key=lambda each: isinstance(each, dict)) for key, choices in lists.items()}
    values = apply_overrides(values, firsts)
    search = values["search"] = values.get("search") or {}
    if isinstance(search, dict) and isinstance(space := search.setdefault("space", {}), dict):
        space.update(lists)
    return values


def _comma_lists(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key, value in values.items():
        if isinstance(value, Choices):
            yield f"{prefix}{key}", value.values
        elif isinstance(value, Mapping):
            yield from _comma_lists(value, f"{prefix}{key}.")


def names_an_input(key: str) -> bool:
    """Such a key's values are checked and prepared at submission, so they must be known then."""
    return key in _NAME_INPUTS or (key.startswith("data.") and key != FOLD_KEY)


def member_spec(base: Mapping[str, Any], point: Point) -> Spec:
    return Spec.parse(apply_overrides({**base, "search": None}, point))


def settle(spec: Spec) -> Spec:
    """Make the search's defaults explicit, and refuse one that holds a run which could not start."""
    spec = _with_folds(spec)
    assert spec.search
    base, params = spec.dump(), spec.params or {}
    space = {
        (f"params.{key}" if key in params and key not in Spec.model_fields else key): each
        for key, each in spec.search.space.items()
    }
    for key, each in space.items():
        if key.split(".")[0] in SAME_RESULT | {"best", "search"}:
            raise SpecError.at(f"search.space.{key}", "does not change what a run learns, so it cannot be swept.")
        if isinstance(each, Range) and names_an_input(key):
            raise SpecError.at(f"search.space.{key}", "takes a list of choices, since each is prepared at submission.")
    first = {key: each[0] if isinstance(each, list) else each.min for key, each in space.items()}
    _require_valid(base, first)
    space = {key: _typed(base, first, key, each) if isinstance(each, Range) else each for key, each in space.items()}
    only_lists = all(isinstance(each, list) for each in space.values())
    method = spec.search.method or ("grid" if only_lists and not spec.search.runs else "tpe")
    runs = None if method == "grid" else spec.search.runs or DEFAULT_RUNS
    search = SearchSpec.parse({**spec.search.dump(), "space": space, "method": method, "runs": runs})
    for point in sample_points(search):
        _require_valid(base, point)
    return Spec.parse({**base, **_judging(spec, search), "search": search})


def _with_folds(spec: Spec) -> Spec:
    """A cross-validation is a grid over the folds, and over whatever else varies."""
    search = spec.search.dump() if spec.search else {"space": {}}
    if "data.folds" in search["space"]:
        raise SpecError.at("data.folds", "takes one number, such as 5.")
    if not (spec.data and spec.data.folds) or spec.data.fold:
        return spec
    has_range = not all(isinstance(each, list) for each in search["space"].values())
    method = search.get("method", "tpe" if has_range or "runs" in search else "grid")
    if method != "grid" or search.get("early_stop") == "asha":
        raise SpecError.at("data.folds", "every fold must run to its end, so a search must be a grid, without asha.")
    search["space"].setdefault(FOLD_KEY, list(range(1, spec.data.folds + 1)))
    return Spec.parse({**spec.dump(), "search": search})


def sample_points(search: SearchSpec) -> Iterator[Point]:
    """A grid's every point. Otherwise each choice and each end of a range, beside the other keys' first values."""
    if search.method == "grid":
        search.grid_size()
        yield from combinations(search.space)
        return
    ends = {key: each if isinstance(each, list) else [each.min, each.max] for key, each in search.space.items()}
    first = {key: values[0] for key, values in ends.items()}
    yield from ({**first, key: value} for key, values in ends.items() for value in values)


def _require_valid(base: Mapping[str, Any], point: Point) -> None:
    try:
        member_spec(base, point)
    except SpecError as error:
        where = " ".join(f"{key}={value}" for key, value in point.items())
        raise SpecError(
            Problem(each.field, f"{each.message} (In the sweep's run with {where}.)") for each in error.problems
        ) from None


def _typed(base: Mapping[str, Any], first: Point, key: str, span: Range) -> Range:
    if span.integer is not None:
        return span
    if key.startswith("params."):
        is_integer = type(span.min) is type(span.max) is int and float(span.step or 1).is_integer()
        is_integer &= type(base.get("params", {}).get(key.removeprefix("params."))) is not float
        if is_integer and span.max - span.min == 1:
            raise SpecError.at(
                f"search.space.{key}",
                f"could mean two numbers or all between. Write [{span.min}, {span.max}], or add integer: false.",
            )
    else:
        try:
            member_spec(base, {**first, key: span.min + min(0.5, (span.max - span.min) / 2)})
            is_integer = key == "epochs" and type(span.min) is type(span.max) is int
        except SpecError:
            is_integer = True
    return Range.parse({**span.dump(), "integer": is_integer})


def _judging(spec: Spec, search: SearchSpec) -> dict[str, Any]:
    """What the runs need in order to be compared."""
    if spec.command:
        return {} if spec.best and spec.best.metric else {"best": {"metric": "val/loss"}}
    if (
        spec.validate_every
        and not parse_interval(spec.validate_every)
        and (search.method == "tpe" or search.early_stop == "asha")
    ):
        raise SpecError.at("validate_every", "a sweep judges its runs by their validations, so this cannot be never.")
    if search.early_stop != "asha" or spec.validate_every or search.space.keys() & {"epochs", "steps"}:
        return {}
    # Without a validation at the first rung, a poor run would go on to the next.
    if spec.steps:
        return {"validate_every": f"{max(1, round(spec.steps * RUNGS[0]))} steps"}
    return (
        {"validate_every": f"{spec.epochs * RUNGS[0]:.4f} epochs"} if spec.epochs and spec.epochs * RUNGS[0] < 1 else {}
    )
