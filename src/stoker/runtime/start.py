"""`stoker.init`: join the attempt that the queue launched, or begin a run that stands on its own."""

from __future__ import annotations

import atexit
import json
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from stoker.runtime.attempts import join_attempt, open_alone, plain
from stoker.runtime.folders import ATTEMPT_VARIABLE, RunFolder
from stoker.runtime.params import merged
from stoker.runtime.run import Run
from stoker.runtime.series import link_series, run_to_resume
from stoker.runtime.trainings import Call, hydra_job


@dataclass(frozen=True)
class _Opened:
    run: Run
    call: Call
    # The function that called `init`, and where in it.
    code: CodeType
    place: int
    pid: int


# Those that are open, innermost last, and each run that this process has opened from the latest caller.
_open: list[_Opened] = []
_series: list[_Opened] = []


def init(
    name: str | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    total_steps: int | None = None,
    resume: str | None = None,
    project: str | None = None,
    tags: Iterable[str] | str = (),
) -> Run:
    """Start recording. Each training of a program, such as a fold or a Hydra job, calls this and is a run of its own.

    It needs no server and nothing but the standard library.

    Args:
        name: What the run is called. The first of a queued command keeps the name that it was queued with.
        params: Defaults, which the spec's params override key by key, at any depth.
        total_steps: Gives the run a progress bar and an estimate of the time left.
        resume: Outside the queue, the id of an earlier run to go on with. The queue resumes by itself.
        project: The run's project, unless it was queued with one.
        tags: Are added to the run's tags.

    Returns:
        The `Run`. A `with` block closes it, or else the end of the program.

    Raises:
        StokerError: If the run to resume is missing, still running, or has only damaged checkpoints.
        SystemExit: With status 0, instead of beginning another training after the program has answered a stop.

    Example:
        >>> with stoker.init(params={"lr": 0.01}, total_steps=100) as run:
        ...     for step in range(1, 101):
        ...         run.log({"train/loss": run.params["lr"] / step}, step=step)
    """
    caller, call = sys._getframe(1), Call.here(name, params, trains=bool(name) or total_steps is not None)
    _open[:] = [each for each in _open if not each.run.closed]
    if _open and not resume and _is_asked_again(_open[-1], call, caller.f_code, caller.f_lasti):
        run = _open[-1].run
    else:
        if _open and _open[-1].pid == os.getpid() and not _open[-1].run.blocks:
            # A notebook cell that is run again, or the next turn of a loop.
            _open.pop().run.close()
        run = _begin(name, params, resume, call, caller.f_code)
        _open.append(opened := _Opened(run, call, caller.f_code, caller.f_lasti, os.getpid()))
        _series.append(opened)
    if params or call.job:
        run.set_defaults(params or {})
        used = merged(merged(_overrides(call.job), run.defaults), run.record.spec.get("params", {}))
        run.event("settings", spec={**run.record.spec, "params": plain(used)})
    if total_steps is not None:
        run.event("plan", total_steps=int(total_steps))
    if project or tags:
        tags = tags if isinstance(tags, str) else list(map(str, tags or ()))
        run.event("labels", project=str(project) if project else None, tags=tags)
    return run


def current() -> Run | None:
    """The run that `init` last gave this process, while it is open."""
    return next((each.run for each in reversed(_open) if not each.run.closed and each.call.job == hydra_job()), None)


def open_run(name: str, spec: Mapping[str, Any], resume: str | None = None) -> Run:
    """For Stoker's own loop, whose spec says all about the training."""
    if ATTEMPT_VARIABLE in os.environ:
        return join_attempt(Call.here(name, spec, trains=True), name, spec, resume)
    return open_alone(name, spec, resume)


def _is_asked_again(opened: _Opened, call: Call, code: CodeType, place: int) -> bool:
    """Whether a call means the run that is open, as one from a helper or a forked child does."""
    if "command" not in opened.run.record.spec and opened.run.attempt.run.submission_file.exists():
        return True
    if call.job != opened.call.job:
        return False
    if opened.pid != os.getpid():
        return call.serves(opened.call)
    if opened.run.blocks:
        return not (call.settings or call.trains)
    is_second = (call.settings or call.trains) and (opened.call.settings or opened.call.trains)
    return ATTEMPT_VARIABLE in os.environ and not is_second and (code, place) != (opened.code, opened.place)


def _begin(name: str | None, params: Mapping[str, Any] | None, resume: str | None, call: Call, code: CodeType) -> Run:
    if ATTEMPT_VARIABLE in os.environ:
        _series.clear()
        return join_attempt(call, name, {}, resume)
    _series[:] = [each for each in _series if each.code is code and each.pid == os.getpid()]
    earlier: list[tuple[RunFolder, Call]] = [(each.run.attempt.run, each.call) for each in _series]
    script = Path(sys.argv[0]).stem or "run"
    spec = {"command": " ".join([Path(sys.executable).name, *sys.argv]), "params": dict(params or {})}
    run = open_alone(name or " ".join([script, *call.job]), spec, resume and run_to_resume(resume, call, earlier))
    link_series(run.attempt.run, call, earlier)
    return run


def _overrides(job: list[str]) -> dict[str, Any]:
    """A Hydra job's, which are what tells its run from the others."""
    values: dict[str, Any] = {}
    for key, _, text in (each.partition("=") for each in job):
        try:
            values[key.lstrip("+")] = json.loads(text)
        except ValueError:
            values[key.lstrip("+")] = text
    return values


@atexit.register
def _close_at_exit() -> None:
    for opened in reversed(_open):
        if opened.pid == os.getpid():
            # Without a `with` block, an uncaught error is known only from the interpreter.
            opened.run.is_left_open = True
            opened.run.close(getattr(sys, "last_value", None))
