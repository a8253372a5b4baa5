"""Hardware and the queue."""

from typing import get_args

from fastapi import APIRouter, Response
from sqlalchemy import func, select

from stoker.api.machines import Drain, Overview
from stoker.api.runs import State
from stoker.control import drains
from stoker.server.context import Asker, Controlling, Reading
from stoker.server.machines.overview import overview
from stoker.store.tables import RunRow

router = APIRouter()


@router.get("/api/overview")
def get_overview(control: Controlling, session: Reading) -> Overview:
    return overview(control, session)


@router.post("/api/drains")
def drain(request: Drain, control: Controlling, person: Asker) -> Drain:
    person.require_admin("drain a GPU or a machine")
    with control.edit() as edit:
        return {
            "target": drains.set_drained(edit, request["target"], request["drained"]),
            "drained": request["drained"],
        }


@router.get("/metrics", response_class=Response)
def prometheus_metrics(control: Controlling, session: Reading) -> Response:
    from prometheus_client import CONTENT_TYPE_LATEST

    from stoker.server.machines.prometheus import exposition

    counts = dict.fromkeys(get_args(State), 0)
    counts.update(
        (state, count) for state, count in session.execute(select(RunRow.state, func.count()).group_by(RunRow.state))
    )
    return Response(exposition(overview(control, session), counts), media_type=CONTENT_TYPE_LATEST)
