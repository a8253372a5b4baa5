"""A block of thresholds as a table, for the drawers that have no slider."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stoker.api.blocks import ThresholdRow

COLUMNS = ["class", "threshold", "sensitivity", "specificity", "precision"]


def cells(row: ThresholdRow) -> list[str]:
    """One for each of `COLUMNS`."""
    found, alarms = row["called"]
    shares = ((found, row["positives"]), (row["negatives"] - alarms, row["negatives"]), (found, found + alarms))
    shown = (f"{part / whole:.1%}" if whole else "\N{EN DASH}" for part, whole in shares)
    return [row["name"], f"{row['threshold']:.4g}", *shown]
