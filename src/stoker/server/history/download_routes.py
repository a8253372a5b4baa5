"""A run's or a sweep's metrics as a file for another program: a spreadsheet, or TensorBoard."""

import csv
import io
import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from stoker.launch.tensorboard.event_files import Scalar, event_records
from stoker.runtime.cells import as_text
from stoker.runtime.errors import NotFoundError, did_you_mean
from stoker.server.comparison.formats import setting_cell
from stoker.server.context import Controlling, NamedRun, Reading
from stoker.server.downloads import attachment, file_stem
from stoker.server.json_stream import in_blocks
from stoker.server.people.person import shown_point
from stoker.store import redone, series
from stoker.store.database import Database
from stoker.store.find import find_sweep
from stoker.store.points import STEP, TIME, VALUE
from stoker.store.ranking import members_of, shortfall
from stoker.store.tables import RunRow

router = APIRouter(prefix="/api")

Names = Annotated[list[str] | None, Query()]
# A metric's name with some of its steps, times and values.
Parts = Iterator[tuple[str, Iterator[tuple[int, float, float]]]]


@router.get("/runs/{run}/metrics.csv", response_class=StreamingResponse)
def get_metrics_csv(run: NamedRun, control: Controlling, name: Names = None) -> StreamingResponse:
    """A row for each point: metric, step, time and value."""
    return _download(_csv_parts([], [([], _chosen(control.database, run, name))]), f"{file_stem(run)}.csv", "text/csv")


@router.get("/sweeps/{sweep}/metrics.csv", response_class=StreamingResponse)
def get_sweep_metrics_csv(sweep: str, control: Controlling, session: Reading, name: Names = None) -> StreamingResponse:
    """The same for all of its runs. Each row begins with the run, its state, and the keys that the sweep varies."""
    row = find_sweep(session, sweep)
    keys, members = list(row.spec["search"]["space"]), [each for each in members_of(session, row.id) if each[1]]
    known, curves = set[str](), []
    for member, run in members:
        assert run
        known.update(run.summary)
        values = map(shown_point(member.point, row.user).get, keys)
        lead = [run.id, shortfall(run.state, run.stopped_early) or run.state, *map(setting_cell, values)]
        curves.append((lead, _curves(control.database, run.id, name)))
    for missing in set(name or ()) - known:
        raise NotFoundError(f"No run of sweep {row.id} has a metric {missing!r}.{did_you_mean(missing, known)}")
    return _download(_csv_parts(["run", "state", *keys], curves), f"{file_stem(row)}.csv", "text/csv")


@router.get("/runs/{run}/metrics.tfevents", response_class=StreamingResponse)
def get_metrics_events(run: NamedRun, control: Controlling, name: Names = None) -> StreamingResponse:
    """An event file for TensorBoard."""
    scalars = (Scalar(tag, *point) for tag, points in _chosen(control.database, run, name) for point in points)
    parts = event_records(scalars, run.created)
    return _download(parts, f"events.out.tfevents.{file_stem(run)}", "application/octet-stream")


def _chosen(database: Database, run: RunRow, names: list[str] | None) -> Parts:
    with database() as session:
        earlier = redone.names(session, run.id)
    for name in names or ():
        if name not in run.summary and name not in earlier:
            hint = did_you_mean(name, run.summary) or f" `stoker metrics {run.id}` lists them."
            raise NotFoundError(f"Run {run.id} has no metric {name!r}.{hint}")
    return _curves(database, run.id, names)


def _curves(database: Database, run: str, names: list[str] | None) -> Parts:
    with database() as session:
        reader = series.Reader(session, run)
        for name in reader.names(names):
            for points in reader.parts(name):
                steps, times = points[:, STEP].astype(int), points[:, TIME] / 1000
                yield name, zip(steps.tolist(), times.tolist(), points[:, VALUE].tolist(), strict=True)


def _csv_parts(head: list[str], curves: Iterable[tuple[list[Any], Parts]]) -> Iterator[bytes]:
    """Each run's points come with its cells under `head`."""
    yield _row(*head, "metric", "step", "time", "value").encode()
    for lead, parts in curves:
        for name, points in parts:
            # Numbers need no quoting, and the `csv` module would take as long again over them.
            start = _row(*lead, as_text(name), "").removesuffix("\r\n")
            yield "".join([f"{start}{step},{time},{_cell(value)}\r\n" for step, time, value in points]).encode()


def _row(*cells: object) -> str:
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue()


def _cell(value: float) -> float | str:
    """To a spreadsheet, -0.5 is a number but -inf is a formula."""
    return value if math.isfinite(value) else as_text(str(value))


def _download(parts: Iterator[bytes], file_name: str, media_type: str) -> StreamingResponse:
    return StreamingResponse(in_blocks(parts), media_type=media_type, headers=attachment(file_name))
