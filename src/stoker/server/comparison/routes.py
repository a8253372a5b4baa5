"""Finding runs among thousands, and laying their curves over each other."""

import math
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from sqlalchemy import func, select

from stoker.api.comparisons import Axis, Curve, RunGroup, RunPage
from stoker.api.runs import State
from stoker.server.comparison.curves import View, curves_json
from stoker.server.context import Controlling, Reading
from stoker.server.runs.views import run_view
from stoker.store import filters, search
from stoker.store.tables import RunRow

router = APIRouter(prefix="/api")

MOST_COMPARED = 100
_MOST_GROUPS = 200
Filter = Annotated[str, Query(max_length=2000)]
States = Annotated[list[State] | None, Query()]


@router.get("/search/runs")
def search_runs(
    control: Controlling,
    session: Reading,
    filter: Filter = "",
    state: States = None,
    id: Annotated[list[str] | None, Query(max_length=MOST_COMPARED)] = None,
    sort: str = "-created",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> RunPage:
    """`filter` holds words and tests, as in `resnet optimizer.lr<0.1 val/accuracy>0.9 tag=paper`.

    `sort` is a field, a spec key or a metric, with `-` before it for the highest first. Runs that lack it come last.
    """
    conditions = [filters.matching(session, filter)]
    conditions += [column.in_(given) for column, given in ((RunRow.state, state), (RunRow.id, id)) if given]
    key = search.column(sort.removeprefix("-"))
    order = (key.desc() if sort.startswith("-") else key.asc()).nulls_last()
    page = select(RunRow).where(*conditions).order_by(order, RunRow.created.desc()).offset(offset).limit(limit)
    return {
        "total": session.scalar(select(func.count(RunRow.id)).where(*conditions)) or 0,
        "runs": [run_view(control, run) for run in session.scalars(page)],
    }


@router.get("/search/groups")
def count_runs(session: Reading, by: str, filter: Filter = "", state: States = None) -> list[RunGroup]:
    """The 200 most common values of a key among the runs that match. /api/table has their metrics."""
    conditions = [filters.matching(session, filter), *([RunRow.state.in_(state)] if state else [])]
    runs = select(RunRow.id, search.column(by).label("value")).where(*conditions).subquery()
    query = select(runs.c.value, func.count()).group_by(runs.c.value).order_by(func.count().desc(), runs.c.value)
    return [
        {"value": value, "term": filters.term_for(by, value), "runs": count}
        for value, count in session.execute(query.limit(_MOST_GROUPS))
    ]


def _view(
    name: str,
    axis: Axis = "step",
    start: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    end: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    points: Annotated[int, Query(ge=4, le=4000)] = 1000,
) -> View:
    return View(name, axis, -math.inf if start is None else start, math.inf if end is None else end, points)


Viewed = Annotated[View, Depends(_view)]


@router.get("/curves", response_model=list[Curve])
def get_curves(
    control: Controlling, run: Annotated[list[str], Query(max_length=MOST_COMPARED)], view: Viewed
) -> Response:
    """At most `points` of each run between `start` and `end` on the axis, with its spikes kept."""
    return Response(curves_json(control.database, run, view), media_type="application/json")
