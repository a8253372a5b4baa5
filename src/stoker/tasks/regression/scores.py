"""How far a model's numbers are from the truth, in the labels' own units."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from stoker.api.blocks import Block, Figure
from stoker.models.verdict import no_better_than_chance
from stoker.tasks.regression.labels import Target
from stoker.tasks.regression.numbers import as_text

FIGURES = ("mae", "rmse", "r2")
_MOST_WORST = 50
_MOST_POINTS = 2000
_MOST_PLOTS = 12
# Standard errors, which luck exceeds once in forty times.
_Z_SKILL = 1.96


def scales(target: Target) -> Tensor:
    """Each column's mean and standard deviation, as two rows."""
    return torch.tensor([[each.mean, each.std] for each in target.spreads], dtype=torch.float64).T


def sums(outputs: Tensor, truths: Tensor) -> Tensor:
    """All that the figures need of a batch. Both are standardized, so that squares lose no digits."""
    errors = outputs.double() - truths
    return torch.stack([torch.ones_like(errors), errors.abs(), errors.square(), truths, truths.square()]).sum(1)


def figures(totals: Tensor, std: Tensor) -> dict[str, Tensor]:
    """For each column. R² is NaN where the truth does not vary."""
    absolute, squared, mean, mean_square = totals[1:] / totals[0]
    variance = mean_square - mean.square()
    r2 = torch.where(variance > 1e-12, 1 - squared / variance, torch.nan)
    return {"mae": absolute * std, "rmse": squared.sqrt() * std, "r2": r2}


class Tally:
    def __init__(self, target: Target, noun: str = "image") -> None:
        self._noun = noun
        self._target, (self._mean, self._std) = target, scales(target)
        self._outputs: list[Tensor] = []
        self._truths: list[Tensor] = []

    def add(self, outputs: Tensor, truths: NDArray[Any]) -> None:
        self._outputs.append(outputs.double())
        self._truths.append(torch.tensor(truths))

    def report(self, paths: Sequence[str]) -> dict[str, Any]:
        names, outputs, truths = self._target.names, torch.cat(self._outputs), torch.cat(self._truths)
        standard, answers = (truths - self._mean) / self._std, outputs * self._std + self._mean
        ours, baseline = (figures(sums(each, standard), self._std) for each in (outputs, torch.zeros_like(outputs)))
        worst_first = (outputs - standard).square().sum(1).argsort(descending=True, stable=True).tolist()

        def plain(found: dict[str, Tensor], column: int | slice = slice(None)) -> dict[str, float | None]:
            means = {name: found[name][column].mean() for name in FIGURES}
            return {name: None if mean.isnan() else float(mean) for name, mean in means.items()}

        report = {
            **plain(ours),
            "baseline": plain(baseline),
            "columns": names,
            "per_column": {name: {**plain(ours, at), "baseline": plain(baseline, at)} for at, name in enumerate(names)},
            "worst": [
                {
                    "index": index,
                    "path": paths[index],
                    "truth": dict(zip(names, truths[index].tolist(), strict=True)),
                    "values": dict(zip(names, answers[index].tolist(), strict=True)),
                }
                for index in worst_first[:_MOST_WORST]
            ],
        }
        # The worst, and an even sample of the rest.
        shown = sorted({*worst_first[:_MOST_WORST], *range(0, len(paths), -(-len(paths) // _MOST_POINTS))})
        plots: list[Block] = [
            {
                "kind": "plot",
                "title": f"Predicted against true: {name}",
                "about": "A right answer lies on the diagonal."
                + f" These are {len(shown):,} of the {self._noun}s, the worst among them." * (len(shown) < len(paths)),
                "x_label": "true",
                "y_label": "predicted",
                "x": truths[shown, at].tolist(),
                "y": answers[shown, at].tolist(),
                "indices": shown,
            }
            for at, name in enumerate(names[:_MOST_PLOTS])
        ]
        blocks = [*self._scores(report), *plots, self._worst(report)]
        return report | {"warnings": _doubts_of_skill(outputs, standard, names), "blocks": blocks}

    def _scores(self, report: dict[str, Any]) -> Iterator[Block]:
        """Errors in different units have no mean worth showing."""
        labels = {"mae": "Mean absolute error", "rmse": "Root mean square error", "r2": "R²"}
        is_single = len(report["columns"]) == 1
        yield {
            "kind": "figures",
            "figures": [
                Figure(
                    label=label if is_single else f"Mean {label}",
                    value=_text(report, key),
                    note=f"{_text(report['baseline'], key)} from always answering the mean",
                )
                for key, label in labels.items()
                if is_single or key == "r2"
            ],
        }
        if not is_single:
            yield {
                "kind": "table",
                "title": "Each column",
                "about": "Errors are in the column's own unit. The baseline always answers the training mean.",
                "columns": ["column", "MAE", "baseline MAE", "RMSE", "baseline RMSE", "R²", "baseline R²"],
                "rows": [
                    [name, *(_text(side, key) for key in FIGURES for side in (each, each["baseline"]))]
                    for name, each in report["per_column"].items()
                ],
            }

    def _worst(self, report: dict[str, Any]) -> Block:
        def cell(values: dict[str, float]) -> str:
            return "; ".join(map(as_text, values.values(), self._std.tolist()))

        return {
            "kind": "gallery",
            "title": "Worst cases",
            "about": f"The answers that are furthest from the truth, as {'; '.join(report['columns'])}.",
            "columns": ["answer", "truth"],
            "items": [
                {"index": each["index"], "path": each["path"], "cells": [cell(each["values"]), cell(each["truth"])]}
                for each in report["worst"]
            ],
        }


def _doubts_of_skill(outputs: Tensor, truths: Tensor, names: list[str]) -> list[str]:
    """About the columns whose error is not plainly below that of the training mean, which is zero here."""
    # An R² this high needs no test, which would fail on a handful of inputs.
    is_close = (outputs - truths).square().mean(0) < truths.var(0, correction=0) / 2
    gains = truths.square() - (outputs - truths).square()
    is_better = gains.mean(0) > _Z_SKILL * gains.std(0, correction=0) / len(gains) ** 0.5
    weak = ", ".join(f"'{name}'" for name, has_skill in zip(names, is_close | is_better, strict=True) if not has_skill)
    why = f"for {weak}, always answering the mean does about as well or better"
    return [no_better_than_chance(why)] if weak else []


def _text(found: dict[str, Any], key: str) -> str:
    return as_text(found[key], 1.0 if key == "r2" else 0)
