"""A sweep as a whole: keeping it supplied with runs, ending it, and what a user can do to it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import func, select

from stoker.api.runs import LabelChange, State
from stoker.api.states import ACTIVE
from stoker.control import runs
from stoker.control.edit import UNFINISHED, Edit
from stoker.control.members import Copies, Exhausted, NeedsCopy, add_next
from stoker.control.scheduler import request_of
from stoker.control.sweep_scores import wrongly_stopped
from stoker.launch.logs import log_tail
from stoker.launch.secret_store import Secrets
from stoker.policy.sweep_rules import is_hopeless
from stoker.runtime.errors import ConflictError, StokerError
from stoker.runtime.folders import RunFolder
from stoker.spec.resolved import ResolvedSpec
from stoker.spec.run import Spec
from stoker.spec.search import MAX_RUNS, identity
from stoker.spec.sweep import names_an_input, settle
from stoker.store.ranking import Member, members_of
from stoker.store.tables import RunRow, SweepRow

# Making a run copies its code, and other requests wait meanwhile.
_SECONDS_A_TICK = 0.5
_GRID_AHEAD = 8


def advance(edit: Edit, sweep_id: str, copies: Copies | None = None) -> RunFolder | None:
    """Returns the template whose code the next run waits for, to be given in `copies`."""
    sweep = edit.session.get(SweepRow, sweep_id)
    if sweep is None or sweep.state != "running":
        return None
    active = select(func.count()).where(RunRow.sweep == sweep.id, RunRow.state.in_(ACTIVE))
    # Most calls find it full, and need not read all its members.
    if (room := _width(edit, sweep) - (edit.session.scalar(active) or 0)) <= 0:
        return None
    members = members_of(edit.session, sweep.id, is_brief=True)
    if why := _why_hopeless(edit, sweep, members):
        _end(edit, sweep, "failed", why)
        _cancel_members(edit, members)
        return None
    began = time.monotonic()
    try:
        for _ in range(min(room, sweep.total - len(members))):
            members.append(add_next(edit, sweep, members, copies or {}))
            if time.monotonic() - began > _SECONDS_A_TICK:
                break
    except NeedsCopy as need:
        return need.template
    except Exhausted:
        sweep.total, sweep.reason = len(members), "No untried combination was left."
    if len(members) >= sweep.total and not _is_active(members):
        _conclude(edit, sweep, members)
    return None


def _conclude(edit: Edit, sweep: SweepRow, members: Sequence[Member]) -> None:
    for run in wrongly_stopped(sweep, members):
        # Its dataset or its folder may be gone.
        with suppress(ConflictError):
            runs.resume(edit, run)
    if _is_active(members):
        return
    states = {run.state for run in _runs(members)}
    if "paused" in states:
        sweep.state, sweep.reason = "paused", "Its remaining runs are paused."
    elif "finished" not in states:
        failed = next((run for run in _runs(members) if run.state == "failed"), None)
        _end(
            edit,
            sweep,
            "failed" if failed else "cancelled",
            f"No run finished. {failed.reason if failed else ''}".strip(),
        )
    elif all(member.cost is None or (run and run.state == "failed") for member, run in members):
        _end(
            edit,
            sweep,
            "finished",
            f"There is no best run, since none that finished reported a finite {sweep.metric or 'val/loss'}.",
        )
    else:
        _end(edit, sweep, "finished", sweep.reason)


def pause(edit: Edit, sweep: SweepRow) -> None:
    active = [run for run in _runs(members_of(edit.session, sweep.id)) if run.state in ACTIVE]
    if sweep.state not in UNFINISHED and not active:
        raise ConflictError(f"Sweep {sweep.id} is {sweep.state}, so there is nothing to pause.")
    sweep.state, sweep.reason, sweep.ended = "paused", None, None
    for run in active:
        runs.pause(edit, run)


def resume(edit: Edit, sweep: SweepRow) -> None:
    if sweep.state == "finished":
        raise ConflictError(f"Sweep {sweep.id} has finished. `stoker extend {sweep.id}` adds runs to it.")
    again = {"running", "paused", *(("cancelled", sweep.state) if sweep.state in ("failed", "cancelled") else ())}
    for run in _runs(members_of(edit.session, sweep.id)):
        if run.state in again:
            runs.resume(edit, run)
    _reopen(edit, sweep)


def cancel(edit: Edit, sweep: SweepRow) -> None:
    members = members_of(edit.session, sweep.id)
    if sweep.state in UNFINISHED:
        _end(edit, sweep, "cancelled", None)
    elif sweep.state != "cancelled" and not any(run.state in UNFINISHED for run in _runs(members)):
        raise ConflictError(f"Sweep {sweep.id} is {sweep.state}, so there is nothing to cancel.")
    _cancel_members(edit, members)


def extend(edit: Edit, sweep: SweepRow, more_runs: int, more_choices: dict[str, list[Any]]) -> None:
    search = dict(sweep.spec["search"])
    space = search["space"] = dict(search["space"])
    is_grid = search["method"] == "grid"
    if bool(more_runs) if is_grid else not more_runs:
        example = f"{next(iter(space))}=VALUE,VALUE" if is_grid else "10"
        raise StokerError(f"This is a {search['method']} sweep. Extend it as in `stoker extend {sweep.id} {example}`.")
    for key, choices in more_choices.items():
        if not isinstance(space.get(key), list) or names_an_input(key):
            listed = [name for name in space if isinstance(space[name], list) and not names_an_input(name)]
            raise StokerError(
                f"{key}: choices can be added only to {', '.join(listed) or 'a list that names no input'}."
            )
        space[key] = list({identity(value): value for value in [*space[key], *choices]}.values())
    if not is_grid:
        search["runs"] = sweep.total + more_runs
        if search["runs"] > MAX_RUNS:
            raise StokerError(f"A sweep may have up to {MAX_RUNS:,} runs, and this one has {sweep.total}.")
    spec = settle(Spec.parse({**sweep.spec, "search": search}))
    assert spec.search
    total = spec.search.runs or spec.search.grid_size()
    if total == sweep.total:
        raise StokerError("That adds no run: the sweep already has these values.")
    sweep.spec, sweep.total = spec.dump(), total
    if sweep.state != "paused":
        _reopen(edit, sweep)


def change(edit: Edit, sweep: SweepRow, changes: LabelChange) -> None:
    """A project or tags also go to its runs, and to those that it has yet to make."""
    project, tags = runs.relabelled(sweep.spec.get("project"), sweep.spec.get("tags", []), changes)
    sweep.name = changes.get("name", sweep.name)
    sweep.spec = Spec.parse(sweep.spec | {"project": project, "tags": tags or None}).dump()
    for run in _runs(members_of(edit.session, sweep.id)):
        run.project, run.tags = runs.relabelled(run.project, run.tags, changes)


def remove(edit: Edit, sweep: SweepRow) -> None:
    members = _runs(members_of(edit.session, sweep.id))
    if any(run.state == "running" for run in members):
        raise ConflictError(f"Sweep {sweep.id} is running. Stop it first with `stoker cancel {sweep.id}`.")
    runs.remove(edit, *members)
    edit.session.delete(sweep)
    edit.discard(edit.home.sweeps / sweep.id)
    edit.after_commit.append(Secrets.of_submission(edit.home, sweep.id).forget)


def _runs(members: Sequence[Member]) -> list[RunRow]:
    return [run for _, run in members if run]


def _is_active(members: Sequence[Member]) -> bool:
    return any(run.state in ACTIVE for run in _runs(members))


def _reopen(edit: Edit, sweep: SweepRow) -> None:
    sweep.state, sweep.reason, sweep.ended = "running", None, None
    edit.reschedule = True


def _end(edit: Edit, sweep: SweepRow, state: State, reason: str | None) -> None:
    sweep.state, sweep.reason, sweep.ended = state, reason, edit.now


def _cancel_members(edit: Edit, members: Sequence[Member]) -> None:
    for run in _runs(members):
        if run.state in UNFINISHED:
            runs.cancel(edit, run)


def _width(edit: Edit, sweep: SweepRow) -> int:
    """How many runs are open at once. A later choice knows more, so no more are made than could run."""
    search = sweep.spec["search"]
    if "max_parallel" in search:
        return int(search["max_parallel"])
    request = request_of(ResolvedSpec(**next(iter(sweep.templates.values()))["spec"]))
    slots = 0
    for machine in edit.launcher.machines():
        if request.gpu_count:
            shares = ((gpu.memory_total or 0) // (request.gpu_memory or 2**62) for gpu in machine.gpus.devices.values())
            slots += sum(max(1, share) for share in shares) // request.gpu_count
        else:
            slots += machine.readings.cores // (request.cpus or machine.readings.cores)
    return max(slots, _GRID_AHEAD if search["method"] == "grid" else 1)


def _why_hopeless(edit: Edit, sweep: SweepRow, members: Sequence[Member]) -> str | None:
    ended = [(member, run) for member, run in members if run and run.state in ("finished", "failed")]
    search = sweep.spec["search"]
    if not ended or len(ended) == sweep.total or any(member.cost is not None for member, _ in members):
        return None
    is_steered = search["method"] == "tpe" or search.get("early_stop") == "asha"
    silent = [run for _, run in ended if is_steered and run.state == "finished" and sweep.metric not in run.summary]
    if len(silent) > 1:
        return (
            f"Its runs cannot be compared. Run {silent[0].id}: {silent[0].reason} Set best.metric to one that they log."
        )
    if any(run.state == "finished" for _, run in ended):
        return None
    varied = [key for key, each in search["space"].items() if not isinstance(each, list) or len(each) > 1]
    failures = [(member.point, f"{run.reason} {_last_words(edit, run)}") for member, run in ended]
    if is_hopeless(failures, varied):
        return f"Its first {len(ended)} runs all failed in the same way. Run {ended[0][1].id}: {ended[0][1].reason}"
    return None


def _last_words(edit: Edit, run: RunRow) -> str:
    """Many different failures share an exit status, and are told apart by the log's last line."""
    return log_tail(edit.home.run(run.id)).rpartition("\n")[2].replace(run.id, "")
