"""A sweep and its runs as the API's shapes."""

import json
from functools import lru_cache

from sqlalchemy.orm import Session

from stoker.api.sweeps import MemberView, SweepDetail, SweepView
from stoker.control.control import Control
from stoker.control.edit import UNFINISHED
from stoker.control.members import Member, members_of
from stoker.control.stop_requests import is_stopping
from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder
from stoker.server.people.person import shown_point, shown_spec
from stoker.server.runs.views import variables_view
from stoker.server.sweeps import folds
from stoker.spec.search import SearchSpec
from stoker.store.find import best_run
from stoker.store.tables import AttemptRow, SweepRow


def sweep_view(session: Session, sweep: SweepRow, members: list[Member] | None = None) -> SweepView:
    members = members_of(session, sweep.id) if members is None else members
    best = best_run(session, sweep.id)
    # It is not paused or over until its last run has stopped, and it runs again when one of them is resumed.
    is_active = any(run and run.state in ("queued", "running") for _, run in members)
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
        "best_score": next((_score(sweep, member.cost) for member, run in members if best and run is best), None),
        "created": sweep.created,
        "ended": sweep.ended,
    }


def sweep_detail(control: Control, session: Session, sweep: SweepRow) -> SweepDetail:
    members = members_of(session, sweep.id)
    ranked = sorted(
        (run.state == "failed", member.cost is None, member.cost or 0, member.number) for member, run in members if run
    )
    ranks = {number: rank for rank, (*_, number) in enumerate(ranked, 1)}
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
        **sweep_view(session, sweep, members),
        "cross_validation": results,
        "blocks": folds.blocks(results),
        "members": views,
        "importance": _importance(sweep, members),
        "stopping": sweep.state != "running" and any(stopping),
        "code": read_json(RunFolder(control.home.sweeps / sweep.id / "0").submission_file)["code"],
        "variables": variables_view(RunFolder(control.home.sweeps / sweep.id / "0")),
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
