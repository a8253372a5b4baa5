"""How well a probability tells one class from the rest: ROC, precision and recall, and the counts at a threshold."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.api.blocks import Block, Curve, ThresholdRow

# More lines than this cannot be told apart.
_MOST_CURVES = 10
_MOST_POINTS = 200
_MOST_ROWS = 30
_SLIDER = np.arange(101) / 100


class Ranking:
    """Inputs in the order of one class's probability.

    An input is called positive where its probability is at least the threshold. A figure that is undefined for want of
    positives or negatives is None.

    Args:
        chances: Each input's probability of the class.
        is_positive: Whether it truly is of the class.
    """

    def __init__(self, chances: NDArray[Any], is_positive: NDArray[np.bool_]) -> None:
        self._positives, self._negatives = np.sort(chances[is_positive]), np.sort(chances[~is_positive])
        self.positives, self.negatives = len(self._positives), len(self._negatives)

    def counts(self, thresholds: Any) -> tuple[Any, Any]:
        """The true and the false positives at one threshold, or at each of an array."""
        return (
            self.positives - self._positives.searchsorted(thresholds),
            self.negatives - self._negatives.searchsorted(thresholds),
        )

    def at(self, threshold: float) -> dict[str, float | None]:
        """The `sensitivity` and the `specificity`."""
        found, alarms = self.counts(threshold)
        return {
            "sensitivity": share(found, self.positives),
            "specificity": share(self.negatives - alarms, self.negatives),
        }

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve: the share of pairs that are in the right order, with a tie as half."""
        below = sum(int(self._negatives.searchsorted(self._positives, side).sum()) for side in ("left", "right"))
        return share(below, 2 * self.positives * self.negatives)

    @property
    def average_precision(self) -> float | None:
        """The mean of the precision at which each positive is found."""
        found, alarms = self.counts(self._positives)
        return float(np.mean(found / (found + alarms))) if self.positives else None

    def roc(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The false and the true positive rate, from the highest threshold down."""
        found, alarms = self._steps()
        return np.r_[0, alarms / self.negatives], np.r_[0, found / self.positives]

    def precision_recall(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The recall and the precision, from the highest threshold down."""
        found, alarms = self._steps()
        return np.r_[0, found / self.positives], np.r_[1, found / (found + alarms)]

    def _steps(self) -> tuple[Any, Any]:
        return self.counts(np.union1d(self._positives, self._negatives)[::-1])


def share(part: int, whole: int) -> float | None:
    """None where there is no whole."""
    return int(part) / int(whole) if whole else None


def mean_auc(rankings: Mapping[str, Ranking]) -> float | None:
    """Over the classes that have one."""
    areas = [area for each in rankings.values() if (area := each.auc) is not None]
    return sum(areas) / len(areas) if areas else None


def curve_blocks(rankings: Mapping[str, Ranking], thresholds: Mapping[str, float]) -> Iterator[Block]:
    """The ROC and precision-recall curves, and the table of thresholds. Of many classes, those with the lowest AUC.

    Args:
        rankings: By the name of each class or label.
        thresholds: Where each one's row of the table stands until the user moves it.
    """
    areas = {name: area for name, each in rankings.items() if (area := each.auc) is not None}
    if not areas:
        return

    def weakest(most: int) -> tuple[dict[str, Ranking], str]:
        kept = set(sorted(areas, key=areas.__getitem__)[:most])
        some = f" These are the {most} of {len(areas):,} with the lowest AUC." * (most < len(areas))
        return {name: rankings[name] for name in areas if name in kept}, some

    drawn, some = weakest(_MOST_CURVES)
    yield {
        "kind": "curves",
        "title": "ROC curves",
        "about": f"Each class against the rest. Guessing gives the diagonal.{some}",
        "x_label": "1 - specificity",
        "y_label": "sensitivity",
        "curves": [curve(name, f"AUC {areas[name]:.3f}", *each.roc()) for name, each in drawn.items()],
        "diagonal": True,
    }
    yield {
        "kind": "curves",
        "title": "Precision-recall curves",
        "about": f"AP is the average precision.{some}",
        "x_label": "recall",
        "y_label": "precision",
        "curves": [
            curve(name, f"AP {each.average_precision:.3f}", *each.precision_recall()) for name, each in drawn.items()
        ],
        "diagonal": False,
    }
    listed, some = weakest(_MOST_ROWS)
    yield {
        "kind": "thresholds",
        "title": "Sensitivity and specificity",
        "about": f"Each class against the rest. It is called positive from this probability up.{some}",
        "rows": [_row(name, each, thresholds[name]) for name, each in listed.items()],
    }


def curve(name: str, note: str, x: NDArray[Any], y: NDArray[Any]) -> Curve:
    """A line of a curves block, with only as many points as the eye can tell apart."""
    travelled = np.r_[0, np.cumsum(abs(np.diff(x)) + abs(np.diff(y)))]
    marks = travelled.searchsorted(np.linspace(0, travelled[-1], _MOST_POINTS))
    kept = np.unique(marks) if len(x) > _MOST_POINTS else slice(None)
    return {"name": name, "note": note, "x": x[kept].round(4).tolist(), "y": y[kept].round(4).tolist()}


def _row(name: str, ranking: Ranking, threshold: float) -> ThresholdRow:
    found, alarms = ranking.counts(np.r_[threshold, _SLIDER])
    first, *moved = np.column_stack([found, alarms]).tolist()
    return {
        "name": name,
        "positives": ranking.positives,
        "negatives": ranking.negatives,
        "threshold": threshold,
        "called": first,
        "called_by_percent": moved,
    }
