"""One metric of many runs, cut to a range and thinned for a screen."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pydantic_core import to_json
from sqlalchemy import func, select

from stoker.api.comparing import Axis, Curve
from stoker.store import series
from stoker.store.database import Database
from stoker.store.points import STEP, TIME, VALUE, Points, thin
from stoker.store.tables import AttemptRow, RunRow

# Unpacking is nearly all of the work, and zlib and NumPy do it without the interpreter's lock.
_THREADS = min(4, os.cpu_count() or 1)


@dataclass(frozen=True)
class View:
    name: str
    axis: Axis
    start: float
    end: float
    points: int


def curves_json(database: Database, runs: Sequence[str], view: View) -> bytes:
    """A list of `Curve`, in the order of `runs`. A run that lacks the metric is left out."""
    read_so_far = func.sum(AttemptRow.journal_offset + AttemptRow.hardware_offset)
    query = (
        select(RunRow.id, func.coalesce(RunRow.started, RunRow.created), RunRow.steps_per_epoch, read_so_far)
        .outerjoin(AttemptRow)
        .where(RunRow.id.in_(runs))
        .group_by(RunRow.id)
    )
    with database() as session:
        rows = session.execute(query.where(RunRow.steps_per_epoch > 0) if view.axis == "epoch" else query).all()
    ordered = sorted(rows, key=lambda row: runs.index(row.id))
    with ThreadPoolExecutor(_THREADS) as pool:
        return b"[" + b",".join(filter(None, pool.map(lambda row: _curve_json(database, view, *row), ordered))) + b"]"


# One growing run among many that have ended then costs only its own reading. `stamp` changes with the series.
@lru_cache(maxsize=512)
def _curve_json(database: Database, view: View, run: str, started: float, epoch: int, stamp: int) -> bytes | None:
    with database() as session:
        if not (parts := list(series.Reader(session, run).parts(view.name))):
            return None
    points = np.concatenate(parts)
    if view.axis == "time":
        points[:, STEP] = np.round(points[:, TIME] / 1000 - started, 3)
    elif view.axis == "epoch":
        points[:, STEP] /= epoch
    return to_json(outline(run, points, view), inf_nan_mode="strings")


def outline(run: str, points: Points, view: View) -> Curve:
    """The step column holds the place on the axis."""
    if (points[1:, STEP] < points[:-1, STEP]).any():
        points = points[points[:, STEP].argsort(kind="stable")]
    first, last = points[:, STEP].searchsorted(view.start), points[:, STEP].searchsorted(view.end, "right")
    # With a point beyond each edge, the line reaches the edges.
    shown = points[max(0, first - 1) : last + 1]
    shown[:, TIME] = np.arange(len(shown))
    kept = thin(shown, view.points)
    return {
        "run": run,
        "points": int(last - first),
        "x": kept[:, STEP].tolist(),
        "value": kept[:, VALUE].tolist(),
        "mean": None if len(kept) == len(shown) else _means(shown, kept[:, TIME], view.points // 2),
    }


def _means(points: Points, positions: Points, stretches: int) -> list[float]:
    """At each position, the mean of the finite values in its stretch."""
    width = math.ceil(len(points) / stretches)
    starts, finite = np.arange(0, len(points), width), np.isfinite(points[:, VALUE])
    with np.errstate(all="ignore"):
        means = np.add.reduceat(np.where(finite, points[:, VALUE], 0), starts) / np.add.reduceat(
            finite, starts, dtype=int
        )
    values: list[float] = means[positions.astype(int) // width].tolist()
    return values
