"""Makes a `Run`: of the attempt that the queue launched, of a child of that, or on its own."""

from __future__ import annotations

import json
import os
import secrets
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.exits import Exit
from stoker.runtime.files import is_locked, is_there, try_lock, write_text
from stoker.runtime.folders import ATTEMPT_VARIABLE, AttemptFolder, Flag, Home, RunFolder, RunRecord, new_id
from stoker.runtime.provenance import record_own
from stoker.runtime.redaction import masked
from stoker.runtime.run import Run
from stoker.runtime.trainings import Call, Trainings

_POLL_SECONDS = 0.1


def open_alone(name: str, spec: Mapping[str, Any], resume: str | None) -> Run:
    home = Home().create()
    if resume:
        folder = home.run(resume)
        if not folder.record_file.exists():
            raise NotFoundError(f"There is no run {resume!r} in {home.runs} to resume. `stoker ls` lists the ids.")
        if folder.submission_file.exists() or folder.parent:
            queued = folder.parent or resume
            raise StokerError(f"Run {resume} belongs to the queue. Resume it with `stoker resume {queued}`.")
    else:
        _create(folder := home.run(new_id()), name, {"seed": new_seed(), **spec})
    last = max(folder.attempt_numbers(), default=0)
    if is_locked(folder.attempt(last).alive_lock):
        raise StokerError(f"Run {folder.id} is still running in another process. Stop that one first.")
    (attempt := folder.attempt(last + 1)).path.mkdir(parents=True)
    run = _supervised_here(Run(attempt, try_lock(attempt.writer_lock)), home.inbox)
    # Asking git can take a while, and the program need not wait.
    (recording := threading.Thread(target=record_own, args=[attempt], name="stoker-provenance", daemon=True)).start()
    run.on_close.append(lambda _: recording.join())
    is_elsewhere = "STOKER_URL" in os.environ or home.login.exists()
    then = f"`stoker push {folder.id}` sends it to your server afterwards" if is_elsewhere else "`stoker open` shows it"
    print(f"stoker: recording run {folder.id}. {then}.", file=sys.stderr)
    return _restored(run)


def join_attempt(call: Call, name: str | None, spec: Mapping[str, Any], resume: str | None) -> Run:
    """`name` and `spec` are for a child run, if this call makes one."""
    host = AttemptFolder(Path(os.environ[ATTEMPT_VARIABLE]))
    rank, record = int(os.environ.get("RANK", 0)), host.run.read_record()
    if "command" not in record.spec:
        return _restored(_run_of(host, host, rank))
    trainings = Trainings(host, rank)
    with trainings.editing():
        number, joined = len(trainings.begun) + 1, trainings.to_join(call, resume)
        is_stopped = not joined and number > 1 and is_there(host.flag(Flag.ACKNOWLEDGED))
        folder = host.run if is_stopped else host.run.home.run((joined or trainings.begin(call)).run)
        if not is_there(folder.record_file):
            label = " ".join(call.job) or f"#{number}"
            _create(folder, name or f"{record.name} {label}", _child_spec(record.spec, spec))
            write_text(folder.parent_file, host.run.id)
    if is_stopped:
        _leave(trainings, call)
    if joined:
        return _join(folder, host, rank)
    (attempt := folder.attempt(host.number)).path.mkdir(parents=True, exist_ok=True)
    run = _run_of(attempt, host, rank)
    if folder.id != host.run.id and not rank:
        _supervised_here(run, folder.home.cluster_inbox)
        print(f"stoker: recording this training as run {folder.id} ({run.record.name}).", file=sys.stderr)

    def note_end(error: BaseException | None) -> None:
        has_finished = not (error or run.is_left_open or is_there(host.flag(Flag.ACKNOWLEDGED)))
        with suppress(OSError), trainings.editing():
            trainings.end(run.id, has_trained=run.step > 1 or run.checkpoints.path.exists(), has_finished=has_finished)

    run.on_close.append(note_end)
    return _restored(run)


def new_seed() -> int:
    return secrets.randbelow(2**31)


def plain(value: Any) -> Any:
    """What JSON can hold of a script's settings; anything else is kept as its text."""
    return masked(json.loads(json.dumps(value, default=str), parse_constant=str))


def _create(folder: RunFolder, name: str, spec: Mapping[str, Any]) -> None:
    folder.output.mkdir(parents=True, exist_ok=True)
    folder.write_record(RunRecord(masked(str(name))[:200], plain(spec), time.time()))


def _child_spec(parent: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`own` is a trial's, from `stoker.fit`. Its params are defaults, like a script's, so they are not the user's."""
    inherited = ("seed", "params", "keep_checkpoints", *(() if own else ("command", "best")))
    return {key: parent[key] for key in inherited if key in parent} | {key: own[key] for key in own if key != "params"}


def _run_of(attempt: AttemptFolder, host: AttemptFolder, rank: int) -> Run:
    writer_lock = None if rank else try_lock(attempt.writer_lock)
    if not (rank or writer_lock):
        print("stoker: another process of this run is recording, so this one's metrics are not kept.", file=sys.stderr)
    return Run(attempt, writer_lock, rank, max(int(os.environ.get("WORLD_SIZE", 1)), rank + 1), host)


def _join(folder: RunFolder, host: AttemptFolder, rank: int) -> Run:
    attempt = folder.attempt(host.number)
    if folder.id == host.run.id or is_locked(attempt.alive_lock):
        return _restored(_run_of(attempt, host, rank))
    # A child that has ended takes no more points, so they go to its parent.
    run = _run_of(host, host, rank)
    for newest in Checkpoints(folder.checkpoints).listed()[-1:]:
        run.restored, run.step = newest.path, newest.mark.step
    return run


def _leave(trainings: Trainings, call: Call) -> None:
    """Instead of beginning the next training. Hydra ends its other jobs with this one, so they get to save first."""
    while call.job:
        with trainings.editing():
            if not any(claim.is_open_elsewhere and claim.call.job for _, claim in trainings.begun):
                break
        time.sleep(_POLL_SECONDS)
    raise SystemExit(0)


def _supervised_here(run: Run, inbox: Path) -> Run:
    """With no supervisor of its own, a run shows that it lives, tells a server of itself, and records its end."""
    attempt = run.attempt
    alive_lock = try_lock(attempt.alive_lock)
    assert alive_lock
    run.locks.append(alive_lock)

    def record_exit(error: BaseException | None) -> None:
        if not attempt.path.exists():
            return
        if isinstance(error, KeyboardInterrupt) or is_there(run.host.flag(Flag.CANCEL)):
            attempt.flag(Flag.CANCEL).touch()
        failed = bool(error.code) if isinstance(error, SystemExit) else error is not None
        Exit("exited", time.time(), code=int(failed)).write(attempt)

    run.on_close.append(record_exit)
    inbox.mkdir(exist_ok=True)
    (inbox / f"{run.id}.{attempt.number}").touch()
    return run


def _restored(run: Run) -> Run:
    try:
        run.restore()
    except BaseException as error:
        run.close(error)
        raise
    return run
