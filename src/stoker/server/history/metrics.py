"""A run's metrics as JSON or summed up, in memory that does not grow with their length."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from pydantic_core import to_json
from sqlalchemy.orm import Session

from stoker.api.runs import MetricSummary
from stoker.server.json_stream import json_list
from stoker.store import series
from stoker.store.database import Database
from stoker.store.outline import thin
from stoker.store.points import STEP, TIME, VALUE, Points

_MOST_HELD = 100_000
_COLUMNS: dict[bytes, Callable[[Points], Any]] = {
    b':{"step":': lambda points: points[:, STEP].astype(int),
    b',"value":': lambda points: points[:, VALUE],
    b',"time":': lambda points: points[:, TIME] / 1000,
}


def metrics_json(
    database: Database,
    run: str,
    names: Collection[str] | None,
    steps: tuple[int, int] = (0, 2**53),
    most: int | None = None,
) -> Iterator[bytes]:
    """`steps` are the first and the last to include, and `most` is how many points each metric may have."""
    with database() as session:
        reader = series.Reader(session, run)

        def parts(name: str) -> Iterator[Points]:
            for points in reader.parts(name):
                yield points[(points[:, STEP] >= steps[0]) & (points[:, STEP] <= steps[1])]

        yield b"{"
        for place, name in enumerate(reader.names(names)):
            yield b"," * bool(place) + to_json(name)
            thinned = [thin(parts(name), sum(map(len, parts(name))), most)[0]] if most else None
            # Each column reads the points again, unless they are few enough to hold.
            held = thinned or (list(parts(name)) if reader.count(name) <= _MOST_HELD else None)
            for lead, column in _COLUMNS.items():
                yield lead
                yield from json_list(column(points).tolist() for points in held or parts(name))
            yield b"}"
        yield b"}"


def runs_metrics_json(database: Database, runs: Iterable[str], names: Collection[str] | None) -> Iterator[bytes]:
    """By each run's id."""
    yield b"{"
    for place, run in enumerate(runs):
        yield b"," * bool(place) + to_json(run) + b":"
        yield from metrics_json(database, run, names)
    yield b"}"


def summaries(session: Session, run: str, names: Collection[str] | None) -> dict[str, MetricSummary]:
    reader = series.Reader(session, run)
    return {name: _summary(reader.parts(name)) for name in reader.names(names)}


def _summary(parts: Iterator[Points]) -> MetricSummary:
    count, extremes = 0, []
    for points in parts:
        count, values = count + len(points), points[:, VALUE]
        if len(finite := values[np.isfinite(values)]):
            extremes += [float(finite.min()), float(finite.max())]
    return {
        "points": count,
        "step": int(points[-1, STEP]),
        "value": float(points[-1, VALUE]),
        "lowest": min(extremes, default=None),
        "highest": max(extremes, default=None),
    }
