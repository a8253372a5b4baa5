"""Labels that are likely wrong: those that a linear classifier, fitted to all other inputs, contradicts the most."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from stoker.api.blocks import GalleryBlock, GalleryItem
from stoker.models.temperature import fit_temperature

_MOST_FEATURES = 1024
# As shares of the features' mean variance, times the number of inputs.
_PENALTIES = (1e-4, 1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
# About what turns a least-squares fit of zeros and ones into logits.
_SHARPNESS = 8
_MOST_FOR_A_FIT = 5000
_LEAST_LISTED, _MOST_LISTED, _MOST_SHOWN = 50, 5000, 100


class Suspect(NamedTuple):
    place: int
    # The likeliest class other than its label.
    answer: int
    probability: float
    label_probability: float


def held_out_scores(features: Tensor, targets: Tensor) -> Tensor:
    """What ridge regression answers for each input when it is fitted without that input.

    That has a closed form, so it costs one fit. The penalty is the one under which these answers are best.
    """
    centred, count = features - features.mean(0), len(features)
    spreads, axes = torch.linalg.eigh((centred.T @ centred).double())
    spreads, turned = spreads.float().clamp(min=0), centred @ axes.float()
    wanted = targets - targets.mean(0)
    squares, products = turned.square(), turned.T @ wanted

    def errors(penalty: float) -> Tensor:
        inverse = 1 / (spreads + penalty * spreads.mean() + 1e-12)
        rest: Tensor = 1 - 1 / count - squares @ inverse
        residuals: Tensor = wanted - turned @ (inverse[:, None] * products)
        return residuals / rest.clamp(min=1e-6)[:, None]

    return targets - min(map(errors, _PENALTIES), key=lambda each: float(each.square().sum()))


def suspects(features: Tensor, labels: Tensor, classes: int) -> list[Suspect]:
    """The most doubtful tenth of the inputs, the most doubtful first."""
    targets = functional.one_hot(labels, classes).float()
    logits = _SHARPNESS * held_out_scores(features[:, :_MOST_FEATURES], targets)
    every = math.ceil(len(labels) / _MOST_FOR_A_FIT)
    logs = (logits / fit_temperature(logits[::every], labels[::every])).log_softmax(1)
    own = logs.gather(1, labels[:, None])[:, 0]
    other, answers = logs.scatter(1, labels[:, None], -torch.inf).max(1)
    listed = min(max(math.ceil(len(labels) / 10), _LEAST_LISTED), _MOST_LISTED)
    return [
        Suspect(place, int(answers[place]), math.exp(other[place]), math.exp(own[place]))
        for place in (own - other).argsort(stable=True)[:listed].tolist()
    ]


def gallery(errors: Sequence[Mapping[str, Any]]) -> GalleryBlock:
    """Those of the `label_errors` for which another class is likelier than not, and twice as likely as the label."""
    likely = [each for each in errors if each["probability"] > max(0.5, 2 * each["label_probability"])]
    items: list[GalleryItem] = []
    for each in likely[:_MOST_SHOWN]:
        cells = [each["label"], each["suggested"], f"{each['probability']:.1%}", each["split"]]
        items.append({"index": each["index"], "split": each["split"], "path": each["path"], "cells": cells})
        if "text" in each:
            items[-1]["text"] = each["text"]
    about = "Of all splits, those whose label is contradicted by a classifier that was fitted to all the others."
    return {
        "kind": "gallery",
        "title": "Likely label errors",
        "about": about if items else "No label in any split is plainly contradicted by the others.",
        "columns": ["labelled", "looks like", "probability", "split"],
        "items": items,
    }
