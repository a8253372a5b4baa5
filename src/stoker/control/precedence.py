"""`after`: a run waits for another to finish, and may start from the weights that one ends on.

What it is still owed, and has been given, is noted in its `submission.json`, which a sweep's runs inherit.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from stoker.control.edit import UNFINISHED, Edit
from stoker.runtime.checkpoints import CODE_FOLDER, Checkpoints
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json, sync, write_json
from stoker.runtime.first_weights import hand_on
from stoker.runtime.folders import RunFolder, new_id
from stoker.store.tables import RunRow, SweepRow

_WEIGHTS, _RELEASED = "awaited_weights", "after_finished"


def awaited(session: Session, after: str | None) -> Iterator[str]:
    """The runs that a run with this `after` comes after, directly or through others."""
    while after and (run := session.get(RunRow, after)):
        yield run.id
        after = run.resolved.after


def promise_weights(folder: RunFolder, source: str, checkpoint: str, *, may_run_code: bool) -> None:
    _note(folder, _WEIGHTS, {"run": source, "checkpoint": checkpoint, "may_run_code": may_run_code})


def wait_of(edit: Edit, run_id: str, after: str) -> str | None:
    """Why a queued run must wait. None once it may start, and it then has its weights.

    Raises:
        StokerError: It never can start.
    """
    folder, state = edit.home.run(run_id), _state(edit, after)
    if state in UNFINISHED:
        return f"Waiting for run {after} to finish."
    try:
        if state != "finished" and (state or not read_json(folder.submission_file).get(_RELEASED)):
            raise StokerError(f"It was to start after run {after}, which did not finish ({state or 'removed'}).")
        promise = _owed_weights(folder)
        if promise and _state(edit, promise["run"]) in UNFINISHED:
            return f"Waiting for run {promise['run']} to finish."
        if promise:
            _take_weights(edit, folder, promise)
    except OSError as error:
        raise StokerError(f"It could not be made ready to follow run {after} ({error}).") from None
    return None


def release_followers(edit: Edit, *runs: RunRow) -> None:
    """Give all that has yet to start what it needs of finished runs, before those or their checkpoints go."""
    if not (finished := {run.id for run in runs if run.state == "finished"}):
        return
    for folder, after in _followers(edit):
        # One whose folder is gone, or whose checkpoint never was, is told so when its turn comes.
        with suppress(FileNotFoundError, StokerError):
            if after in finished:
                _note(folder, _RELEASED, True)
            if (promise := _owed_weights(folder)) and promise["run"] in finished:
                _take_weights(edit, folder, promise)


def recall_weights(edit: Edit, run: RunRow) -> None:
    """A run that was stopped early goes on, so those that have yet to start will get later weights of it."""
    for folder, _ in _followers(edit):
        with suppress(FileNotFoundError):
            if (
                read_json(folder.submission_file).get(_WEIGHTS, {}).get("run") == run.id
                and not folder.attempt_numbers()
            ):
                edit.trash.append(folder.warm_start.rename(edit.home.scratch / new_id()))


def _state(edit: Edit, run_id: str) -> str | None:
    return edit.session.scalar(select(RunRow.state).where(RunRow.id == run_id))


def _followers(edit: Edit) -> Iterator[tuple[RunFolder, str]]:
    after = RunRow.spec["after"].as_string()
    # A launch that comes to nothing leaves a run as one that has yet to start.
    may_start = (RunRow.attempts == 0) | (RunRow.state == "running")
    for run_id, earlier in edit.session.execute(select(RunRow.id, after).where(may_start, after.is_not(None))).all():
        yield edit.home.run(run_id), earlier
    for sweep in edit.session.scalars(select(SweepRow).where(SweepRow.spec["after"].as_string().is_not(None))):
        for template in sweep.templates.values():
            yield RunFolder(edit.home.sweeps / sweep.id / template["folder"]), template["spec"]["after"]


def _owed_weights(folder: RunFolder) -> dict[str, Any] | None:
    return None if folder.warm_start.exists() else read_json(folder.submission_file).get(_WEIGHTS)


def _take_weights(edit: Edit, folder: RunFolder, promise: dict[str, Any]) -> None:
    source, checkpoints = promise["run"], Checkpoints(edit.home.run(promise["run"]).checkpoints)
    if not checkpoints.listed():
        raise StokerError(f"It was to start from the weights of run {source}, which has left no checkpoint.")
    checkpoint = checkpoints.select(promise["checkpoint"])
    if (checkpoint.path / CODE_FOLDER).exists() and not promise["may_run_code"]:
        raise StokerError(f"Run {source} has a network of its own, and only a member may start from such a model.")
    aside = edit.home.scratch / new_id()
    hand_on(checkpoint.path, aside)
    aside.rename(folder.warm_start)
    sync(folder.path)


def _note(folder: RunFolder, key: str, value: object) -> None:
    write_json(folder.submission_file, {**read_json(folder.submission_file), key: value})
