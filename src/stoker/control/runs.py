"""What a user can do to a run."""

import shutil
from dataclasses import replace

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from stoker.api.runs import LabelChange, RunChange
from stoker.control import disk_guard, precedence, stop_requests
from stoker.control.edit import Edit
from stoker.control.programs import program_digest
from stoker.control.scheduler import as_machines, request_of
from stoker.launch.secret_store import Secrets
from stoker.policy.queue import refusal
from stoker.runtime import disk
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.errors import ConflictError, StokerError
from stoker.runtime.files import link_or_copy, sync
from stoker.runtime.folders import Home, RunFolder, RunRecord
from stoker.runtime.folds import fold_id
from stoker.spec.limits import MAX_TAGS
from stoker.spec.resources import ResourcesSpec
from stoker.spec.run import Spec
from stoker.store import usage
from stoker.store.ranking import shortfall
from stoker.store.tables import DatasetRow, JobRow, MemberRow, RunRow


def add(edit: Edit, staged: RunFolder, spec: Spec, *, name: str, user: str, dataset: str | None = None) -> RunRow:
    """Queue a run whose inputs are in the folder `staged`, which is moved into place."""
    for folder in (staged.code, staged.output):
        folder.mkdir(exist_ok=True)
    learnt_from = dataset and fold_id(dataset, spec.data.held_out if spec.data else None)
    staged.write_record(RunRecord(name, spec.dump(), edit.now, learnt_from))
    details = {"name": name, "kind": spec.kind, "user": user, "spec": spec.dump(), "dataset": dataset}
    run = RunRow(id=staged.id, priority=spec.priority or 0, created=edit.now, **details)
    run.take_labels(run.spec)
    run.program = program_digest(spec, staged.code)
    if staged.start.exists():
        # A fork's own checkpoints are pruned, and these stay for its reruns.
        shutil.copytree(staged.start, staged.checkpoints, copy_function=link_or_copy)
        newest = Checkpoints(staged.checkpoints).select("last")
        run.checkpoint, run.step = newest.path.name, newest.mark.step
    edit.session.add(run)
    edit.session.flush()
    target = edit.home.run(run.id).path
    if target.exists():
        # Left by a crash between this move and the commit.
        edit.trash.append(target.rename(edit.home.scratch / f"{run.id}.left"))
    staged.path.rename(target)
    sync(edit.home.runs)
    edit.reschedule = True
    return run


def pause(edit: Edit, run: RunRow) -> None:
    if run.shell:
        raise ConflictError(f"Run {run.id} is a shell, which cannot be paused. `stoker cancel {run.id}` ends it.")
    if run.state == "running":
        stop_requests.request(edit, run, "pause")
    elif run.state != "paused":
        edit.move(run, "paused", "Paused.")


def cancel(edit: Edit, run: RunRow) -> None:
    require_cancellable(edit.home, run)
    if run.state == "running":
        stop_requests.request(edit, run, "cancel")
    elif run.state != "cancelled":
        edit.move(run, "cancelled", "Cancelled.")


def require_cancellable(home: Home, run: RunRow) -> None:
    if run.state == "running" and run.standalone and not stop_requests.listens(home, run):
        raise ConflictError(
            f"Run {run.id} was started outside the queue and does not call should_stop(). Stop it there."
        )


def resume(edit: Edit, run: RunRow) -> None:
    if run.state == "running":
        if "cancel" in stop_requests.asked(edit.attempt(run)):
            raise ConflictError(f"Run {run.id} is being cancelled. Resume it once it has stopped.")
        stop_requests.withdraw(edit, run, "pause")
        return
    require_resumable(edit.session, run)
    if run.state != "queued":
        record_of(edit, run)
        # On a disk that is full for everyone, the queue holds, and the run can wait in it.
        if not disk.is_full(edit.home.path) and (lack := disk_guard.shortage(edit.home, run.room_needed)):
            raise ConflictError(f"Run {run.id} stays {run.state}. {lack} Free some space, then resume it.")
        if run.stopped_early:
            precedence.recall_weights(edit, run)
        edit.move(run, "queued")
        run.failures, run.seconds_run, run.stopped_early = 0, 0, False


def require_resumable(session: Session, run: RunRow) -> None:
    """For a run that is not running."""
    if run.shell:
        raise ConflictError(f"Run {run.id} is a shell, which needs its user. `stoker shell` opens another.")
    if run.state == "finished" and not run.stopped_early:
        raise ConflictError(
            f"Run {run.id} has finished. To train it further, use `stoker fork {run.id}` with more epochs or steps."
        )
    if run.standalone:
        raise ConflictError(
            f"Run {run.id} was started outside the queue, so resume it there: "
            f"pass resume={run.id!r} to stoker.fit or stoker.init."
        )
    if run.dataset and not session.scalar(select(DatasetRow.id).where(DatasetRow.id == run.dataset)):
        raise ConflictError(
            f"The dataset of run {run.id} is gone. Add it again with `stoker data add`, or submit a new run."
        )


def record_of(edit: Edit, run: RunRow) -> RunRecord:
    try:
        return edit.home.run(run.id).read_record()
    except FileNotFoundError:
        raise ConflictError(
            f"The folder of run {run.id} is gone. Put it back at {edit.home.run(run.id).path}, or submit a new run."
        ) from None


def change(edit: Edit, run: RunRow, changes: RunChange) -> None:
    for key, value in changes.items():
        if key in ("name", "priority", "notes"):
            setattr(run, key, value)
    run.project, run.tags = relabelled(run.project, run.tags, changes)
    if "workers" in changes:
        _set_workers(edit, run, changes["workers"])
    edit.reschedule = True


def relabelled(project: str | None, tags: list[str], changes: LabelChange) -> tuple[str | None, list[str]]:
    """A project and tags after these changes."""
    added = dict.fromkeys([*changes.get("tags", tags), *changes.get("add_tags", ())])
    tags = [tag for tag in added if tag not in changes.get("remove_tags", ())]
    if len(tags) > MAX_TAGS:
        raise StokerError(f"A run may have up to {MAX_TAGS} tags, and this would make {len(tags)}. Remove some.")
    return changes.get("project", project) or None, tags


def _set_workers(edit: Edit, run: RunRow, workers: int) -> None:
    """A run on GPUs asks for one for each worker from now on."""
    if run.state in ("queued", "running", "finished") or run.standalone:
        what = "was started outside the queue" if run.standalone else f"is {run.state}"
        raise ConflictError(f"Run {run.id} {what}, and only a paused, failed or cancelled run changes workers.")
    parallel = run.resolved.parallel
    if run.kind == "command" and not parallel:
        raise ConflictError(f"Run {run.id} is a command that starts once. Submit it again with parallel.workers.")
    if run.checkpoint and parallel and parallel.strategy == "deepspeed":
        raise ConflictError(f"Run {run.id} saved its optimizer in one part for each worker, so their number must stay.")
    folder = edit.home.run(run.id)
    record = record_of(edit, run)
    asked = Spec.parse(record.spec).resources or ResourcesSpec()
    resources, named, each = asked.dump(), asked.gpus, max(1, workers // (asked.machines or 1))
    if isinstance(named, list) and each > len(named):
        raise ConflictError(
            f"Run {run.id} names the GPUs {named}, which are too few for {workers} workers. "
            f"Start a new run on more, with model=run:{run.id}."
        )
    if named:
        resources["gpus"] = named[:each] if isinstance(named, list) else each
    changed = {"resources": resources, "parallel": record.spec.get("parallel", {}) | {"workers": workers}}
    run.spec = Spec.parse(run.spec | changed).dump()
    if problem := refusal(request_of(run.resolved), as_machines(edit.launcher.machines(), set())):
        raise StokerError(problem)
    run.cpus = None
    folder.write_record(replace(record, spec=record.spec | changed))


def remove(edit: Edit, *runs: RunRow) -> None:
    """All of them, or none if one is in use."""
    ids = [run.id for run in runs]
    if run := next((run for run in runs if run.state == "running"), None):
        raise ConflictError(f"Run {run.id} is running. Stop it first with `stoker cancel {run.id}`.")
    uses_one = (JobRow.run.in_(ids), JobRow.ended.is_(None), JobRow.kind != "check")
    if job := edit.session.scalar(select(JobRow).where(*uses_one)):
        raise ConflictError(f"Run {job.run} is in use by a job ({job.kind}). Remove it when that has ended.")
    precedence.release_followers(edit, *runs)
    usage.keep(edit.session, ids)
    if short := [run.id for run in runs if run.sweep and shortfall(run.state, run.stopped_early)]:
        # A score that outlives its run counts in its setting's mean.
        edit.session.execute(update(MemberRow).where(MemberRow.run.in_(short)).values(cost=None))
    for run in runs:
        edit.session.delete(run)
        if run.sweep:
            edit.changes.add(("sweep", run.sweep))
        edit.discard(edit.home.run(run.id).path)
        edit.after_commit.append(Secrets.of_submission(edit.home, run.id).forget)
        edit.reschedule = True
