"""An evaluation as a report."""

import time

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from sqlalchemy.orm import Session

from stoker.api.blocks import Block
from stoker.datasets.families import open_dataset
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home
from stoker.runtime.folds import parse_fold_id
from stoker.server.context import Controlling, Reading
from stoker.server.datasets.views import dataset_detail
from stoker.server.downloads import attachment, file_stem
from stoker.server.jobs.results import job_result
from stoker.server.reports.charts import Series
from stoker.server.reports.document import report
from stoker.server.runs.own_dataset import own_dataset
from stoker.server.runs.views import run_detail
from stoker.server.sweeps import folds
from stoker.store import series
from stoker.store.find import find_dataset, find_job, find_run
from stoker.store.outline import thin
from stoker.store.points import STEP, VALUE
from stoker.store.ranking import members_of
from stoker.store.tables import RunRow, SweepRow

router = APIRouter(prefix="/api")

_MOST_POINTS = 400


@router.get("/models/evaluations/{job}/report", response_class=HTMLResponse)
def get_report(job: str, control: Controlling, session: Reading) -> Response:
    """One HTML file with the evaluation, and with its run's data, settings and curves."""
    evaluation, row = job_result(control.home, session, job, "evaluate"), find_job(session, job)
    run = find_run(session, row.run) if row.run else None
    if not run or parse_fold_id(evaluation["dataset"] or "")[0] != run.dataset:
        raise StokerError("A report is of a run, on the dataset that it was trained with. Name the run.")
    about = dataset = None
    if own_dataset(control.home, session, run):
        about = dataset_detail(control, find_dataset(session, evaluation["dataset"]))
        dataset = open_dataset(control.home.datasets / evaluation["dataset"])
    reader = series.Reader(session, run.id)
    curves = [_curve(reader, name) for name in sorted(run.summary) if name.startswith(("train/", "val/"))]
    text = report(
        run_detail(control, session, run, time.time()),
        about,
        dataset,
        evaluation,
        [each for each in curves if each.x],
        _cross_validation(control.home, session, run),
    )
    return HTMLResponse(text.encode(errors="replace"), headers=attachment(f"{file_stem(run)}-report.html"))


def _cross_validation(home: Home, session: Session, run: RunRow) -> list[Block]:
    """Of which the run is a fold, if it is one."""
    if not run.sweep:
        return []
    results = folds.cross_validations(home, session.get_one(SweepRow, run.sweep), members_of(session, run.sweep))
    # The report lists the settings itself, without the values of `env`.
    return folds.blocks([each | {"settings": {}} for each in results if run.id in each["runs"]])


def _curve(reader: series.Reader, name: str) -> Series:
    points = thin(reader.parts(name), sum(map(len, reader.parts(name))), _MOST_POINTS)[0]
    points = points[np.isfinite(points[:, VALUE])]
    return Series(name, points[:, STEP].tolist(), points[:, VALUE].tolist())
