"""IoU and Dice by class, over all the labelled pixels of a split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.api.blocks import Block
from stoker.models.verdict import never_predicted, no_better_than_chance

_PIXELS_AT_ONCE = 2**20
_RESAMPLES, _LEAST_FOR_INTERVAL = 200, 10

# For each class: its pixels that were found, its true pixels, and those that were given it.
Overlaps = NDArray[np.int64]


def overlaps(found: NDArray[np.uint8], true: NDArray[np.uint8], classes: int) -> Overlaps:
    """Ignored pixels count for nothing."""
    pairs, step = np.zeros(256 * 256, np.int64), max(1, _PIXELS_AT_ONCE // true.shape[1])
    for top in range(0, len(true), step):
        codes = true[top : top + step].astype(np.uint16) << 8 | found[top : top + step]
        pairs += np.bincount(codes.ravel(), minlength=len(pairs))
    confusion = pairs.reshape(256, 256)[:classes, :classes]
    return np.stack([confusion.diagonal(), confusion.sum(1), confusion.sum(0)])


def ious(total: Overlaps) -> NDArray[np.float64]:
    """NaN for a class that is neither in the labels nor in the answers."""
    shared, true, found = total
    with np.errstate(invalid="ignore"):
        return np.asarray(shared / (true + found - shared))


def mean_of(values: NDArray[np.float64]) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0


def figures(images: Sequence[Overlaps]) -> dict[str, float]:
    total = np.sum(images, axis=0)
    iou = ious(total)
    accuracy = float(total[0].sum() / max(1, total[1].sum()))
    return {"mean_iou": mean_of(iou), "mean_dice": mean_of(2 * iou / (1 + iou)), "pixel_accuracy": accuracy}


def report(images: Sequence[Overlaps], names: list[str]) -> dict[str, Any]:
    total, means = np.sum(images, axis=0), figures(images)
    shares, iou = total[1] / max(1, total[1].sum()), ious(total)
    by_class = {
        key: {name: None if np.isnan(value) else float(value) for name, value in zip(names, values, strict=True)}
        for key, values in (("iou", iou), ("dice", 2 * iou / (1 + iou)))
    }
    baseline, commonest = float(shares.max() / max(1, np.count_nonzero(shares))), names[shares.argmax()]
    warnings = never_predicted(
        [name for name, true, found in zip(names, *total[1:], strict=True) if true and not found]
    )
    if means["mean_iou"] <= baseline + 0.02 and baseline < 1:
        why = f"its mean IoU is {means['mean_iou']:.3f}, and calling every pixel '{commonest}' gives {baseline:.3f}"
        warnings.insert(0, no_better_than_chance(why))
    rows = [
        [name, *("" if each[name] is None else f"{each[name]:.3f}" for each in by_class.values()), f"{share:.1%}"]
        for name, share in zip(names, shares, strict=True)
    ]
    blocks: list[Block] = [
        {
            "kind": "figures",
            "figures": [
                {"label": "Mean IoU", "value": f"{means['mean_iou']:.3f}", "note": _interval(images)},
                {"label": "Mean Dice", "value": f"{means['mean_dice']:.3f}", "note": ""},
                {"label": "Pixel accuracy", "value": f"{means['pixel_accuracy']:.1%}", "note": ""},
                {"label": "Baseline IoU", "value": f"{baseline:.3f}", "note": f"always '{commonest}'"},
            ],
        },
        {
            "kind": "table",
            "title": "By class",
            "about": "Over all labelled pixels. A class that is neither in the labels nor in the answers has no score.",
            "columns": ["class", "IoU", "Dice", "pixels"],
            "rows": rows,
        },
    ]
    return {**means, **by_class, "classes": names, "warnings": warnings, "blocks": blocks}


def _interval(images: Sequence[Overlaps]) -> str:
    """By drawing whole images again, since the pixels of one are not independent."""
    if len(images) < _LEAST_FOR_INTERVAL:
        return ""
    stacked, random = np.stack(images), np.random.default_rng(0)
    means = [mean_of(ious(stacked[random.integers(len(images), size=len(images))].sum(0))) for _ in range(_RESAMPLES)]
    low, high = np.quantile(means, [0.025, 0.975])
    return f"95% interval {low:.3f} to {high:.3f}"
