"""From a classifier's answers and the truth to the figures that say how far to trust it."""

import math
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stoker.models.curves import Ranking, mean_auc, share
from stoker.models.verdict import never_predicted, no_better_than_chance
from stoker.tasks.classification.blocks import blocks

MOST_MISTAKES = 50
MOST_FOR_A_CLASS = 9
MOST_FOR_A_CELL = 200
_Z_95 = 1.959964
# Guessing gets this many standard deviations above its mean once in a hundred times.
_Z_SKILL = 2.326


def accuracy(hits: Tensor, seen: Tensor) -> float:
    return int(hits.sum()) / int(seen.sum())


def balanced_accuracy(hits: Tensor, seen: Tensor) -> float:
    """The mean recall of the classes that occur."""
    return float((hits.double() / seen)[seen > 0].mean())


class Tally:
    """Keeps each input's probabilities, and draws its curves from them."""

    def __init__(
        self, classes: list[str], temperature: float = 1, threshold: float | None = None, noun: str = "image"
    ) -> None:
        self._classes, self._temperature, self._noun = classes, temperature, noun
        self._threshold = 0.5 if threshold is None else threshold
        self._chances: list[NDArray[np.float64]] = []
        self._truths, self._answers, self._confidences = array("q"), array("q"), array("d")
        self._in_top_five = 0

    def add(self, logits: Tensor, truths: NDArray[np.int64]) -> None:
        self._truths.extend(truths.tolist())
        self._answers.extend(logits.argmax(1).tolist())
        self._chances.append((logits.double() / self._temperature).softmax(1).numpy())
        self._confidences.extend(self._chances[-1].max(1).tolist())
        # A stable sort breaks ties as argmax does.
        top = logits.argsort(dim=1, descending=True, stable=True)[:, :5]
        self._in_top_five += int((top.numpy() == truths[:, None]).sum())

    def report(self, paths: Sequence[str]) -> dict[str, Any]:
        classes, truths, answers = self._classes, np.array(self._truths), np.array(self._answers)
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(confusion, (truths, answers), 1)
        hits, seen, named = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        surest_first = np.argsort(-np.array(self._confidences), kind="stable")

        def examples(chosen: NDArray[np.bool_], most: int) -> list[dict[str, Any]]:
            return [
                {
                    "index": index,
                    "path": paths[index],
                    "truth": classes[truths[index]],
                    "label": classes[answers[index]],
                    "probability": self._confidences[index],
                }
                for index in surest_first[chosen[surest_first]][:most].tolist()
            ]

        cells: dict[tuple[int, int], list[int]] = {}
        for index in surest_first.tolist():
            if len(cell := cells.setdefault((self._truths[index], self._answers[index]), [])) < MOST_FOR_A_CELL:
                cell.append(index)
        chances = np.concatenate(self._chances)
        rankings = {name: Ranking(chances[:, place], truths == place) for place, name in enumerate(classes)}
        occurs = seen + named > 0
        report = {
            "accuracy": accuracy(torch.tensor(hits), torch.tensor(seen)),
            "accuracy_interval": wilson_interval(int(hits.sum()), len(truths)),
            "top5_accuracy": self._in_top_five / len(truths),
            "balanced_accuracy": balanced_accuracy(torch.tensor(hits), torch.tensor(seen)),
            "majority_baseline": int(seen.max()) / len(truths),
            "auc": mean_auc(rankings),
            "macro_f1": float(np.mean(2 * hits[occurs] / (seen + named)[occurs])),
            "calibration_error": calibration_error(np.array(self._confidences), truths == answers),
            "temperature": self._temperature,
            "threshold": self._threshold,
            "classes": classes,
            "confusion": confusion.tolist(),
            "per_class": {
                name: {
                    "images": int(seen[place]),
                    "precision": share(hits[place], named[place]),
                    "recall": share(hits[place], seen[place]),
                    "f1": share(2 * hits[place], seen[place] + named[place]),
                    "auc": rankings[name].auc,
                    "average_precision": rankings[name].average_precision,
                    **rankings[name].at(self._threshold),
                    "top_images": examples(answers == place, MOST_FOR_A_CLASS),
                }
                for place, name in enumerate(classes)
            },
            "mistakes": examples(truths != answers, MOST_MISTAKES),
            "cells": [{"row": row, "column": column, "indices": cells[row, column]} for row, column in sorted(cells)],
        }
        unnamed = [name for place, name in enumerate(classes) if seen[place] and not named[place]]
        warnings = [*_doubts_of_skill(hits, seen, named), *never_predicted(unnamed)]
        return report | {"warnings": warnings, "blocks": list(blocks(report, rankings, self._noun))}


def calibration_error(confidences: NDArray[np.float64], is_right: NDArray[np.bool_]) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, in ten equal bins."""
    bins = np.minimum(confidences * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidences - is_right)).sum() / len(bins))


def _doubts_of_skill(hits: NDArray[Any], seen: NDArray[Any], named: NDArray[Any]) -> list[str]:
    """Chance is what the same answers would score in a random order.

    Unlike the majority baseline, that is fair to a model that gives up accuracy to find a rare class.
    """
    total, right = int(seen.sum()), int(hits.sum())
    # With one class there is nothing to tell apart, and with no mistake the only trouble is too few inputs.
    if (seen > 0).sum() < 2 or right == total:
        return []
    # The exact mean and variance of the hits over all orders.
    both = (seen * named).astype(float)
    mean = both.sum() / total
    variance = (both.sum() + mean**2 - both @ (seen + named) / total) / (total - 1)
    if right - 0.5 - mean > _Z_SKILL * math.sqrt(max(variance, 0)):
        return []
    why = f"{right:,} of {total:,} right is within reach of guessing, which gets {mean / total:.0%} on average"
    return [no_better_than_chance(why)]


def wilson_interval(hits: int, total: int) -> list[float]:
    """The 95% interval of a share. Unlike the normal approximation, it holds for few images and near 100%."""
    centre = hits + _Z_95**2 / 2
    reach = _Z_95 * math.sqrt(hits * (total - hits) / total + _Z_95**2 / 4)
    low, high = ((centre + side * reach) / (total + _Z_95**2) for side in (-1, 1))
    return [low if hits else 0.0, high if hits < total else 1.0]
