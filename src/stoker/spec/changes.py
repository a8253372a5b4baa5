"""The keys that a rerun or a fork changes, over the automatic choices of the run that it comes from."""

from collections.abc import Mapping
from typing import Any

from stoker.spec.defaults import with_defaults
from stoker.spec.run import Spec
from stoker.spec.text import Choices, apply_overrides

SPACE = "search.space."
# A run's settings complete these, so they hold choices even where they were asked for.
_COMPLETED = ("model", "optimizer", "schedule", "best", "params", "loader_workers")


def as_search(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """With each comma list as a key of a sweep."""
    lists = {SPACE + key: value.values for key, value in overrides.items() if isinstance(value, Choices)}
    return {key: value for key, value in overrides.items() if not isinstance(value, Choices)} | lists


def choices_in(settled: Mapping[str, Any], asked: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """What a run's settings hold beyond its spec, but for the keys that `overrides` clear."""
    cleared = {key: None for key, value in overrides.items() if value is None}
    values = Spec.parse(apply_overrides(settled, cleared)).dump()
    return {key: value for key, value in values.items() if key not in asked or key in _COMPLETED}


def with_choices(asked: Spec, choices: Mapping[str, Any], *, keeps_workers: bool) -> Spec:
    """A schedule of another shape keeps its warm-up."""
    name, warmup = asked.schedule and asked.schedule.name, choices.get("schedule", {}).get("warmup")
    spec = with_defaults(asked, choices, {"schedule": {"name": name, "warmup": warmup}} if name else {})
    workers = choices.get("loader_workers", spec.loader_workers) if keeps_workers else spec.loader_workers
    return spec.model_copy(update={"loader_workers": workers})
