"""Peak and mean of a run's hardware readings over the whole run, each epoch and validation, and ranges of steps."""

from collections.abc import Mapping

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
    readings = series.read(session, run.id, [name for name in run.summary if name.startswith(_HARDWARE)])
    if not readings:
        return []

    def window(name: str, number: int | None, first: int, last: int, began: float, ended: float) -> HardwareWindow:
        place: HardwareWindow = {
            "name": name,
            "number": number,
            "first_step": first,
            "last_step": last,
            "began": began,
            "ended": ended,
            "usage": _usage(readings, began, ended),
        }
        return place

    times = np.concatenate([points[:, TIME] for points in readings.values()]) / 1000
    windows = [window("run", None, min(1, run.step), run.step, float(times.min()), float(times.max()))]
    epoch_start = 1
    for span in series.events(session, run.id, "span"):
        first = epoch_start if span.data["name"] == "epoch" else span.data.get("first_step", span.step)
        epoch_start = span.step + 1 if span.data["name"] == "epoch" else epoch_start
        windows.append(
            window(span.data["name"], span.data.get("number"), first, span.step, span.data["began"], span.time)
        )
    own = [name for name in run.summary if not name.startswith(_HARDWARE)]
    if own and run.step:
        (clock,) = series.read(session, run.id, ["train/loss" if "train/loss" in own else own[0]]).values()
        width = max(steps or -(-run.step // _DEFAULT_STEP_WINDOWS), -(-run.step // MOST_STEP_WINDOWS))
        numbers = (np.maximum(clock[:, STEP], 1) - 1) // width
        for number in np.unique(numbers):
            (inside,) = np.nonzero(numbers == number)
            # A step is logged when it ends, so the window opens at the point before its first.
            began, ended = clock[[max(0, inside[0] - 1), inside[-1]], TIME] / 1000
            windows.append(
                window(
                    "steps", int(number) + 1, int(clock[inside[0], STEP]), int(clock[inside[-1], STEP]), began, ended
                )
            )
    return windows


def _usage(readings: Mapping[str, Points], began: float, ended: float) -> dict[str, Usage]:
    usage: dict[str, Usage] = {}
    for name, points in readings.items():
        first, last = np.searchsorted(points[:, TIME], [began * 1000 - 0.5, ended * 1000 + 0.5])
        if first == last:
            # Shorter than the sampling interval: the nearest reading says more than a zero would.
            near = slice(max(0, first - 1), first + 1)
            first = near.start + np.abs(points[near, TIME] - (began + ended) * 500).argmin()
            last = first + 1
        values = points[first:last, VALUE]
        usage[name] = {"mean": float(values.mean()), "peak": float(values.max())}
    return usage
