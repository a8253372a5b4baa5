"""One score for each class in each cell, learnt by cross-entropy and Dice."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from stoker.api.models import OutputView
from stoker.datasets.dense.boxes import IGNORE
from stoker.datasets.dense.framing import Tile
from stoker.datasets.dense.overlays import has_background, mask_png
from stoker.datasets.dense.packed import LEVELS, DenseSplit, Window
from stoker.models.dense.head import DenseHead, Overlay, Shape, Warps, padded
from stoker.tasks.segmentation import scores
from stoker.tasks.segmentation.regions import Runs

Mask = NDArray[np.uint8]
_SEARCHED_SIDE, _ANCHORS = 1024, 64
_SCORES_AT_ONCE = 2**22


class Head(DenseHead):
    stride, depth, least_side = 2, 0, 6
    gives = ("probabilities",)
    about_outputs = "Returns the probability of each class at each pixel, as [batch, classes, height, width]."
    figure_names = ("mean_iou", "mean_dice", "pixel_accuracy")

    @property
    def outputs(self) -> int:
        return len(self.names)

    def anchors(self, split: DenseSplit, index: int) -> list[NDArray[Any]]:
        level = next((each for each in range(LEVELS) if max(split.shape(index, each)) <= _SEARCHED_SIDE), LEVELS - 1)
        mask = split.mask(index, level=level)
        found = (np.flatnonzero(mask == value) for value in np.flatnonzero(np.bincount(mask.ravel())[:IGNORE]))
        few = (places[:: -(-len(places) // _ANCHORS)] for places in found)
        return [(np.column_stack(np.unravel_index(places, mask.shape)) + 0.5) * 2**level for places in few]

    def labels_in(self, split: DenseSplit, index: int, window: Window, level: int) -> Mask:
        return padded(split.mask(index, window, level), window, IGNORE)

    def stack(self, labels: Sequence[Mask]) -> Tensor:
        return torch.from_numpy(np.stack(labels))

    def move(self, labels: Tensor, warps: Warps, size: int, cells: int) -> Tensor:
        """Each cell gets the share of each class among its four quarters, which places an edge within it."""
        fine = min(2 * cells, size)
        moved = functional.grid_sample(labels[:, None].float(), warps.grid(fine), "nearest", "border", False)
        places = torch.arange(self.outputs, device=labels.device).view(1, -1, 1, 1)
        quarters = moved.view(-1, 1, cells, fine // cells, cells, fine // cells).permute(3, 5, 0, 1, 2, 4).flatten(0, 1)
        shares: Tensor = sum(((each == places).float() for each in quarters[1:]), (quarters[0] == places).float())
        return shares / len(quarters)

    def regions(self, labels: Tensor, size: int, cells: int) -> Tensor:
        return labels > 0

    def loss(self, outputs: Tensor, labels: Tensor, size: int) -> Tensor:
        logs, areas = outputs.contiguous().log_softmax(1), labels.sum((0, 2, 3))
        entropy = -(logs * labels).sum() / areas.sum().clamp(min=1)
        # Dice counts a rare class as much as a common one, as the mean IoU does.
        chances = logs.exp() * labels.sum(1, keepdim=True)
        dice = (2 * (chances * labels).sum((0, 2, 3)) + 1) / (chances.sum((0, 2, 3)) + areas + 1)
        is_present = areas > 0
        return entropy + ((1 - dice) * is_present).sum() / is_present.sum().clamp(min=1)

    def finish(self, outputs: Tensor, tile: Shape) -> tuple[Tensor, ...]:
        return (functional.interpolate(outputs, tile, mode="bilinear").softmax(1),)

    def assemble(self, tiles: Iterable[tuple[Tile, Tensor]], scaled: Shape, shape: Shape) -> Mask:
        """Scores are enlarged before a class is chosen, so that edges are smooth at any scale."""
        mask = np.empty(shape, np.uint8)
        for tile, outputs in tiles:
            (top, down), (left, across) = (_places(tile, axis, scaled, shape, outputs.device) for axis in (0, 1))
            step = max(1, _SCORES_AT_ONCE // max(1, len(outputs) * len(across)))
            for start in range(0, len(down) if len(across) else 0, step):
                grid = torch.stack(torch.meshgrid(across, down[start : start + step], indexing="xy"), -1)
                enlarged = functional.grid_sample(outputs[None], grid[None], "bilinear", "border", False)[0]
                part = enlarged.max(0).indices.to(torch.uint8).cpu().numpy()
                mask[top + start : top + start + len(part), left : left + len(across)] = part
        return mask

    def labelled_shape(self, split: DenseSplit, index: int) -> Shape:
        return split.shape(index)

    def compare(self, finding: Mask, split: DenseSplit, index: int) -> scores.Overlaps:
        return scores.overlaps(finding, split.mask(index), self.outputs)

    def figures(self, comparisons: Sequence[scores.Overlaps]) -> dict[str, float]:
        return scores.figures(comparisons)

    def report(self, comparisons: Sequence[scores.Overlaps]) -> dict[str, Any]:
        return scores.report(comparisons, self.names)

    def faults(self, comparison: scores.Overlaps) -> tuple[float, dict[str, str]]:
        wrong = (comparison[1].sum() - comparison[0].sum()) / max(1, comparison[1].sum())
        return float(wrong), {
            "wrong pixels": f"{wrong:.1%}",
            "mean IoU": f"{scores.mean_of(scores.ious(comparison)):.3f}",
        }

    def truth(self, split: DenseSplit, index: int, level: int) -> Overlay:
        return Overlay(mask=split.mask(index, level=level))

    def overlay(self, finding: Mask, shape: Shape, drawn: Shape) -> Overlay:
        return Overlay(mask=finding)

    def answer(self, finding: Mask) -> dict[str, Any]:
        runs = Runs(finding)
        counts, areas = (dict(zip(self.names, each(self.outputs), strict=True)) for each in (runs.counts, runs.areas))
        return {"classes": self.names, "counts": counts, "areas": areas}

    def files(self, finding: Mask) -> dict[str, bytes]:
        return {"mask": mask_png(finding, self.names)}

    def annotations(self, finding: Mask) -> list[dict[str, Any]]:
        runs, first = Runs(finding), int(has_background(self.names))
        return [
            runs.annotation(value) for value, area in enumerate(runs.areas(self.outputs)) if area and value >= first
        ]

    def ranking(self, answer: dict[str, Any]) -> list[OutputView]:
        whole = sum(answer["areas"].values())
        ranked = sorted(answer["areas"].items(), key=lambda each: -each[1])
        return [{"name": name, "value": f"{area / whole:.1%}", "share": area / whole} for name, area in ranked if area]


def _places(tile: Tile, axis: int, scaled: Shape, shape: Shape, device: torch.device) -> tuple[int, Tensor]:
    """Along one axis: the first pixel that a tile answers for, and where all those lie in it, with its sides at ±1."""
    first, last = (-(-each[axis] * shape[axis] // scaled[axis]) for each in (tile.start, tile.end))
    centres = (torch.arange(first, last, device=device) + 0.5) * (scaled[axis] / shape[axis])
    return first, (centres - tile.origin[axis]) * (2 / tile.pixels.shape[axis]) - 1
