"""Scores a sweep's runs from their stored curves, and stops those that fall behind."""

from collections.abc import Collection

import numpy as np
from sqlalchemy import select

from stoker.control import attempts
from stoker.control.edit import Edit
from stoker.policy.sweeping import goes_on
from stoker.runtime.errors import did_you_mean
from stoker.runtime.run import as_cost
from stoker.spec.sweep import RUNGS
from stoker.store import series
from stoker.store.points import STEP, VALUE, Points
from stoker.store.tables import MemberRow, RunRow, SweepRow

# A validation that rounding puts just before a rung still counts for it.
_NEARLY = 0.9


def observe(edit: Edit, run: RunRow, changed: Collection[str] | None) -> None:
    """Called when a member has news, and when it has ended. `changed` names the metrics with news, if that is known."""
    sweep = edit.session.get_one(SweepRow, run.sweep)
    best = run.spec.get("best", {})
    if sweep.metric is None and "metric" in best:
        sweep.metric, sweep.goal = best["metric"], best["goal"]
    if sweep.metric not in run.summary:
        if run.state == "finished":
            name = sweep.metric or "val/loss"
            run.reason = f"It never reported {name}, so the sweep cannot judge it.{did_you_mean(name, run.summary)}"
        return
    if changed is not None and sweep.metric not in changed:
        return
    member = edit.session.scalars(select(MemberRow).where(MemberRow.run == run.id)).one()
    (points,) = series.read(edit.session, run.id, [sweep.metric or ""]).values()
    finite = points[np.isfinite(points[:, VALUE]), VALUE]
    member.cost = (
        as_cost(float(finite.max() if sweep.goal == "max" else finite.min()), sweep.goal) if len(finite) else None
    )
    if run.state == "finished" and not run.stopped_early and not sweep.full_steps:
        sweep.full_steps = run.step
    length = run.total_steps or sweep.full_steps
    if sweep.spec["search"].get("early_stop") == "asha" and length and not member.was_stopped:
        is_behind = _climb(edit, sweep, member, points, length)
        if is_behind and run.state == "running" and run.step < length and not edit.attempt(run).intent:
            member.was_stopped = True
            attempts.request_stop(edit, run, "early_stop")


def _climb(edit: Edit, sweep: SweepRow, member: MemberRow, points: Points, length: int) -> bool:
    """Judge the rungs that it has newly reached. Each is recorded, so doing its steps again changes nothing."""
    for rung in range(len(member.rungs), len(RUNGS)):
        reached = points[points[:, STEP] >= _NEARLY * RUNGS[rung] * length]
        if not len(reached):
            break
        cost = as_cost(float(reached[0, VALUE]), sweep.goal)
        others = edit.session.scalars(select(MemberRow.rungs).where(MemberRow.sweep == sweep.id))
        earlier = [rungs[rung] for rungs in others if len(rungs) > rung]
        member.rungs = [*member.rungs, cost]
        if not goes_on(cost, earlier):
            return True
    return False
