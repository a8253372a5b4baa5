"""What a person can do with a run, a sweep, a dataset or a job as it stands, by the routes' own checks."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from sqlalchemy.orm import Session

from stoker.api.people import Action
from stoker.api.states import ACTIVE
from stoker.control import datasets, runs, stop_requests
from stoker.control.edit import UNFINISHED
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.folders import Home, RunFolder
from stoker.server.context import Asker, Controlling, Reading
from stoker.server.lineage.reruns import check_repeatable
from stoker.server.models.source import find_model
from stoker.server.people.permissions import check_again, check_copy
from stoker.server.people.person import Person
from stoker.server.runs.own_dataset import own_dataset
from stoker.server.sweeps.views import sweep_view
from stoker.store.find import find_dataset, find_job, find_run, find_sweep
from stoker.store.tables import AttemptRow, RunRow

router = APIRouter(prefix="/api")

Allowed = dict[Action, bool]


@router.get("/actions/{kind}")
def list_actions(
    kind: Literal["run", "sweep", "dataset", "job"],
    id: Annotated[list[str], Query(max_length=100)],
    control: Controlling,
    session: Reading,
    person: Asker,
) -> dict[str, list[Action]]:
    """By each `id` that exists: what makes sense in its state, and would not be refused to whoever asks."""
    found = {}
    for each in id:
        with suppress(NotFoundError):
            allowed = _KINDS[kind](control.home, session, person, each)
            found[each] = [action for action, is_allowed in allowed.items() if is_allowed]
    return found


def _of_run(home: Home, session: Session, person: Person, reference: str) -> Allowed:
    run = find_run(session, reference)
    owns, folder = person.may_change(run.user), home.run(run.id)
    # A child run stops and goes on with its parent.
    program = session.get(RunRow, run.parent or run.id) or run

    def resume() -> None:
        runs.require_resumable(session, program)
        check_again(person, home.run(program.id).read_record().spec, home.run(program.id).path)

    attempt = session.get(AttemptRow, (program.id, program.attempts)) if program.state == "running" else None
    stops = stop_requests.asked(attempt) if attempt else set()
    is_pausing = "pause" in stops and "cancel" not in stops
    is_active = program.state in ACTIVE
    has_data = not run.dataset or bool(own_dataset(home, session, run))
    evaluates = run.kind == "data" and (not run.checkpoint or _passes(find_model, home, session, person, run.id))
    return {
        "edit": owns,
        "pause": owns and run.state in ACTIVE and not run.shell and not stops & {"pause", "cancel"},
        "resume": owns and (is_pausing or (not is_active and _passes(resume))),
        "cancel": owns and run.state in UNFINISHED and _passes(runs.require_cancellable, home, program),
        "delete": owns and run.state != "running",
        "clone": person.trains
        and not (run.standalone or run.shell)
        and _passes(lambda: check_copy(person, folder.read_record().spec, folder)),
        "rerun": (repeats := person.trains and has_data and _passes(check_repeatable, home, person, run)),
        "fork": repeats and bool(run.checkpoint),
        "evaluate": evaluates,
        "use": person.trains and evaluates,
    }


def _of_sweep(home: Home, session: Session, person: Person, reference: str) -> Allowed:
    sweep = find_sweep(session, reference)
    owns, state, folder = person.may_change(sweep.user), sweep_view(session, sweep)["state"], home.sweeps / sweep.id
    continues = owns and _passes(check_again, person, sweep.spec, folder)
    return {
        "pause": owns and state == "running",
        "resume": continues and state in ("paused", "failed", "cancelled"),
        "cancel": owns and state in UNFINISHED,
        "extend": continues,
        "edit": owns,
        "delete": owns and state != "running",
        "clone": person.trains and _passes(check_copy, person, sweep.spec, RunFolder(folder / "0")),
    }


def _of_dataset(home: Home, session: Session, person: Person, reference: str) -> Allowed:
    owns = person.may_change(find_dataset(session, reference).user)
    return {"delete": owns and _passes(datasets.removable, session, reference)}


def _of_job(home: Home, session: Session, person: Person, reference: str) -> Allowed:
    return {"cancel": person.may_change(find_job(session, reference).user)}


def _passes(check: Callable[..., object], *arguments: Any) -> bool:
    try:
        check(*arguments)
    # A run whose files are gone or damaged can still be deleted.
    except (StokerError, OSError, ValueError):
        return False
    return True


_KINDS = {"run": _of_run, "sweep": _of_sweep, "dataset": _of_dataset, "job": _of_job}
