"""From each label's probabilities and the truth to the figures that say how far to trust a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from stoker.api.blocks import Block, Figure
from stoker.models.curves import Ranking, curve_blocks, mean_auc, share
from stoker.models.verdict import never_predicted, no_better_than_chance
from stoker.tasks.multilabel.labels import Target

Chances = NDArray[np.float64]
Truths = NDArray[np.bool_]
Score = Callable[[Chances, Truths, Chances], float | None]

_MOST_MISTAKES = 50
_Z_95 = 1.959964


def micro_f1(chances: Chances, truths: Truths, thresholds: Chances) -> float:
    given = chances >= thresholds
    return share(2 * (given & truths).sum(), given.sum() + truths.sum()) or 0.0


def macro_f1(chances: Chances, truths: Truths, thresholds: Chances) -> float:
    """Over the labels that occur or are given."""
    given = chances >= thresholds
    hits, named = (given & truths).sum(0), given.sum(0) + truths.sum(0)
    return float(np.mean(2 * hits[named > 0] / named[named > 0])) if named.any() else 0.0


def auc(chances: Chances, truths: Truths, thresholds: Chances) -> float | None:
    """Over the labels that some inputs have and some lack."""
    return mean_auc({str(place): Ranking(chances[:, place], truths[:, place]) for place in range(len(thresholds))})


FIGURES: dict[str, Score] = {each.__name__: each for each in (micro_f1, macro_f1, auc)}


class Tally:
    """`asked` is the one threshold that the user set, if any."""

    def __init__(
        self, target: Target, chances: Callable[[Tensor], Chances], thresholds: Chances, asked: float | None, noun: str
    ) -> None:
        self._target, self._chances, self._thresholds, self._asked, self._noun = (
            target,
            chances,
            thresholds,
            asked,
            noun,
        )
        self._batches: list[tuple[Chances, Truths]] = []

    def add(self, outputs: Tensor, truths: NDArray[Any]) -> None:
        self._batches.append((self._chances(outputs), truths.astype(bool)))

    def report(self, paths: Sequence[str]) -> dict[str, Any]:
        chances, truths = (np.concatenate(parts) for parts in zip(*self._batches, strict=True))
        names, given = self._target.names, chances >= self._thresholds
        rankings = {name: Ranking(chances[:, place], truths[:, place]) for place, name in enumerate(names)}
        hits, seen, called = (given & truths).sum(0), truths.sum(0), given.sum(0)
        thresholds = dict(zip(names, self._thresholds.tolist(), strict=True))
        report: dict[str, Any] = {
            **{name: figure(chances, truths, self._thresholds) for name, figure in FIGURES.items()},
            "micro_f1_interval": _interval(given, truths),
            "exact_match": float((given == truths).all(1).mean()),
            "baseline_f1": _baseline(truths),
            "classes": names,
            "threshold": self._asked,
            "thresholds": thresholds,
            "per_class": {
                name: {
                    "images": int(seen[place]),
                    "precision": share(hits[place], called[place]),
                    "recall": share(hits[place], seen[place]),
                    "f1": share(2 * hits[place], seen[place] + called[place]),
                    "auc": rankings[name].auc,
                }
                for place, name in enumerate(names)
            },
            "mistakes": list(self._mistakes(chances, truths, paths)),
        }
        warnings = never_predicted([name for place, name in enumerate(names) if seen[place] and not called[place]])
        if report["micro_f1_interval"][0] <= report["baseline_f1"] < 1:
            why = (
                f"its micro F1 of {report['micro_f1']:.3f} is not clearly above the {report['baseline_f1']:.3f} "
                "that always giving the commonest labels scores"
            )
            warnings.insert(0, no_better_than_chance(why))
        blocks = [*_summary(report, self._noun), *curve_blocks(rankings, thresholds), _gallery(report, self._noun)]
        return report | {"warnings": warnings, "blocks": blocks}

    def _mistakes(self, chances: Chances, truths: Truths, paths: Sequence[str]) -> Iterator[dict[str, Any]]:
        names, given = np.array(self._target.names), chances >= self._thresholds
        errors = np.where(given != truths, abs(chances - truths), 0).sum(1)
        worst_first = np.argsort(-errors, kind="stable")
        for index in worst_first[(given != truths).any(1)[worst_first]][:_MOST_MISTAKES].tolist():
            truth, labels = (names[each[index]].tolist() for each in (truths, given))
            yield {"index": index, "path": paths[index], "truth": truth, "labels": labels}


def _interval(given: Truths, truths: Truths) -> list[float]:
    """The 95% interval of micro F1, as that of a ratio over inputs: the labels of one are not independent."""
    hits, named = 2.0 * (given & truths).sum(1), 1.0 * given.sum(1) + truths.sum(1)
    # Two right and two wrong inputs more keep it from closing where every answer is right, as Agresti and Coull's do.
    usual = max(1.0, named.mean())
    more_hits, more_named = np.r_[hits, usual, usual, 0, 0], np.r_[named, [usual] * 4]
    centre, score = more_hits.sum() / more_named.sum(), hits.sum() / max(1, named.sum())
    reach = _Z_95 * np.linalg.norm(more_hits - centre * more_named) / more_named.sum()
    return [float(np.clip(centre - reach, 0, score)), float(np.clip(centre + reach, score, 1))]


def _baseline(truths: Truths) -> float:
    """The best micro F1 that one answer for all inputs gets."""
    found = np.sort(truths.sum(0))[::-1].cumsum()
    return float((2 * found / (len(truths) * np.arange(1, len(found) + 1) + found[-1])).max())


def _summary(report: Mapping[str, Any], noun: str) -> Iterator[Block]:
    low, high = map(_text, report["micro_f1_interval"])
    shown = [
        ("Micro F1", "micro_f1", f"95% interval: {low} to {high}"),
        ("Macro F1", "macro_f1", "the mean of the labels, rare or common"),
        ("AUC", "auc", "the mean of the labels"),
        ("Exact match", "exact_match", f"the share of {noun}s with every label right"),
        ("Baseline F1", "baseline_f1", "from always giving the commonest labels"),
    ]
    yield {
        "kind": "figures",
        "figures": [Figure(label=label, value=_text(report[key]), note=note) for label, key, note in shown],
    }
    keys = ("precision", "recall", "f1", "auc")
    yield {
        "kind": "table",
        "title": "Each label",
        "about": "A label is given from its threshold up.",
        "columns": ["label", f"{noun}s", "threshold", "precision", "recall", "F1", "AUC"],
        "rows": [
            [name, f"{each['images']:,}", _text(report["thresholds"][name]), *(_text(each[key]) for key in keys)]
            for name, each in report["per_class"].items()
        ],
    }


def _gallery(report: Mapping[str, Any], noun: str) -> Block:
    def others(names: list[str], known: list[str]) -> str:
        return ", ".join(name for name in names if name not in known) or "\N{EN DASH}"

    return {
        "kind": "gallery",
        "title": "Worst mistakes",
        "about": "The answers furthest from the truth." if report["mistakes"] else f"It made none on these {noun}s.",
        "columns": ["missed", "wrongly given"],
        "items": [
            {
                "index": each["index"],
                "path": each["path"],
                "cells": [others(each["truth"], each["labels"]), others(each["labels"], each["truth"])],
            }
            for each in report["mistakes"]
        ],
    }


def _text(value: float | None) -> str:
    return "\N{EN DASH}" if value is None else f"{value:.3f}"
