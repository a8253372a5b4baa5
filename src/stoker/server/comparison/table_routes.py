"""Runs grouped by their settings: the table, the runs that it is made of, and each group's curves."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from pydantic_core import to_json
from sqlalchemy import and_

from stoker.api.comparisons import Band
from stoker.api.runs import Tags
from stoker.api.tables import Table, TableFormat
from stoker.runtime.errors import StokerError
from stoker.server.comparison.bands import MOST_RUNS, bands_json
from stoker.server.comparison.routes import Filter, States, Viewed
from stoker.server.comparison.selection import Entry, named, read_entries
from stoker.server.comparison.table import make_table
from stoker.server.comparison.values import take_values
from stoker.server.context import Asker, Controlling, Reading
from stoker.store import filters
from stoker.store.tables import RunRow

router = APIRouter(prefix="/api")

Words = Annotated[list[str] | None, Query(max_length=100)]


def _chosen(
    session: Reading,
    person: Asker,
    of: Annotated[list[str] | None, Query(max_length=2000, description="Runs, sweeps, projects or tags.")] = None,
    id: Words = None,
    project: str | None = None,
    tag: Annotated[Tags | None, Query()] = None,
    filter: Filter = "",
    state: States = None,
) -> list[Entry]:
    condition = named(session, of or ()) & filters.labelled(project, tag or ()) & filters.matching(session, filter)
    narrowing = (column.in_(given) for column, given in ((RunRow.state, state), (RunRow.id, id)) if given)
    return read_entries(session, person, and_(condition, *narrowing))


Chosen = Annotated[list[Entry], Depends(_chosen, scope="function")]


@router.get("/table")
def get_table(
    entries: Chosen,
    control: Controlling,
    by: Words = None,
    metric: Words = None,
    value: str = "last",
    format: TableFormat | None = None,
    limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
) -> Table:
    """Without `by`, runs share a row only if they differ in nothing but a seed or a fold.

    `value` is `last`, `best`, `min:METRIC` or `max:METRIC`. `limit` keeps the largest groups.
    """
    return make_table(entries, take_values(control.database, entries, value), by or (), metric or (), format, limit)


@router.get("/table/runs", response_model=list[dict[str, Any]])
def list_flat_runs(entries: Chosen, control: Controlling, value: str = "last") -> Response:
    """Each run with its `fields`, its `settings` by dotted keys, its metrics' `values`, and why it is `left_out`."""
    take_values(control.database, entries, value)
    runs = [
        {"fields": each.fields, "settings": each.spec, "values": each.values, "left_out": each.shortfall}
        for each in entries
    ]
    return Response(to_json(runs, inf_nan_mode="strings"), media_type="application/json")


@router.get("/bands", response_model=list[Band])
def get_bands(control: Controlling, group: Annotated[list[str], Query(max_length=100)], view: Viewed) -> Response:
    """Each `group` is runs' ids with commas between them."""
    groups = [each.split(",") for each in group]
    if sum(map(len, groups)) > MOST_RUNS:
        raise StokerError(f"group: a chart takes up to {MOST_RUNS} runs, but found {sum(map(len, groups)):,}.")
    return Response(bands_json(control.database, groups, view), media_type="application/json")
