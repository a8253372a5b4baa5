"""Which point of each curve stands for a run: the last, or the one at which the run was best."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from stoker.runtime.errors import StokerError, did_you_mean
from stoker.runtime.metric_names import as_spelled
from stoker.server.comparison.selection import Entry
from stoker.store import series
from stoker.store.database import Database
from stoker.store.points import STEP, VALUE

_MOST_RUNS = 2000
_HARDWARE = ("cpu/", "gpu/")


def take_values(database: Database, entries: Sequence[Entry], value: str) -> str:
    """Give each run that counts the values that `value` asks for, and say in words which those are.

    Args:
        database: Has the curves.
        entries: Each has its last values so far.
        value: `last`, `best` for the step at which the run's `best.metric` was, or `min:METRIC` or `max:METRIC`.
    """
    if value == "last":
        return "last values"
    if not (asked := re.fullmatch(r"best|(min|max):(.+)", value, re.DOTALL)):
        raise StokerError(f"value: expected last, best, min:METRIC or max:METRIC, but found {value!r}.")
    counted = [entry for entry in entries if not entry.shortfall]
    if len(counted) > _MOST_RUNS:
        raise StokerError(f"value: {value} takes up to {_MOST_RUNS:,} runs. Narrow these {len(counted):,}.")
    judges: dict[str, None] = {}
    for entry in counted:
        metric, goal = asked[2] or entry.spec.get("best.metric", "val/loss"), asked[1] or entry.spec.get("best.goal")
        if (metric := as_spelled(metric, entry.values)) in entry.values:
            judges[f"{metric} was {'highest' if goal == 'max' else 'lowest'}"] = None
        best, curves = _at_best(database, entry.id, entry.ended, metric, goal == "max")
        # A score that was printed once has no curve, and no other value.
        once = {name: each for name, each in entry.values.items() if name not in curves}
        if best or metric in once:
            entry.values = once | best
        else:
            entry.shortfall = f"with no finite {metric}"
    if counted and not judges:
        hint = did_you_mean(metric, counted[0].values) or " Name one, as in max:accuracy."
        raise StokerError(f"value: no run has the metric {metric!r} to be best by.{hint}")
    return f"values at the step where {' or '.join(judges) or 'they were best'}"


# A run that has finished changes only if it is resumed, and then it ends at another time.
@lru_cache(maxsize=_MOST_RUNS)
def _at_best(
    database: Database, run: str, ended: float | None, metric: str, is_max: bool
) -> tuple[dict[str, float], set[str]]:
    """Those values, and the names of all its curves."""
    with database() as session:
        every = series.Reader(session, run).names()
        names = [name for name in every if name == metric or name[:4] not in _HARDWARE]
        curves = series.read(session, run, names) if metric in names else {}
    if not curves or not len(finite := curves[metric][np.isfinite(curves[metric][:, VALUE])]):
        return {}, set(every)
    best = finite[(np.argmax if is_max else np.argmin)(finite[:, VALUE])]
    # What was logged once, as a test score is, has no other value.
    until = {name: points[(points[:, STEP] <= best[STEP]) | (len(points) == 1)] for name, points in curves.items()}
    values = {name: float(points[-1, VALUE]) for name, points in until.items() if len(points)}
    return values | {metric: float(best[VALUE])}, set(every)
