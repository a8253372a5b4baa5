"""Submitting, listing and steering runs."""

import time
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from sqlalchemy import select

from stoker.api.runs import RunChange, RunDetail, RunView, State, Submission
from stoker.control import runs
from stoker.control.edit import Edit
from stoker.server import submitting
from stoker.server.context import Controlling, NamedRun, Reading
from stoker.server.views import run_detail, run_view
from stoker.store.find import find_run
from stoker.store.tables import RunRow

router = APIRouter(prefix="/api/runs")

_ACTIONS: dict[str, Callable[[Edit, RunRow], None]] = {
    "pause": runs.pause,
    "resume": runs.resume,
    "cancel": runs.cancel,
}


@router.get("")
def list_runs(
    control: Controlling,
    session: Reading,
    state: Annotated[list[State] | None, Query()] = None,
    limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
) -> list[RunView]:
    """Newest first."""
    query = select(RunRow).order_by(RunRow.created.desc()).limit(limit)
    return [run_view(control, run) for run in session.scalars(query.where(RunRow.state.in_(state)) if state else query)]


@router.post("", status_code=201)
def submit_run(submission: Submission, control: Controlling) -> RunDetail:
    run = submitting.submit(control, submission)
    with control.database() as session:
        return run_detail(control, session, run, time.time())


@router.get("/{run}")
def get_run(run: NamedRun, control: Controlling, session: Reading) -> RunDetail:
    return run_detail(control, session, run, time.time())


@router.patch("/{run}")
def change_run(run: str, changes: RunChange, control: Controlling) -> RunView:
    with control.edit() as edit:
        runs.change(edit, row := find_run(edit.session, run), changes)
    return run_view(control, row)


@router.delete("/{run}")
def remove_run(run: str, control: Controlling) -> RunView:
    with control.edit() as edit:
        runs.remove(edit, row := find_run(edit.session, run))
    return run_view(control, row)


@router.post("/{run}/actions/{action}")
def steer_run(run: str, action: Literal["pause", "resume", "cancel"], control: Controlling) -> RunView:
    """A running run is only asked to stop, so it may still be running in the answer."""
    with control.edit() as edit:
        _ACTIONS[action](edit, row := find_run(edit.session, run))
    return run_view(control, row)
