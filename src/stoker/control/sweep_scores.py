"""Scores a sweep's runs from their stored curves, and stops those that fall behind."""

from collections.abc import Mapping, Sequence

import numpy as np
from sqlalchemy import exists, select

from stoker.control import stop_requests
from stoker.control.edit import UNFINISHED, Edit
from stoker.launch.submitter import Submitter
from stoker.policy.stops import RULES
from stoker.policy.sweep_rules import goes_on
from stoker.runtime.errors import did_you_mean
from stoker.runtime.metric_names import as_spelled, meaning
from stoker.runtime.run import as_cost
from stoker.spec.best import goal_of
from stoker.spec.sweep import RUNGS
from stoker.store import series
from stoker.store.points import STEP, VALUE, Points
from stoker.store.ranking import Candidate, Member, candidates, members_of
from stoker.store.spread import mean_cost
from stoker.store.tables import MemberRow, RunRow, SweepRow

# A validation that rounding puts just before a rung still counts for it.
_NEARLY = 0.9
_SPLITS = ("val", "test", "train")


def observe(edit: Edit, run: RunRow, added: Mapping[str, int] | None) -> None:
    """Called when a member has news, and when it has ended.

    `added` counts each metric's new points, where nothing else has changed. Only the curve's end is then read.
    """
    sweep = edit.session.get_one(SweepRow, run.sweep)
    if sweep.metric is None and (best := run.resolved.best) and best.metric:
        sweep.metric, sweep.goal = best.metric, best.goal
    if run.kind == "command" and (name := _spelling(run) or _stand_in(edit, sweep, run)) and name != sweep.metric:
        was, sweep.metric, added = sweep.metric, name, None
        if was and meaning(was) != meaning(name):
            _judge_anew(edit, sweep, run)
    _score(edit, sweep, run, added)


def _score(edit: Edit, sweep: SweepRow, run: RunRow, added: Mapping[str, int] | None) -> None:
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
    return name if asked and (name := as_spelled(asked, run.summary)) in run.summary else None


def _stand_in(edit: Edit, sweep: SweepRow, run: RunRow) -> str | None:
    """For an unchanged script that has no validation loss. Such a guess steers no search, and overrules no `best`."""
    search = sweep.spec["search"]
    if run.state != "finished" or sweep.metric != "val/loss" or search["method"] == "tpe" or search.get("early_stop"):
        return None
    folder = edit.home.run(run.id)
    if folder.attempt(run.attempts).journal.exists() or Submitter.read(folder).chose_best:
        return None
    if edit.session.scalar(select(exists().where(MemberRow.sweep == sweep.id, MemberRow.cost.is_not(None)))):
        return None
    scores = ((meaning(name).split(), name) for name in run.summary if goal_of(name))
    return min(scores, key=lambda each: (_SPLITS.index(each[0][0]), each[0][1:] != ["loss"]), default=(0, None))[1]


def _judge_anew(edit: Edit, sweep: SweepRow, run: RunRow) -> None:
    """A stand-in has been chosen, or `run` has reported the metric that it stood for."""
    assert sweep.metric
    if _spelling(run):
        sweep.goal, sweep.reason = run.spec["best"]["goal"], None
    else:
        sweep.goal = goal_of(sweep.metric)
        sweep.reason = f"Its runs never reported val/loss, so {sweep.metric} judges them. best=METRIC names another."
    for member, other in members_of(edit.session, sweep.id):
        member.cost = None
        if other and other is not run:
            _score(edit, sweep, other, None)


def _stop_early(edit: Edit, run: RunRow) -> None:
    if run.state == "running":
        stop_requests.request(edit, run, "early_stop")
    else:
        # Its attempt ended with the points that show it.
        edit.move(run, "finished", RULES["early_stop"].reason)
        run.stopped_early = True


def _curve(edit: Edit, run: RunRow, metric: str) -> Points:
    """A score that was printed once has no curve, and stands at the run's end."""
    only = np.array([[run.step, 0, run.summary[metric]]])
    return series.read(edit.session, run.id, [metric]).get(metric, only)


def _least_cost(points: Points, goal: str | None) -> float | None:
    finite = points[np.isfinite(points[:, VALUE]), VALUE]
    return as_cost(float(finite.max() if goal == "max" else finite.min()), goal) if len(finite) else None


def _climb(edit: Edit, sweep: SweepRow, member: MemberRow, points: Points, length: int) -> bool:
    """Judge the rungs that it has newly reached. Each is recorded, so doing its steps again changes nothing."""
    tried = candidates(sweep, members_of(edit.session, sweep.id, is_brief=True))
    own = next(each for each in tried if any(other is member for other, _ in each.members))
    for rung in range(len(member.rungs), len(RUNGS)):
        reached = points[points[:, STEP] >= _NEARLY * RUNGS[rung] * length]
        if not len(reached):
            break
        member.rungs = [*member.rungs, as_cost(float(reached[0, VALUE]), sweep.goal)]
        if not _passes(own, tried, rung):
            return True
    return False


def _passes(own: Candidate, tried: Sequence[Candidate], rung: int) -> bool:
    """A setting is judged by the mean of its seeds that have come this far."""

    def costs(each: Candidate) -> list[float | None]:
        # One that has failed gives no model, so it must not stop those that would.
        failed = [member for member, run in each.members if run and run.state == "failed" and each is not own]
        reached = (member for member, _ in each.members if len(member.rungs) > rung)
        return [None if member in failed else member.rungs[rung] for member in reached]

    others = [mean_cost(known) for each in tried if each is not own and (known := costs(each))]
    return goes_on(mean_cost(costs(own)), others)


def wrongly_stopped(sweep: SweepRow, members: Sequence[Member]) -> list[RunRow]:
    """Runs that were stopped on the word of their first seeds, and whose setting passes now that all have spoken."""
    tried, found = candidates(sweep, members), []
    for each in tried:
        stopped = [(member, run) for member, run in each.members if run and run.stopped_early]
        rung = min((len(member.rungs) for member, _ in stopped), default=0) - 1
        if each.is_repeated and rung >= 0 and _passes(each, tried, rung):
            found += [run for _, run in stopped]
    return found
