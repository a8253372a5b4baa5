"""Peak and mean of a run's hardware readings over the whole run, each epoch and validation, and ranges of steps."""

import math
from collections.abc import Iterator

import numpy as np
from sqlalchemy.orm import Session

from stoker.api.machines import HardwareWindow, Usage
from stoker.store import series
from stoker.store.points import STEP, TIME, VALUE, Points
from stoker.store.tables import RunRow

_HARDWARE = ("gpu/", "cpu/")
_DEFAULT_STEP_WINDOWS = 10
MOST_STEP_WINDOWS = 1000


def hardware_windows(session: Session, run: RunRow, steps: int | None) -> list[HardwareWindow]:
    reader = series.Reader(session, run.id)
    if not (names := reader.names([name for name in run.summary if name.startswith(_HARDWARE)])):
        return []
    whole = _window("run", None, min(1, run.step), run.step, math.inf, -math.inf)
    parts = [*_spans(session, run), *_step_windows(reader, run, steps)]
    # One at a time, since a week of each is megabytes.
    for name in names:
        points = np.concatenate(list(reader.parts(name)))
        # The clock may have been set back meanwhile.
        points = points[points[:, TIME].argsort(kind="stable")]
        whole["began"] = min(whole["began"], float(points[:, TIME].min()) / 1000)
        whole["ended"] = max(whole["ended"], float(points[:, TIME].max()) / 1000)
        for window in (whole, *parts):
            window["usage"][name] = _usage(points, window["began"], window["ended"])
    return [whole, *parts]


def _window(name: str, number: int | None, first: int, last: int, began: float, ended: float) -> HardwareWindow:
    return {
        "name": name,
        "number": number,
        "first_step": first,
        "last_step": last,
        "began": began,
        "ended": ended,
        "usage": {},
    }


def _spans(session: Session, run: RunRow) -> Iterator[HardwareWindow]:
    epoch_start = 1
    for span in series.events(session, run.id, "span"):
        first = epoch_start if span.data["name"] == "epoch" else span.data.get("first_step", span.step)
        epoch_start = span.step + 1 if span.data["name"] == "epoch" else epoch_start
        yield _window(span.data["name"], span.data.get("number"), first, span.step, span.data["began"], span.time)


def _step_windows(reader: series.Reader, run: RunRow, steps: int | None) -> list[HardwareWindow]:
    curves = set(reader.names())
    own = [name for name in run.summary if name in curves and not name.startswith(_HARDWARE)]
    if not (own and run.step):
        return []
    width = max(steps or -(-run.step // _DEFAULT_STEP_WINDOWS), -(-run.step // MOST_STEP_WINDOWS))
    windows: dict[int, HardwareWindow] = {}
    latest = None
    for clock in reader.parts("train/loss" if "train/loss" in own else own[0]):
        numbers, ends = (np.maximum(clock[:, STEP], 1).astype(int) - 1) // width + 1, clock[:, TIME] / 1000
        # A step is logged when it ends, so a window opens at the point before its first.
        starts, latest = np.append(ends[0] if latest is None else latest, ends[:-1]), ends[-1]
        for number in np.unique(numbers).tolist():
            first, last = np.flatnonzero(numbers == number)[[0, -1]]
            if number not in windows:
                windows[number] = _window("steps", number, int(clock[first, STEP]), 0, float(starts[first]), 0)
            windows[number].update({"last_step": int(clock[last, STEP]), "ended": float(ends[last])})
    return [windows[number] for number in sorted(windows)]


def _usage(points: Points, began: float, ended: float) -> Usage:
    first, last = np.searchsorted(points[:, TIME], [began * 1000 - 0.5, ended * 1000 + 0.5])
    if first >= last:
        # Shorter than the sampling interval: the nearest reading says more than a zero would.
        near = slice(max(0, first - 1), first + 1)
        first = near.start + np.abs(points[near, TIME] - (began + ended) * 500).argmin()
        last = first + 1
    values = points[first:last, VALUE]
    return {"mean": float(values.mean()), "peak": float(values.max())}
