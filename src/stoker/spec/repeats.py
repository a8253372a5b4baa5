"""Which keys make a run another experiment, which only repeat one, and which change nothing that it learns."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from stoker.spec.search import Point

SAME_RESULT = {
    *("name", "project", "tags", "priority", "after", "max_restarts", "hang_timeout", "stop_grace"),
    *("checkpoint_every", "keep_checkpoints"),
}
_DRAW = r"(?:[\w.-]*(?:seed|seed_everything|random[_-]state)|(?:[\w.-]*\.)?(?P<fold>fold)(?:[_-](?:id|idx|index))?)"
_KEY = re.compile(_DRAW, re.IGNORECASE)
# As in `--seed 1`, `--seed={s}` and Hydra's `train.seed=1`.
_ARGUMENT = re.compile(
    rf"(?<![^\s'])(?P<flag>(?:(?P<dash>--?)|\+*){_DRAW}(?(dash)[ =]|=))"
    r"(?:(?P<number>\d+)|(?P<quote>'?)\{(?P<param>[\w.]+)\}(?P=quote))(?![^\s'])",
    re.IGNORECASE,
)


def repeat_keys(values: Mapping[str, Any], command: str | None) -> list[str]:
    """Of dotted keys, those that hold a seed or a fold's number: by their name, or by the flag that they fill."""
    filled = _read(command)[1] if command else ()
    return [
        key
        for key, value in values.items()
        # `fixed_seed=true` is a choice.
        if (_names_a_draw(key) or key in filled) and (type(value) is int or str(value).isdecimal())
    ]


def without_repeats(point: Point, command: str | None) -> Point:
    """What the runs of a sweep that repeat one experiment have in common."""
    repeats = repeat_keys(point, command)
    return {key: value for key, value in point.items() if key not in repeats}


def without_seeds(command: str) -> str:
    """The command with a placeholder for each seed or fold, so that its repeats read the same."""
    return _read(command)[0]


def written_seeds(command: str) -> list[str]:
    """The seeds and folds that the command gives as numbers."""
    return _read(command)[2]


@lru_cache(maxsize=4096)
def _names_a_draw(key: str) -> bool:
    return bool(_KEY.fullmatch(key))


@lru_cache(maxsize=4096)
def _read(command: str) -> tuple[str, set[str], list[str]]:
    found = list(_ARGUMENT.finditer(command))
    return (
        _ARGUMENT.sub(lambda each: each["flag"] + ("{fold}" if each["fold"] else "{seed}"), command),
        {f"params.{each['param'].removeprefix('params.')}" for each in found if each["param"]},
        [each["number"] for each in found if each["number"]],
    )
