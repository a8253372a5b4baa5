"""Labels that are likely wrong: those that a linear classifier, fitted to all other inputs, contradicts the most."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from stoker.api.blocks import GalleryBlock, GalleryItem
from stoker.models.left_out import ridge_answers
from stoker.models.temperature import fit_temperature

MOST_FEATURES = 1024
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


def suspects(features: Tensor, labels: Tensor, units: Tensor, classes: int) -> list[Suspect]:
    """The most doubtful tenth of the inputs, the most doubtful first."""
    targets = functional.one_hot(labels, classes).float()
    logits = _SHARPNESS * ridge_answers(features[:, :MOST_FEATURES], targets, units)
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
