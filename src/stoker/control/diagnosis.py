"""Gathers what is known of a run's time and GPUs, for `policy` to judge."""

from collections import Counter

import numpy as np
from sqlalchemy import select

from stoker.control.edit import Edit
from stoker.policy.diagnosis import IDLE_SPAN, Settings, diagnose, is_idle
from stoker.store import series
from stoker.store.points import TIME, VALUE
from stoker.store.tables import AttemptRow, EventRow, RunRow

# About one a second, so this is a quarter of an hour.
_READINGS = 900
_IDLE = (
    f"This run held a GPU and left it idle for {IDLE_SPAN / 60:.0f} minutes. If it needs none, set resources.gpus=0."
)


def update_diagnosis(edit: Edit, run: RunRow) -> None:
    attempt = edit.attempt(run)
    reader = series.Reader(edit.session, run.id)
    gpus = [reader.end(f"gpu/{number}/utilization", _READINGS) for number in range(len(run.gpus))]
    gpus = [points[points[:, TIME] >= attempt.began * 1000] for points in gpus]
    since = attempt.began * 1000
    if run.kind != "command":
        # Loading and compiling leave a GPU idle, and say nothing of the steps.
        reports = reader.end("speed/samples_per_s", _READINGS)[:, TIME]
        since = reports[reports >= since].min(initial=np.inf)
    percents = np.concatenate([np.empty(0), *(points[points[:, TIME] >= since, VALUE] for points in gpus)])
    seconds: Counter[str] = Counter()
    for spent in edit.session.scalars(select(AttemptRow.seconds).where(AttemptRow.run == run.id)):
        seconds.update({name: each for name, each in spent.items() if not name.startswith("rank/")})
    spec = run.resolved
    workers = ((spec.parallel and spec.parallel.workers) or 1) // (spec.resources.machines or 1) or 1
    cpus = run.cpus and max(1, run.cpus // workers)
    settings = Settings(spec.loader_workers, spec.batch_size, spec.validate_every, spec.checkpoint_every, cpus)
    work = [busy for name, busy in attempt.seconds.items() if name.startswith("rank/")]
    # A shell's GPU waits for its user, and not for data.
    utilization = float(percents.mean()) if len(percents) and not run.shell else None
    if verdict := diagnose(run.kind, seconds, settings, utilization, work):
        run.diagnosis = {
            "bottleneck": verdict.bottleneck,
            "evidence": verdict.evidence,
            "advice": verdict.advice,
            "setting": verdict.setting,
            "seconds": dict(seconds),
        }
    was_idle = run.idle_gpu
    run.idle_gpu = any(is_idle([(at / 1000, value) for _, at, value in points.tolist()], edit.now) for points in gpus)
    if run.idle_gpu and not was_idle:
        place = {"attempt": attempt.number, "segment": attempt.segment, "step": run.step}
        edit.session.add(EventRow(run=run.id, kind="notice", time=edit.now, data={"message": _IDLE}, **place))
