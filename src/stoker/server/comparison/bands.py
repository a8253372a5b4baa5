"""One metric of a group of runs, as its mean and spread along an axis."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from pydantic_core import to_json

from stoker.api.comparisons import Band
from stoker.server.comparison.curves import Source, View, along_axis, sources
from stoker.store import series
from stoker.store.database import Database
from stoker.store.points import STEP, VALUE
from stoker.store.spread import Values, spreads

# In all the groups of one chart.
MOST_RUNS = 300


def bands_json(database: Database, groups: Sequence[Sequence[str]], view: View) -> bytes:
    """A list of `Band`, one for each group."""
    return b"[" + b",".join(_band_json(database, view, tuple(sources(database, runs, view))) for runs in groups) + b"]"


@lru_cache(maxsize=256)
def _band_json(database: Database, view: View, runs: tuple[Source, ...]) -> bytes:
    curves = []
    with database() as session:
        for run in runs:
            if parts := list(along_axis(series.Reader(session, run.id), run, view)):
                points = np.concatenate(parts)
                order = points[:, STEP].argsort(kind="stable")
                curves.append((points[order, STEP], points[order, VALUE]))
    return to_json(_band(curves, view), inf_nan_mode="strings")


def _band(curves: Sequence[tuple[Values, Values]], view: View) -> Band:
    """It ends with the shortest run: a mean of those that last would jump wherever one drops out."""
    if not curves:
        return {"runs": 0, "x": [], "mean": [], "std": None, "is_cut": False}
    low, high = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    places = np.unique(np.concatenate([x[(x >= low) & (x <= high)] for x, _ in curves]))
    # With a point beyond each edge, the line reaches the edges.
    first, last = places.searchsorted(view.start), places.searchsorted(view.end, "right")
    places = places[max(0, first - 1) : last + 1]
    # Runs need not log at the same places, and never do at the same times.
    starts = np.linspace(0, len(places), min(len(places), view.points), endpoint=False).astype(int)
    mean, std = spreads(np.array([_stretch_means(np.interp(places, x, y), starts) for x, y in curves]))
    return {
        "runs": len(curves),
        "x": _stretch_means(places, starts).tolist(),
        "mean": mean.tolist(),
        "std": None if std is None else std.tolist(),
        "is_cut": view.axis != "time" and any(x[-1] > high for x, _ in curves),
    }


def _stretch_means(values: Values, starts: np.typing.NDArray[np.int64]) -> Values:
    with np.errstate(all="ignore"):
        return np.add.reduceat(values, starts) / np.diff(starts, append=len(values)) if len(values) else values
