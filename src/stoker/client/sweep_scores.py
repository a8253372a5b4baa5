"""A sweep stands for its best run, whose score must not pass for that of all its folds or seeds."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from stoker.client.connection import Connection, segment
from stoker.runtime.errors import NotFoundError

if TYPE_CHECKING:
    from stoker.api.models import Evaluation
    from stoker.api.sweeps import SweepDetail


def sweep_named(connection: Connection, name: str) -> SweepDetail | None:
    """None for a run, which comes first where both have the name."""
    with suppress(NotFoundError):
        connection.call("GET", f"/runs/{segment(name)}")
        return None
    sweep: SweepDetail = connection.call("GET", f"/sweeps/{segment(name)}")
    return sweep


def of_sweep(sweep: SweepDetail, evaluation: Evaluation, *, is_held_out: bool) -> Evaluation:
    """A cross-validation's own figures if they are what was asked for, and otherwise the run's with a warning.

    Args:
        sweep: The sweep.
        evaluation: Of its best run.
        is_held_out: Whether that is of the run's best checkpoint on its test split, and nothing more was asked.
    """
    tables = zip(sweep["cross_validation"], sweep["blocks"], strict=True)
    folds, block = next((each for each in tables if sweep["best"] in each[0]["runs"]), (None, None))
    if folds and block and block["kind"] == "table" and block["rows"] and is_held_out:
        done, (figure, spread, *_) = len(folds["runs"]), block["rows"][0]
        short = [f"Only {done} of {folds['total']} folds have finished."] * (done < folds["total"])
        short += [f"These folds are of one seed. `stoker table {sweep['id']}` has all."] * (done < sweep["best_of"])
        means: Any = {name: each["mean"] for name, each in folds["metrics"].items()}
        whole: Evaluation = means | {
            "task": evaluation["task"],
            "step": None,
            "dataset": None,
            "split": "test",
            "skipped": [],
            "images": sum(count or 0 for count in folds["images"]),
            "verdict": f"Over {done} folds, {figure} is {spread} (mean ± standard deviation).",
            "warnings": [*short, *(f"In the fold of run {sweep['best']}: {each}" for each in evaluation["warnings"])],
            "blocks": [block],
            "cross_validation": folds,
        }
        return whole
    if sweep["best_of"] > 1:
        evaluation["warnings"].append(
            f"These figures are of run {sweep['best']} alone, the best of {sweep['best_of']} with its settings. "
            f"`stoker table {sweep['id']}` gives their mean."
        )
    return evaluation
