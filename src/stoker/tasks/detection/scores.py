"""COCO's average precision, and the counts at a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.api.blocks import Block, Figure
from stoker.datasets.dense.boxes import DIFFICULT, NO_CLASS, PLAIN, Boxes
from stoker.models.curves import curve, share
from stoker.models.verdict import never_predicted
from stoker.tasks.detection.matching import HIT, IGNORED, IOU_LEVELS, MISS, RECALL_LEVELS, match, precision_curves
from stoker.tasks.detection.suppression import Found

# COCO scores no more than this many boxes of one class in one image.
_MOST_SCORED = 100
_MOST_CURVES = 10
_THRESHOLDS = np.arange(5, 96) / 100
_USELESS = 0.05


@dataclass(frozen=True)
class Matches:
    """The boxes that were found in an image or in several, and what each of them is at each level of IoU."""

    scores: NDArray[np.float64]
    classes: NDArray[np.int64]
    outcomes: NDArray[np.int8]
    is_scored: NDArray[np.bool_]
    # For each class, its true objects.
    objects: NDArray[np.int64]

    def counts(self, threshold: float) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each class, its hits and its false alarms at an IoU of 0.5."""
        outcomes = np.where(self.scores >= threshold, self.outcomes[:, 0], IGNORED)
        hits, alarms = (
            np.bincount(self.classes[outcomes == kind], minlength=len(self.objects)) for kind in (HIT, MISS)
        )
        return hits, alarms


def matches(found: Found, true: Boxes, classes: int) -> Matches:
    outcomes, is_scored = np.empty((len(found.scores), len(IOU_LEVELS)), np.int8), np.zeros(len(found.scores), bool)
    for label in np.unique(found.classes):
        places, own = np.flatnonzero(found.classes == label), np.isin(true.classes, (label, NO_CLASS))
        flags = true.flags[own]
        outcomes[places] = match(found.corners[places], true.corners[own], flags != PLAIN, flags == DIFFICULT)
        is_scored[places[:_MOST_SCORED]] = True
    objects = np.bincount(true.classes[true.flags == PLAIN], minlength=classes)
    return Matches(found.scores, found.classes, outcomes, is_scored, objects)


def figures(images: Sequence[Matches]) -> dict[str, float]:
    return _means(_curves(_joined(images)))


def best_threshold(images: Sequence[Matches]) -> float | None:
    """That with the best mean F1 over the classes; of equals, the middle one. None if nothing is ever found."""
    whole = _joined(images)
    is_present, scores = whole.objects > 0, []
    for threshold in _THRESHOLDS:
        hits, alarms = whole.counts(threshold)
        scores.append((2 * hits[is_present] / (hits + alarms + whole.objects)[is_present]).sum())
    best = np.flatnonzero(np.array(scores) >= max(scores) * 0.995)
    return float(_THRESHOLDS[best[len(best) // 2]]) if max(scores) else None


def report(images: Sequence[Matches], names: list[str], threshold: float) -> dict[str, Any]:
    whole = _joined(images)
    curves, (hits, alarms) = _curves(whole), whole.counts(threshold)
    means = _means(curves)
    miscounts = np.mean([abs(sum(each.counts(threshold)) - each.objects) for each in images], axis=0)
    by_class = {
        name: {
            "objects": int(whole.objects[place]),
            "ap": float(curves[place].mean()) if place in curves else None,
            "ap50": float(curves[place][0].mean()) if place in curves else None,
            "precision": share(hits[place], hits[place] + alarms[place]),
            "recall": share(hits[place], whole.objects[place]),
            "count_error": float(miscounts[place]),
        }
        for place, name in enumerate(names)
    }
    overall = {
        "precision": share(hits.sum(), hits.sum() + alarms.sum()),
        "recall": share(hits.sum(), whole.objects.sum()),
    }
    warnings = never_predicted([names[place] for place in curves if not hits[place] + alarms[place]])
    if not curves:
        warnings.append("These images have no labelled objects, so there is no AP to measure.")
    elif means["ap50"] < _USELESS:
        warnings.insert(
            0, "The model finds next to nothing. Check the labels in the dataset's view, or train for longer."
        )
    if (most := max(int(each.objects.max()) for each in images)) > _MOST_SCORED:
        warnings.append(
            f"An image has {most:,} objects of one class, and COCO's AP counts only the best {_MOST_SCORED} boxes. "
            "Go by precision and recall, which count all."
        )
    blocks = _blocks({**means, **overall}, by_class, {names[place]: own[0] for place, own in curves.items()}, threshold)
    known = {"threshold": threshold, "classes": names, "by_class": by_class}
    return {**means, **overall, **known, "warnings": warnings, "blocks": blocks}


def _joined(images: Sequence[Matches]) -> Matches:
    columns = ([getattr(each, name) for each in images] for name in ("scores", "classes", "outcomes", "is_scored"))
    scores, classes, outcomes, is_scored = map(np.concatenate, columns)
    return Matches(scores, classes, outcomes, is_scored, np.sum([each.objects for each in images], axis=0))


def _curves(whole: Matches) -> dict[int, NDArray[np.float64]]:
    """For each class that has objects."""
    curves = {}
    for place in np.flatnonzero(whole.objects).tolist():
        own = whole.is_scored & (whole.classes == place)
        curves[place] = precision_curves(whole.scores[own], whole.outcomes[own], whole.objects[place])
    return curves


def _means(curves: dict[int, NDArray[np.float64]]) -> dict[str, float]:
    levels = np.mean(list(curves.values()), axis=(0, 2)) if curves else np.zeros(len(IOU_LEVELS))
    return {"ap": float(levels.mean()), "ap50": float(levels[0]), "ap75": float(levels[5])}


def _blocks(
    overall: dict[str, Any], by_class: dict[str, dict[str, Any]], curves: dict[str, NDArray[Any]], threshold: float
) -> list[Block]:
    at_threshold = f"from a score of {threshold:g}"
    shown: list[Figure] = [
        {"label": label, "value": _number(overall[key]), "note": note}
        for key, label, note in (
            ("ap", "AP", f"AP50 {overall['ap50']:.3f}"),
            ("ap50", "AP50", "at an IoU of 0.5"),
            ("precision", "Precision", at_threshold),
            ("recall", "Recall", at_threshold),
        )
    ]
    rows = [[name, *map(_number, own.values())] for name, own in by_class.items()]
    weakest = sorted(curves, key=lambda name: curves[name].mean())[:_MOST_CURVES]
    return [
        {"kind": "figures", "figures": shown},
        {
            "kind": "table",
            "title": "By class",
            "about": f"Precision, recall and the mean error of an image's count are {at_threshold}.",
            "columns": ["class", "objects", "AP", "AP50", "precision", "recall", "count error"],
            "rows": rows,
        },
        {
            "kind": "curves",
            "title": "Precision-recall curves",
            "about": "At an IoU of 0.5." + f" These are the {_MOST_CURVES} weakest." * (len(curves) > _MOST_CURVES),
            "x_label": "recall",
            "y_label": "precision",
            "curves": [curve(name, f"AP50 {curves[name].mean():.3f}", RECALL_LEVELS, curves[name]) for name in weakest],
            "diagonal": False,
        },
    ]


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
