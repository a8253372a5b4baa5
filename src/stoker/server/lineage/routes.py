"""Repeating, forking and comparing runs."""

import time

from fastapi import APIRouter

from stoker.api.lineage import Fork, Rerun, RunDiff
from stoker.api.runs import RunDetail
from stoker.api.sweeps import SweepDetail
from stoker.control.control import Control
from stoker.server.context import Asker, Controlling, NamedRun, Reading
from stoker.server.lineage.differences import compare
from stoker.server.lineage.reruns import derive
from stoker.server.people.person import Person
from stoker.server.runs.intake import submit
from stoker.server.runs.views import run_detail
from stoker.server.sweeps.intake import submit_sweep
from stoker.server.sweeps.views import sweep_detail
from stoker.spec.run import Spec
from stoker.store.find import find_run
from stoker.store.tables import RunRow, SweepRow

router = APIRouter(prefix="/api/runs/{run}")


@router.post("/rerun", status_code=201)
def rerun(run: str, control: Controlling, person: Asker, request: Rerun | None = None) -> RunDetail | SweepDetail:
    """Queue a run with the same code, data, seed and settings."""
    return _queue(control, person, run, request or {}, None)


@router.post("/fork", status_code=201)
def fork(run: str, control: Controlling, person: Asker, request: Fork | None = None) -> RunDetail | SweepDetail:
    """Queue a run that goes on from one of this run's checkpoints, with the optimizer's state."""
    return _queue(control, person, run, request or {}, (request and request.get("checkpoint")) or "last")


@router.get("/diff/{other}")
def get_diff(run: NamedRun, other: str, control: Controlling, session: Reading) -> RunDiff:
    return compare(control.home, session, run, find_run(session, other))


def _queue(
    control: Control, person: Person, run: str, request: Rerun, checkpoint: str | None
) -> RunDetail | SweepDetail:
    with control.database() as session:
        # A request that is sent again finds what it made, though the parent's name may no longer be its alone.
        queued = session.get(RunRow, request.get("id", "")) or session.get(SweepRow, request.get("id", ""))
        if queued:
            person.require_owner(queued.user, f"Run {queued.id}")
        else:
            submission, inheritance = derive(control.home, session, person, find_run(session, run), request, checkpoint)
    if not queued:
        queue = submit_sweep if Spec.parse(submission["spec"]).is_sweep else submit
        queued = queue(control, person, submission, inheritance)
    with control.database() as session:
        if isinstance(queued, SweepRow):
            return sweep_detail(control, session, queued)
        return run_detail(control, session, queued, time.time())
