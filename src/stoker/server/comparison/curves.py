"""One metric of many runs, cut to a range and thinned for a screen."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json
from sqlalchemy import func, select

from stoker.api.comparisons import Axis, Curve
from stoker.store import series
from stoker.store.database import Database
from stoker.store.outline import thin
from stoker.store.points import STEP, TIME, VALUE, Points
from stoker.store.tables import RunRow

# Unpacking is nearly all of the work, and zlib and NumPy do it without the interpreter's lock.
_THREADS = min(4, os.cpu_count() or 1)


@dataclass(frozen=True)
class View:
    name: str
    axis: Axis
    start: float
    end: float
    points: int


class Source(NamedTuple):
    """What is needed to put a run's metric on an axis."""

    id: str
    started: float
    steps_per_epoch: int
    # It changes with the series, and so tells a cache when to read again.
    stamp: str


def sources(database: Database, runs: Sequence[str], view: View) -> list[Source]:
    """In the order of `runs`."""
    began = func.coalesce(RunRow.started, RunRow.created)
    query = select(RunRow.id, began, RunRow.steps_per_epoch, series.stamp(view.name)).where(RunRow.id.in_(runs))
    with database() as session:
        rows = session.execute(query.where(RunRow.steps_per_epoch > 0) if view.axis == "epoch" else query).all()
    return sorted(map(Source._make, rows), key=lambda row: runs.index(row.id))


def along_axis(reader: series.Reader, run: Source, view: View) -> Iterator[Points]:
    """The step column holds the place on the axis."""
    for points in reader.parts(view.name):
        if view.axis == "time":
            points[:, STEP] = np.round(points[:, TIME] / 1000 - run.started, 3)
        elif view.axis == "epoch":
            points[:, STEP] /= run.steps_per_epoch
        yield points


def curves_json(database: Database, runs: Sequence[str], view: View) -> bytes:
    """A list of `Curve`, in the order of `runs`. A run that lacks the metric is left out."""
    with ThreadPoolExecutor(_THREADS) as pool:
        curves = pool.map(lambda run: _curve_json(database, view, run), sources(database, runs, view))
        return b"[" + b",".join(filter(None, curves)) + b"]"


# One growing run among many that have ended then costs only its own reading.
@lru_cache(maxsize=512)
def _curve_json(database: Database, view: View, run: Source) -> bytes | None:
    with database() as session:
        reader = series.Reader(session, run.id)
        if not (count := reader.count(view.name)):
            return None
        return to_json(_outline(run.id, lambda: along_axis(reader, run, view), count, view), inf_nan_mode="strings")


def _outline(run: str, parts: Callable[[], Iterator[Points]], count: int, view: View) -> Curve:
    inside, shown = count, parts()
    if (view.start, view.end) != (-math.inf, math.inf):
        inside, before, after = _survey(parts(), view)
        within = (points[(points[:, STEP] >= view.start) & (points[:, STEP] <= view.end)] for points in shown)
        # With a point beyond each edge, the line reaches the edges.
        count, shown = inside + len(before) + len(after), chain([before], within, [after])
    kept, means = thin(shown, count, view.points)
    order = kept[:, STEP].argsort(kind="stable")
    return {
        "run": run,
        "points": inside,
        "x": kept[order, STEP].tolist(),
        "value": kept[order, VALUE].tolist(),
        "mean": None if means is None else means[order].tolist(),
    }


def _survey(parts: Iterator[Points], view: View) -> tuple[int, Points, Points]:
    """How many points are in the range, and the nearest one before it and after it, where there is one."""
    inside, before, after = 0, np.empty((0, 3)), np.empty((0, 3))
    for points in parts:
        is_before, is_after = points[:, STEP] < view.start, points[:, STEP] > view.end
        inside += int(np.count_nonzero(~is_before & ~is_after))
        before, after = np.concatenate([before, points[is_before]]), np.concatenate([after, points[is_after]])
        before = before[[before[:, STEP].argmax()]] if len(before) else before
        after = after[[after[:, STEP].argmin()]] if len(after) else after
    return inside, before, after
