"""Deleting many runs and sweeps with one commit."""

from typing import Annotated

from fastapi import APIRouter, Body
from sqlalchemy.orm import Session

from stoker.api.runs import RunView
from stoker.api.sweeps import SweepView
from stoker.control import runs, sweeps
from stoker.runtime.errors import NotFoundError
from stoker.server.context import Asker, Controlling
from stoker.server.runs.views import run_view
from stoker.server.sweeps.views import sweep_view
from stoker.store.find import find_run, find_sweep
from stoker.store.tables import RunRow, SweepRow

router = APIRouter(prefix="/api")

# SQLite takes 32,766 values in a statement.
_MOST_NAMES = 30_000


@router.post("/removals")
def remove_many(
    names: Annotated[list[str], Body(embed=True, max_length=_MOST_NAMES)], control: Controlling, person: Asker
) -> list[RunView | SweepView]:
    """Deletes all of these runs and sweeps, or none if one is refused. The answer has each once, in their order."""
    with control.edit() as edit:
        rows = list(dict.fromkeys(_find(edit.session, name) for name in names))
        for row in rows:
            person.require_owner(row.user, f"{'Run' if isinstance(row, RunRow) else 'Sweep'} {row.id}")
        views = [run_view(control, row) if isinstance(row, RunRow) else sweep_view(edit.session, row) for row in rows]
        runs.remove(edit, *(row for row in rows if isinstance(row, RunRow)))
        for row in rows:
            if isinstance(row, SweepRow):
                sweeps.remove(edit, row)
    return views


def _find(session: Session, name: str) -> RunRow | SweepRow:
    try:
        return find_run(session, name)
    except NotFoundError:
        return find_sweep(session, name)
