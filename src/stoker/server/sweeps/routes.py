"""Submitting, reading and steering sweeps."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from stoker.api.runs import LabelChange, MetricSummary, RunChange, Series, Submission
from stoker.api.sweeps import Extension, SweepDetail, SweepView
from stoker.control import sweeps
from stoker.control.edit import Edit
from stoker.runtime.errors import StokerError
from stoker.server.context import Asker, Controlling, Reading
from stoker.server.downloads import attachment, file_stem
from stoker.server.history.metrics import runs_metrics_json, summaries
from stoker.server.json_stream import in_blocks, json_list
from stoker.server.long_polling import held_while_active
from stoker.server.people.permissions import check_again
from stoker.server.people.person import Person
from stoker.server.sweeps import folds, intake
from stoker.server.sweeps.views import sweep_detail, sweep_view
from stoker.spec.text import parse_choices
from stoker.store.find import find_sweep
from stoker.store.ranking import members_of
from stoker.store.tables import SweepRow

router = APIRouter(prefix="/api/sweeps")

_ACTIONS: dict[str, Callable[[Edit, SweepRow], None]] = {
    "pause": sweeps.pause,
    "resume": sweeps.resume,
    "cancel": sweeps.cancel,
}


@router.get("")
def list_sweeps(session: Reading) -> list[SweepView]:
    """Newest first."""
    return [
        sweep_view(session, sweep)
        for sweep in session.scalars(select(SweepRow).order_by(SweepRow.created.desc())).all()
    ]


@router.post("", status_code=201)
def submit_sweep(submission: Submission, control: Controlling, person: Asker) -> SweepDetail:
    sweep = intake.submit_sweep(control, person, submission)
    with control.database() as session:
        return sweep_detail(control, session, sweep)


@router.get("/{sweep}", dependencies=[held_while_active("sweep", find_sweep)])
def get_sweep(sweep: str, control: Controlling, session: Reading) -> SweepDetail:
    return sweep_detail(control, session, find_sweep(session, sweep))


@router.get("/{sweep}/held-out", response_model=list[dict[str, Any]])
def list_held_out_answers(
    sweep: str, control: Controlling, session: Reading, format: Literal["json", "csv"] = "json"
) -> StreamingResponse:
    """Of a cross-validation: each input's `truth`, and its answer from the `run` whose `fold` held it out."""
    row = find_sweep(session, sweep)
    answers = folds.held_out_answers(control.home, row, members_of(session, row.id))
    if format == "json":
        return StreamingResponse(in_blocks(json_list([each] for each in answers)), media_type="application/json")
    headers = attachment(f"{file_stem(row)}-held-out.csv")
    return StreamingResponse(in_blocks(folds.as_csv(answers)), media_type="text/csv", headers=headers)


@router.patch("/{sweep}")
def change_sweep(sweep: str, changes: RunChange, control: Controlling, person: Asker) -> SweepView:
    """Its name, project or tags. The last two also go to all of its runs."""
    if others := sorted(changes.keys() - LabelChange.__annotations__.keys()):
        raise StokerError(f"{others[0]}: belongs to each run. Of a sweep, change the name, project or tags.")
    with control.edit() as edit:
        sweeps.change(edit, row := _own_sweep(edit, person, sweep), changes)
        return sweep_view(edit.session, row)


@router.delete("/{sweep}")
def remove_sweep(sweep: str, control: Controlling, person: Asker) -> SweepView:
    """With all of its runs."""
    with control.edit() as edit:
        view = sweep_view(edit.session, row := _own_sweep(edit, person, sweep))
        sweeps.remove(edit, row)
    return view


@router.post("/{sweep}/actions/{action}")
def steer_sweep(
    sweep: str, action: Literal["pause", "resume", "cancel"], control: Controlling, person: Asker
) -> SweepView:
    with control.edit() as edit:
        row = _own_sweep(edit, person, sweep)
        if action == "resume":
            check_again(person, row.spec, control.home.sweeps / row.id)
        _ACTIONS[action](edit, row)
        return sweep_view(edit.session, row)


@router.get("/{sweep}/metrics", response_model=dict[str, dict[str, Series]])
def get_sweep_metrics(
    sweep: str, control: Controlling, session: Reading, name: Annotated[list[str] | None, Query()] = None
) -> StreamingResponse:
    """Every point, by the id of each of its runs."""
    runs = [run.id for _, run in members_of(session, find_sweep(session, sweep).id, is_brief=True) if run]
    return StreamingResponse(in_blocks(runs_metrics_json(control.database, runs, name)), media_type="application/json")


@router.get("/{sweep}/metric-summaries")
def get_sweep_metric_summaries(
    sweep: str, session: Reading, name: Annotated[list[str] | None, Query()] = None
) -> dict[str, dict[str, MetricSummary]]:
    """By the id of each of its runs."""
    members = members_of(session, find_sweep(session, sweep).id)
    return {run.id: summaries(session, run.id, name) for _, run in members if run}


@router.post("/{sweep}/extension")
def extend_sweep(sweep: str, extension: Extension, control: Controlling, person: Asker) -> SweepView:
    choices = extension.get("choices", {}) | parse_choices(extension.get("typed", ()))
    with control.edit() as edit:
        row = _own_sweep(edit, person, sweep)
        sweeps.extend(edit, row, extension.get("runs", 0), choices)
        check_again(person, row.spec, control.home.sweeps / row.id)
        return sweep_view(edit.session, row)


def _own_sweep(edit: Edit, person: Person, reference: str) -> SweepRow:
    sweep = find_sweep(edit.session, reference)
    person.require_owner(sweep.user, f"Sweep {sweep.id}")
    return sweep
