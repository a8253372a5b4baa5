"""Jobs have the life cycle of runs, with the same states, launch and endings, but do not wait behind them.

One that asks for a GPU gets one only if no waiting run could use it, and otherwise starts on the CPU.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from stoker.api.states import ACTIVE
from stoker.control import attempts
from stoker.control.edit import Edit
from stoker.control.plans import plan_for_job
from stoker.policy.queue import Start
from stoker.policy.retry import Ending, conclude
from stoker.runtime.errors import ConflictError
from stoker.runtime.exits import Exit
from stoker.runtime.files import write_json
from stoker.runtime.folders import AttemptFolder, Flag, RunRecord, new_id
from stoker.runtime.journal import read_journal
from stoker.store.tables import JobRow, RemovedAttemptRow

# Each may use all of the machine's cores, so more at once would only take longer.
_AT_ONCE = 3
MAX_WAITING = 100
# For how long a result can be fetched.
_KEEP_SECONDS = 24 * 3600
_MOST_ATTEMPTS = 3
_SET_ASIDE = {"cancelled": "Cancelled.", "paused": "The disk is full. Free some space and try again."}

log = logging.getLogger(__name__)


def add(
    edit: Edit,
    kind: str,
    request: dict[str, Any],
    *,
    user: str,
    run: str | None = None,
    dataset: str | None = None,
    gpu: bool = False,
    result: Any = None,
) -> JobRow:
    """Queue a job.

    Args:
        edit: The change that it is part of.
        kind: Names a function in worker/jobs.py.
        request: What that function is given.
        user: Whose it is.
        run: One that it reads, and that cannot be deleted until it ends.
        dataset: Likewise.
        gpu: Whether it takes a GPU if there is one to spare as it starts.
        result: If this is known already, the job has finished with it.
    """
    waiting = select(func.count()).where(JobRow.user == user, JobRow.state == "queued", JobRow.kind != "check")
    if kind != "check" and result is None and (edit.session.scalar(waiting) or 0) >= MAX_WAITING:
        raise ConflictError(f"You have {MAX_WAITING} jobs waiting, which is the limit. Try again when some have ended.")
    folder = edit.home.job(new_id())
    folder.output.mkdir(parents=True)
    spec = {"job": kind, "request": request, "seed": 0, "resources": {"gpus": int(gpu)}}
    folder.write_record(RunRecord(kind, spec, edit.now))
    job = JobRow(id=folder.id, kind=kind, user=user, run=run, dataset=dataset, created=edit.now)
    edit.session.add(job)
    edit.session.flush()
    if result is None:
        edit.reschedule = True
    else:
        write_json(folder.result_file, result)
        edit.move(job, "running")
        edit.move(job, "finished")
    return job


def advance(edit: Edit, spare_gpu: Callable[[Edit, JobRow], Start | None]) -> tuple[list[JobRow], bool]:
    """Follow and start jobs. Returns those that have just ended, and whether any are left."""
    jobs = edit.session.scalars(select(JobRow).where(JobRow.state.in_(ACTIVE)).order_by(JobRow.created)).all()
    for job in jobs:
        if job.state == "running":
            _follow(edit, job)
        # It was cancelled while it waited.
        if job.state == "queued" and job.reason:
            edit.move(job, "failed", job.reason)
    left = [job for job in jobs if job.ended is None]
    room = _AT_ONCE - sum(job.state == "running" for job in left)
    for job in [job for job in left if job.state == "queued"][: max(0, room)]:
        # A later attempt stays on the CPU, since the GPU may be why the first one failed.
        asks = not job.attempts and _asks_for_gpu(edit, job)
        begin(edit, job, (spare_gpu(edit, job) if asks else None) or Start(job.id, "", (), 1))
    return [job for job in jobs if job.ended is not None], bool(left)


def on_gpus(session: Session) -> Sequence[JobRow]:
    """The jobs that hold a GPU now."""
    return session.scalars(select(JobRow).where(JobRow.state == "running", JobRow.machine.is_not(None))).all()


def cancel(edit: Edit, job: JobRow) -> None:
    if job.state == "running":
        edit.after_commit.append(_attempt(edit, job).flag(Flag.CANCEL).touch)
    elif job.state == "queued":
        job.reason = "Cancelled."


def was_refused(edit: Edit, job: JobRow) -> bool:
    """Whether a job ended on an error in what it was asked, and not by a crash, a kill or a full disk."""
    records = read_journal(_attempt(edit, job).journal, 0)
    return any(record["kind"] == "error" and not record["retry"] for record, _ in records)


def forget_old(edit: Edit) -> None:
    for job in edit.session.scalars(select(JobRow).where(JobRow.ended < edit.now - _KEEP_SECONDS)):
        edit.session.delete(job)
        edit.discard(edit.home.job(job.id).path)


def begin(edit: Edit, job: JobRow, start: Start) -> None:
    """As `attempts.begin`: `start` is the hardware that it has been given."""
    edit.move(job, "running")
    job.attempts, job.journal_offset = job.attempts + 1, 0
    if start.gpus:
        job.gpus, job.machine, job.began = list(start.gpus), start.machine, edit.now
        edit.reschedule = True
    attempt = _attempt(edit, job)
    checked = edit.home.run(job.run) if job.kind == "check" and job.run else None
    attempts.launch(edit, attempt, lambda: plan_for_job(attempt.run, start, job.user, checked))


def _follow(edit: Edit, job: JobRow) -> None:
    attempt = _attempt(edit, job)
    ending = edit.launcher.poll(attempt)
    for record, end in read_journal(attempt.journal, job.journal_offset):
        job.journal_offset = end
        if record["kind"] == "progress":
            job.done, job.total = record["done"], record["total"]
        elif record["kind"] == "error":
            job.reason = record["message"]
    if ending:
        _end(edit, job, attempt, ending)


def _end(edit: Edit, job: JobRow, attempt: AttemptFolder, ending: Exit) -> None:
    """It ends as a run with no restarts would. Nobody resumes a job, so all that would set a run aside fails it."""
    outcome = conclude(
        Ending(
            ending,
            is_command=False,
            stops={"cancel"} if attempt.has(Flag.CANCEL) else (),
            disk_full=attempt.has(Flag.DISK_FULL),
            completed=attempt.run.result_file.exists(),
            error=job.reason,
            max_restarts=0,
        )
    )
    had_gpu = _release_gpu(edit, job, ending)
    if outcome.state == "finished" or (outcome.state == "queued" and job.attempts < _MOST_ATTEMPTS and not job.reason):
        edit.move(job, outcome.state)
    elif had_gpu and outcome.state not in _SET_ASIDE:
        log.warning("Job %s failed on its GPU, and starts again on the CPU. See %s.", job.id, attempt.log)
        job.done = 0
        edit.move(job, "queued")
    else:
        why = _SET_ASIDE.get(outcome.state) or job.reason or f"{outcome.reason} See {attempt.log}."
        edit.move(job, "failed", why)


def _asks_for_gpu(edit: Edit, job: JobRow) -> bool:
    try:
        return bool(edit.home.job(job.id).read_record().spec["resources"]["gpus"])
    except FileNotFoundError:
        return False


def _release_gpu(edit: Edit, job: JobRow, ending: Exit) -> bool:
    """Whether it held one. That use is then recorded apart, since the job is soon forgotten."""
    if job.began is None:
        return False
    seconds = max(0.0, min(ending.time, edit.now) - job.began) if ending.seconds is None else ending.seconds
    used = {"began": job.began, "ended": job.began + seconds, "machine": job.machine, "gpus": job.gpus}
    edit.session.add(RemovedAttemptRow(run="", user=job.user, **used))
    job.gpus, job.machine, job.began = [], None, None
    edit.reschedule = True
    return True


def _attempt(edit: Edit, job: JobRow) -> AttemptFolder:
    return edit.home.job(job.id).attempt(job.attempts)
