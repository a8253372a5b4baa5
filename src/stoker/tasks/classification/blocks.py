"""A classifier's report, as blocks."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stoker.api.blocks import Block, Figure
from stoker.models.curves import Ranking, curve_blocks

_MOST_IN_MATRIX = 30


def blocks(report: Mapping[str, Any], rankings: Mapping[str, Ranking], noun: str) -> Iterator[Block]:
    low, high = map(_percent, report["accuracy_interval"])
    figures = [
        ("Accuracy", "accuracy", f"95% interval: {low} to {high}"),
        *([("Top-5 accuracy", "top5_accuracy", "")] if len(report["classes"]) > 5 else []),
        ("Balanced accuracy", "balanced_accuracy", "the mean recall of the classes"),
        ("Majority baseline", "majority_baseline", "from always naming the largest class"),
    ]
    shown = [Figure(label=label, value=_percent(report[key]), note=note) for label, key, note in figures]
    shown += [
        Figure(label="AUC", value=_decimal(report["auc"]), note="0.5 is guessing"),
        Figure(label="Macro F1", value=_decimal(report["macro_f1"]), note="the mean F1 of the classes"),
        Figure(
            label="Calibration error",
            value=_percent(report["calibration_error"]),
            note="of confidence against accuracy",
        ),
    ]
    yield {"kind": "figures", "figures": shown}
    yield _matrix(report)
    classes = list(report["per_class"].items())
    if is_long := len(classes) > _MOST_IN_MATRIX:
        classes.sort(key=lambda pair: (not pair[1]["images"], pair[1]["recall"] or 0))
    yield {
        "kind": "table",
        "title": "Each class, from the lowest recall" if is_long else "Each class",
        "about": f"Recall is the share of its {noun}s that are found, and precision of its answers that are right.",
        "columns": ["class", f"{noun}s", "recall", "precision", "F1"],
        "rows": [
            [name, f"{each['images']:,}", _percent(each["recall"]), _percent(each["precision"]), _decimal(each["f1"])]
            for name, each in classes
        ],
    }
    yield from curve_blocks(rankings, dict.fromkeys(rankings, report["threshold"]))
    yield {
        "kind": "gallery",
        "title": "Worst mistakes",
        "about": "The wrong answers that it was surest of."
        if report["mistakes"]
        else f"It made none on these {noun}s.",
        "columns": ["answer", "probability", "truth"],
        "items": [
            {
                "index": each["index"],
                "path": each["path"],
                "cells": [each["label"], _percent(each["probability"]), each["truth"]],
            }
            for each in report["mistakes"]
        ],
    }


def _matrix(report: Mapping[str, Any]) -> Block:
    """Of many classes, those in the most mistakes, in their own order."""
    confusion = np.array(report["confusion"])
    mistakes = confusion.sum(0) + confusion.sum(1) - 2 * confusion.diagonal()
    kept = sorted(np.argsort(-mistakes, kind="stable")[:_MOST_IN_MATRIX].tolist())
    some = f" These are the {len(kept)} most confused of {len(confusion):,} classes." * (len(kept) < len(confusion))
    return {
        "kind": "matrix",
        "title": "Confusion matrix",
        "about": f"Rows are the truth, and columns the answers.{some}",
        "names": [report["classes"][place] for place in kept],
        "counts": confusion[np.ix_(kept, kept)].tolist(),
        "cells": [
            {"row": kept.index(cell["row"]), "column": kept.index(cell["column"]), "indices": cell["indices"]}
            for cell in report["cells"]
            if cell["row"] in kept and cell["column"] in kept
        ],
    }


def _decimal(score: float | None) -> str:
    return "\N{EN DASH}" if score is None else f"{score:.3f}"


def _percent(share: float | None) -> str:
    return "\N{EN DASH}" if share is None else f"{share:.1%}"
