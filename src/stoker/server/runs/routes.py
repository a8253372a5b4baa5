"""Submitting, listing and steering runs."""

import time
from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from stoker.api.runs import RunChange, RunDetail, RunView, State, Submission, Tags
from stoker.control import runs
from stoker.control.edit import Edit
from stoker.server.context import Asker, Controlling, NamedRun, Reading
from stoker.server.json_stream import in_blocks, json_list
from stoker.server.long_polling import held_while_active
from stoker.server.people import permissions
from stoker.server.people.person import Person
from stoker.server.runs import intake
from stoker.server.runs.views import run_detail, run_view
from stoker.store.filters import labelled, matching
from stoker.store.find import find_run
from stoker.store.tables import RunRow

router = APIRouter(prefix="/api/runs")

_ACTIONS = {"pause": runs.pause, "resume": runs.resume, "cancel": runs.cancel}


@router.get("", response_model=list[RunView])
def list_runs(
    control: Controlling,
    session: Reading,
    filter: Annotated[str, Query(max_length=2000)] = "",
    state: Annotated[list[State] | None, Query()] = None,
    limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
    project: str | None = None,
    tag: Annotated[Tags | None, Query()] = None,
) -> StreamingResponse:
    """Newest first. `filter` is as for /api/search/runs."""
    query = (
        select(RunRow)
        .where(matching(session, filter), labelled(project, tag or ()))
        .order_by(RunRow.created.desc())
        .limit(limit)
        .execution_options(yield_per=200)
    )

    def parts() -> Iterator[bytes]:
        with control.database() as session:
            pages = session.scalars(query.where(RunRow.state.in_(state)) if state else query).partitions()
            yield from json_list([run_view(control, run) for run in page] for page in pages)

    return StreamingResponse(in_blocks(parts()), media_type="application/json")


@router.post("", status_code=201)
def submit_run(submission: Submission, control: Controlling, person: Asker) -> RunDetail:
    run = intake.submit(control, person, submission)
    with control.database() as session:
        return run_detail(control, session, run, time.time())


@router.get("/{run}", dependencies=[held_while_active("run", find_run)])
def get_run(run: NamedRun, control: Controlling, session: Reading) -> RunDetail:
    return run_detail(control, session, run, time.time())


@router.patch("/{run}")
def change_run(run: str, changes: RunChange, control: Controlling, person: Asker) -> RunView:
    with control.edit() as edit:
        row = _own_run(edit, person, run)
        permissions.check_priority(person, changes.get("priority", 0), row.priority)
        runs.change(edit, row, changes)
    return run_view(control, row)


@router.delete("/{run}")
def remove_run(run: str, control: Controlling, person: Asker) -> RunView:
    with control.edit() as edit:
        runs.remove(edit, row := _own_run(edit, person, run))
    return run_view(control, row)


@router.post("/{run}/actions/{action}")
def steer_run(run: str, action: Literal["pause", "resume", "cancel"], control: Controlling, person: Asker) -> RunView:
    """A running run is only asked to stop, so it may still be running in the answer."""
    with control.edit() as edit:
        row = _own_run(edit, person, run)
        # A child run is a part of its parent's program, and stops and goes on with that.
        row = edit.session.get(RunRow, row.parent or row.id) or row
        if action == "resume":
            permissions.check_again(person, runs.record_of(edit, row).spec, control.home.run(row.id).path)
        _ACTIONS[action](edit, row)
    return run_view(control, row)


def _own_run(edit: Edit, person: Person, reference: str) -> RunRow:
    run = find_run(edit.session, reference)
    person.require_owner(run.user, f"Run {run.id}")
    return run
