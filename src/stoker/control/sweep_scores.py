"""Scores a sweep's runs from their stored curves, and stops those that fall behind."""

from collections.abc import Mapping

import numpy as np
from sqlalchemy import select

from stoker.control import stop_requests
from stoker.control.edit import UNFINISHED, Edit
from stoker.policy.stops import RULES
from stoker.policy.sweep_rules import goes_on
from stoker.runtime.errors import did_you_mean
from stoker.runtime.metric_names import meaning
from stoker.runtime.run import as_cost
from stoker.spec.sweep import RUNGS
from stoker.store import series
from stoker.store.points import STEP, VALUE, Points
from stoker.store.tables import MemberRow, RunRow, SweepRow

# A validation that rounding puts just before a rung still counts for it.
_NEARLY = 0.9


def observe(edit: Edit, run: RunRow, added: Mapping[str, int] | None) -> None:
    """Called when a member has news, and when it has ended.

    `added` counts each metric's new points, where nothing else has changed. Only the curve's end is then read.
    """
    sweep = edit.session.get_one(SweepRow, run.sweep)
    if sweep.metric is None and (best := run.resolved.best) and best.metric:
        sweep.metric, sweep.goal = best.metric, best.goal
    if run.kind == "command" and (name := _spelling(run)) and name != sweep.metric:
        sweep.metric, added = name, None
    if sweep.metric is None or sweep.metric not in run.summary:
        if run.state == "finished":
            name = sweep.metric or "val/loss"
            run.reason = f"It never reported {name}, so the sweep cannot judge it.{did_you_mean(name, run.summary)}"
        return
    if added is not None and sweep.metric not in added:
        return
    member = edit.session.scalars(select(MemberRow).where(MemberRow.run == run.id)).one()
    if added is None or member.cost is None:
        points = _curve(edit, run, sweep.metric)
        member.cost = _least_cost(points, sweep.goal)
    else:
        points = series.Reader(edit.session, run.id).end(sweep.metric, added[sweep.metric])
        if (cost := _least_cost(points, sweep.goal)) is not None:
            member.cost = min(member.cost, cost)
    # A script's curves may count in steps and in epochs side by side.
    reached = run.step if run.total_steps else int(points[:, STEP].max())
    if run.state == "finished" and not run.stopped_early and not sweep.full_steps:
        sweep.full_steps = reached
    length = run.total_steps or sweep.full_steps
    if sweep.spec["search"].get("early_stop") == "asha" and length and not member.was_stopped:
        has_new_rung = any(points[:, STEP].max() >= _NEARLY * rung * length for rung in RUNGS[len(member.rungs) :])
        is_behind = has_new_rung and _climb(edit, sweep, member, _curve(edit, run, sweep.metric), length)
        if is_behind and run.state in UNFINISHED and reached < length:
            member.was_stopped = True
            _stop_early(edit, run)


def _spelling(run: RunRow) -> str | None:
    """The run's own name for the metric that was asked for, such as `eval/loss` for `val/loss`."""
    asked = run.spec.get("best", {}).get("metric")
    if not asked or asked in run.summary:
        return asked or None
    wanted = meaning(asked)
    return next((name for name in run.summary if meaning(name) == wanted), None)


def _stop_early(edit: Edit, run: RunRow) -> None:
    if run.state == "running":
        stop_requests.request(edit, run, "early_stop")
    else:
        # Its attempt ended with the points that show it.
        edit.move(run, "finished", RULES["early_stop"].reason)
        run.stopped_early = True


def _curve(edit: Edit, run: RunRow, metric: str) -> Points:
    return series.read(edit.session, run.id, [metric])[metric]


def _least_cost(points: Points, goal: str | None) -> float | None:
    finite = points[np.isfinite(points[:, VALUE]), VALUE]
    return as_cost(float(finite.max() if goal == "max" else finite.min()), goal) if len(finite) else None


def _climb(edit: Edit, sweep: SweepRow, member: MemberRow, points: Points, length: int) -> bool:
    """Judge the rungs that it has newly reached. Each is recorded, so doing its steps again changes nothing."""
    for rung in range(len(member.rungs), len(RUNGS)):
        reached = points[points[:, STEP] >= _NEARLY * RUNGS[rung] * length]
        if not len(reached):
            break
        cost = as_cost(float(reached[0, VALUE]), sweep.goal)
        others = select(MemberRow.rungs, RunRow.state).outerjoin(RunRow).where(MemberRow.sweep == sweep.id)
        # One that has failed gives no model, so it must not stop those that would.
        reached_it = (each for each in edit.session.execute(others) if len(each.rungs) > rung)
        earlier = [None if state == "failed" else rungs[rung] for rungs, state in reached_it]
        member.rungs = [*member.rungs, cost]
        if not goes_on(cost, earlier):
            return True
    return False
