"""A sweep and its runs as the API's shapes."""

import json
from functools import lru_cache

from sqlalchemy.orm import Session

from stoker.api.states import ACTIVE
from stoker.api.sweeps import MemberView, SettingView, SweepDetail, SweepView
from stoker.control.control import Control
from stoker.control.edit import UNFINISHED
from stoker.control.stop_requests import is_stopping
from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder
from stoker.server.people.person import shown_point, shown_spec
from stoker.server.runs.views import variables_view
from stoker.server.sweeps import folds
from stoker.spec.search import SearchSpec
from stoker.store.ranking import Candidate, Member, best_run, members_of, ranked
from stoker.store.tables import AttemptRow, SweepRow


def sweep_view(session: Session, sweep: SweepRow) -> SweepView:
    members = members_of(session, sweep.id, is_brief=True)
    return _view(sweep, members, ranked(sweep, members))


def _view(sweep: SweepRow, members: list[Member], ranking: list[Candidate]) -> SweepView:
    best = best_run(ranking)
    mean, std = (best and ranking[0].cost) or (None, None)
    # It is not paused or over until its last run has stopped, and it runs again when one of them is resumed.
    is_active = any(run and run.state in ACTIVE for _, run in members)
    return {
        "id": sweep.id,
        "name": sweep.name,
        "kind": "sweep",
        "user": sweep.user,
        "state": "running" if is_active else sweep.state,
        "reason": sweep.reason,
        "spec": shown_spec(sweep.spec, sweep.user),
        "project": sweep.spec.get("project"),
        "tags": sweep.spec.get("tags", []),
        "unused": _unused(members),
        "metric": sweep.metric,
        "goal": sweep.goal,
        "total": sweep.total,
        "done": sum(run is None or run.state not in UNFINISHED for _, run in members),
        "runs": [run.id for _, run in members if run],
        "best": best.id if best else None,
        "best_score": _score(sweep, mean),
        "best_of": len(ranking[0].costs or ranking[0].runs) if best else 0,
        "best_std": std,
        "created": sweep.created,
        "ended": sweep.ended,
    }


def sweep_detail(control: Control, session: Session, sweep: SweepRow) -> SweepDetail:
    members = members_of(session, sweep.id)
    ranking = ranked(sweep, members)
    scored = [member.number for each in ranking for member, _ in each.runs]
    by_score = sorted(
        (run.state == "failed", member.cost is None, member.cost or 0, member.number) for member, run in members if run
    )
    ranks = {number: rank for rank, number in enumerate(dict.fromkeys([*scored, *(each[-1] for each in by_score)]), 1)}
    views: list[MemberView] = [
        {
            "run": run.id,
            "number": member.number,
            "values": shown_point(member.point, sweep.user),
            "unused": run.unused,
            "state": run.state,
            "stopped_early": run.stopped_early,
            "reason": run.reason,
            "step": run.step,
            "total_steps": run.total_steps,
            "score": _score(sweep, member.cost),
            "rank": ranks[member.number],
        }
        for member, run in members
        if run
    ]
    running = [run for _, run in members if run and run.state == "running"]
    stopping = (is_stopping(control.home, run, session.get_one(AttemptRow, (run.id, run.attempts))) for run in running)
    results = folds.cross_validations(control.home, sweep, members)
    for result in results:
        result["settings"] = shown_point(result["settings"], sweep.user)
    return {
        **_view(sweep, members, ranking),
        "cross_validation": results,
        "blocks": folds.blocks(results),
        "members": views,
        "ranking": [_setting_view(sweep, each) for each in ranking if each.is_repeated],
        "importance": _importance(sweep, members),
        "stopping": sweep.state != "running" and any(stopping),
        "code": read_json(RunFolder(control.home.sweeps / sweep.id / "0").submission_file)["code"],
        "variables": variables_view(RunFolder(control.home.sweeps / sweep.id / "0")),
    }


def _setting_view(sweep: SweepRow, setting: Candidate) -> SettingView:
    mean, std = (setting.costs and setting.cost) or (None, None)
    return {
        "settings": shown_point(setting.settings, sweep.user),
        "mean": _score(sweep, mean),
        "std": std,
        "runs": len(setting.costs),
        "total": setting.total,
    }


def _unused(members: list[Member]) -> list[str]:
    each = [set(run.unused) for _, run in members if run and run.state == "finished" and not run.stopped_early]
    return sorted(set.intersection(*each)) if each else []


def _importance(sweep: SweepRow, members: list[Member]) -> dict[str, float]:
    finished = (member for member, run in members if run and run.state == "finished")
    scored = [(member.point, member.cost) for member in finished if member.cost is not None]
    return _weigh(json.dumps([sweep.spec["search"], scored])) if len(scored) > 1 else {}


@lru_cache(maxsize=32)
def _weigh(search_and_scores: str) -> dict[str, float]:
    """A sweep that is followed is asked all the time, and the answer changes only when a run finishes."""
    from stoker.policy.search import Try, importance

    search, scored = json.loads(search_and_scores)
    return importance(SearchSpec.parse(search), [Try(point, "complete", cost) for point, cost in scored])


def _score(sweep: SweepRow, cost: float | None) -> float | None:
    return -cost if cost and sweep.goal == "max" else cost
