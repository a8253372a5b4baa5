"""A run's rows, and what is on the disk beside them, as the API's shapes."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from stoker.api.runs import AttemptView, CheckpointView, LoggedText, RunDetail, RunProgress, RunView, VariablesView
from stoker.control.control import Control
from stoker.control.stop_requests import is_stopping
from stoker.launch.logs import log_tail
from stoker.launch.submitter import Submitter
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder
from stoker.server.people.person import shown_spec
from stoker.server.runs.own_dataset import own_dataset
from stoker.server.runs.provenance import lineage_view, provenance_of
from stoker.store import redone, series
from stoker.store.tables import AttemptRow, EventRow, RunRow
from stoker.tasks.registry import DEFAULT_TASK, part


def run_progress(control: Control, run: RunRow) -> RunProgress:
    wait = control.scheduler.waits.get(run.id) if run.state == "queued" else None
    unplaced = "Joining the queue." if run.state == "queued" else None
    return {
        "id": run.id,
        "state": run.state,
        "reason": " ".join(filter(None, [run.reason, wait.reason if wait else unplaced])) or None,
        "phase": run.phase,
        "place": wait.place if wait else None,
        "step": run.step,
        "total_steps": run.total_steps,
        "seconds_left": run.seconds_left,
        "attempts": run.attempts,
        "summary": run.summary,
    }


def run_view(control: Control, run: RunRow) -> RunView:
    return {
        **run_progress(control, run),
        "name": run.name,
        "kind": run.kind,
        "task": (task := run.spec["data"].get("task", DEFAULT_TASK) if run.kind == "data" else None),
        "score": part(task or DEFAULT_TASK, "settings").SCORE,
        "user": run.user,
        "priority": run.priority,
        "spec": shown_spec(run.spec, run.user),
        "unused": run.unused,
        "dataset": run.dataset,
        "sweep": run.sweep,
        "parent": run.parent,
        "stopped_early": run.stopped_early,
        "standalone": run.standalone,
        "shell": run.shell,
        "steps_per_epoch": run.steps_per_epoch,
        "gpus": [] if run.state == "queued" else run.gpus,
        "pids": run.pids,
        "checkpoint": run.checkpoint and f"{control.home.runs}/{run.id}/checkpoints/{run.checkpoint}",
        "diagnosis": run.diagnosis,
        "idle_gpu": run.idle_gpu,
        "notes": run.notes,
        "project": run.project,
        "tags": run.tags,
        "created": run.created,
        "started": run.started,
        "ended": run.ended,
    }


def run_detail(control: Control, session: Session, run: RunRow, now: float) -> RunDetail:
    folder = control.home.run(run.id)
    attempts = session.scalars(select(AttemptRow).where(AttemptRow.run == run.id).order_by(AttemptRow.number)).all()
    energies = [attempt.energy for attempt in attempts if attempt.energy is not None]
    notices = series.events(session, run.id, "notice")
    verdicts = series.events(session, run.id, "verdict") if run.state == "finished" else []
    return {
        **run_view(control, run),
        "verdict": verdicts[-1].data["verdict"] if verdicts else None,
        "warnings": verdicts[-1].data["warnings"] if verdicts else [],
        "stopping": run.state == "running" and is_stopping(control.home, run, attempts[-1]),
        "folder": str(folder.path),
        "has_dataset": bool(own_dataset(control.home, session, run)),
        "history": [_attempt_view(attempt) for attempt in attempts],
        "earlier_metrics": redone.names(session, run.id) if run.attempts > 1 else [],
        "checkpoints": _checkpoint_views(folder),
        "texts": _newest_texts(session, run),
        "notices": [{"time": notice.time, "message": notice.data["message"]} for notice in notices],
        "code": read_json(folder.submission_file)["code"] if folder.submission_file.exists() else None,
        "provenance": provenance_of(folder),
        "lineage": lineage_view(folder),
        "children": list(session.scalars(select(RunRow.id).where(RunRow.parent == run.id).order_by(RunRow.created))),
        "variables": variables_view(folder),
        "log_tail": log_tail(folder) if run.state == "failed" else None,
        "gpu_hours": sum(len(each.gpus) * max(0, (each.ended or now) - each.began) for each in attempts) / 3600,
        "energy_joules": sum(energies) if energies else None,
    }


def variables_view(folder: RunFolder) -> VariablesView:
    submitter = Submitter.read(folder)
    return {"settings": list(submitter.settings), "secrets": submitter.secrets}


def _attempt_view(attempt: AttemptRow) -> AttemptView:
    return {
        "number": attempt.number,
        "began": attempt.began,
        "ended": attempt.ended,
        "machine": attempt.machine,
        "device": attempt.device,
        "gpus": attempt.gpus,
        "first_step": attempt.first_step,
        "last_step": attempt.last_step,
        "exact": attempt.exact,
        "inexact_because": attempt.inexact_because,
        "outcome": attempt.outcome,
    }


def _checkpoint_views(folder: RunFolder) -> list[CheckpointView]:
    checkpoints = Checkpoints(folder.checkpoints)
    best = checkpoints.best()
    return [{"step": each.mark.step, "path": str(each.path), "best": each == best} for each in checkpoints.listed()]


def logged_text(event: EventRow) -> LoggedText:
    return {"name": event.data["name"], "step": event.step, "text": event.data["text"]}


def _newest_texts(session: Session, run: RunRow) -> list[LoggedText]:
    last = select(EventRow).where(EventRow.run == run.id, EventRow.kind == "text").order_by(EventRow.id.desc()).limit(5)
    newest = {each.data["name"]: each for each in session.scalars(last).all()[::-1]}
    return [logged_text(each) for each in sorted(newest.values(), key=lambda each: each.id)]
