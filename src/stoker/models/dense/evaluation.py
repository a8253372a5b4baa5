"""A dense model's results on a split: its task's figures, and its worst images with the truth beside the answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.api.blocks import Block, GalleryItem, LegendEntry
from stoker.datasets.dense.overlays import draw
from stoker.datasets.dense.packed import LEVELS, DenseSplit
from stoker.datasets.images.thumbnails import thumbnail
from stoker.models.dense.head import DenseHead
from stoker.models.dense.trained import Finder
from stoker.models.leaks import with_leaks

_WORST = 12
_SIDE, _GAP = 320, 6


def summarize(head: DenseHead, split: str, comparisons: Sequence[Any], leaked: Sequence[int]) -> dict[str, Any]:
    """An evaluation that lacks its gallery and its verdict. `leaked` are the places of images that are not new."""

    def of(some: Sequence[Any]) -> dict[str, Any]:
        return {"task": head.target.task, "split": split, "images": len(some), "skipped": [], **head.report(some)}

    known = set(leaked)
    rest = [each for place, each in enumerate(comparisons) if place not in known] if known else []
    return with_leaks(of(comparisons), len(known), of(rest) if rest else None, "image")


def worst_images(finder: Finder, split: DenseSplit, comparisons: Sequence[Any], legend: list[LegendEntry]) -> Block:
    faults = [finder.head.faults(each) for each in comparisons]
    items: list[GalleryItem] = [
        {
            "index": index,
            "path": split.paths[index],
            "picture": thumbnail(side_by_side(finder, split, index), 2 * _SIDE + _GAP),
            "cells": list(faults[index][1].values()),
        }
        for index in sorted(range(len(faults)), key=lambda index: -faults[index][0])[:_WORST]
    ]
    about = "The labels are on the left, and the model's answer is on the right."
    return {
        "kind": "gallery",
        "title": "Worst images",
        "about": about,
        "columns": list(faults[0][1]),
        "items": items,
        "legend": legend,
    }


def side_by_side(finder: Finder, split: DenseSplit, index: int) -> NDArray[np.uint8]:
    """An image with its labels, and with the model's answer."""
    head = finder.head
    level = max(each for each in range(LEVELS) if not each or max(split.shape(index, each)) >= _SIDE)
    pixels, shape = split.image(index, level=level), head.labelled_shape(split, index)
    overlays = (
        head.truth(split, index, level),
        head.overlay(finder.find_in(split, index), shape, split.shape(index, level)),
    )
    left, right = (np.asarray(draw(pixels, names=head.names, side=_SIDE, **each._asdict())) for each in overlays)
    return np.hstack([left, np.full((len(left), _GAP, 3), 255, np.uint8), right])
