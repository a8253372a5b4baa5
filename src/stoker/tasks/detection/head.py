"""A box and a score for each class in each cell."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stoker.api.models import OutputView
from stoker.datasets.dense.boxes import PLAIN, Boxes
from stoker.datasets.dense.framing import Tile
from stoker.datasets.dense.packed import DenseDataset, DenseSplit, Window
from stoker.models.dense.head import DenseHead, Overlay, Shape, Warps
from stoker.tasks.detection import scores
from stoker.tasks.detection.loss import FILLER, UNSURE, decode, detection_loss
from stoker.tasks.detection.suppression import SAME_OBJECT, Found, found_in

# With less of it in a crop, an object is neither learnt nor taken for background.
_LEAST_SEEN = 0.25
_LEAST_ROWS = 8
_MEASURED_IMAGES = 500
# A class with a smaller share of the boxes does not decide the scale.
_RARE = 0.02


class Head(DenseHead):
    stride, depth, least_side = 8, 1, 16
    gives = ("boxes", "scores")
    about_outputs = (
        "Returns boxes as [batch, cells, 4], with left, top, right and bottom in the tile's pixels, and scores as "
        "[batch, cells, classes]. Keep the boxes whose best score reaches the metadata entry 'threshold', and suppress "
        f"within each class those that overlap a better one by an IoU above {SAME_OBJECT}."
    )
    figure_names = ("ap", "ap50")
    # Until a validation has chosen one.
    threshold: float = 0.4

    @property
    def outputs(self) -> int:
        return 4 + len(self.names)

    @torch.no_grad()
    def initialize(self, layer: nn.Conv2d) -> None:
        """Boxes begin a few cells wide, and nearly every cell as background."""
        nn.init.normal_(layer.weight, std=0.01)
        if layer.bias is not None:
            layer.bias.copy_(torch.tensor([0, 0, 1.5, 1.5] + [-4.0] * len(self.names)))

    def small_objects(self, dataset: DenseDataset) -> tuple[float, float]:
        """Of the class with the smallest, since each class counts alike in the AP."""
        train, rows = dataset.split("train"), []
        for index in range(0, len(train), -(-len(train) // _MEASURED_IMAGES)):
            corners, classes, flags = train.boxes(index)
            sides = np.sqrt((corners[:, 2:] - corners[:, :2]).prod(1))
            rows.append(np.column_stack([sides, sides / max(train.shape(index)), classes])[flags == PLAIN])
        table = np.concatenate(rows)
        each_class = [table[table[:, 2] == label, :2] for label in np.unique(table[:, 2])]
        small = [np.quantile(own, 0.2, axis=0) for own in each_class if len(own) >= _RARE * len(table)]
        return tuple(np.min(small, axis=0).tolist()) if small else super().small_objects(dataset)

    def anchors(self, split: DenseSplit, index: int) -> list[NDArray[Any]]:
        corners, classes, flags = split.boxes(index)
        centres = (corners[:, 1::-1] + corners[:, :1:-1]) / 2
        return [centres[(classes == label) & (flags == PLAIN)] for label in np.unique(classes[flags == PLAIN])]

    def labels_in(self, split: DenseSplit, index: int, window: Window, level: int) -> NDArray[np.float32]:
        """Rows of corners, with the window's sides at ±1, and a class."""
        (top, left, side, _), (corners, classes, flags) = window, split.boxes(index)
        corners = (corners / 2**level - [left, top, left, top]) * (2 / side) - 1
        rows = np.column_stack([corners, np.where(flags == PLAIN, classes, UNSURE)]).astype(np.float32)
        return np.asarray(rows[(corners[:, :2] < 1).all(1) & (corners[:, 2:] > -1).all(1)])

    def stack(self, labels: Sequence[NDArray[np.float32]]) -> Tensor:
        most = max(_LEAST_ROWS, *map(len, labels))
        stacked = np.zeros((len(labels), 1 << (most - 1).bit_length(), 5), np.float32)
        stacked[..., 4] = FILLER
        for own, rows in zip(stacked, labels, strict=True):
            own[: len(rows)] = rows
        return torch.from_numpy(stacked)

    def move(self, labels: Tensor, warps: Warps, size: int, cells: int) -> Tensor:
        """A rotated box is taken to hold an ellipse, since the box around its corners would be too large."""
        first, last, matrices = labels[..., None, :2], labels[..., None, 2:4], warps.to_crop[:, None]
        centres = (matrices * (first + last) / 2).sum(-1)
        reach = (matrices * (last - first) / 2).square().sum(-1).sqrt()
        corners = torch.cat([centres - reach, centres + reach], -1).clamp(-1, 1)
        seen = (corners[..., 2:] - corners[..., :2]) / (2 * reach).clamp(min=1e-6)
        share = seen[..., :1] * seen[..., 1:]
        classes = labels[..., 4:].masked_fill(share < _LEAST_SEEN, UNSURE).masked_fill(share <= 0, FILLER)
        return torch.cat([(corners + 1) * (size / 2), classes], -1)

    def regions(self, labels: Tensor, size: int, cells: int) -> Tensor:
        edges = torch.arange(cells, device=labels.device) * (size / cells)
        across, down = ((edges + size / cells > labels[..., [at]]) & (edges < labels[..., [at + 2]]) for at in (0, 1))
        classes = labels[..., 4:] == torch.arange(len(self.names), device=labels.device)
        return torch.einsum("bnc,bny,bnx->bcyx", classes.float(), down.float(), across.float()) > 0

    def loss(self, outputs: Tensor, labels: Tensor, size: int) -> Tensor:
        return detection_loss(outputs, labels, size / outputs.shape[-1])

    def finish(self, outputs: Tensor, tile: Shape) -> tuple[Tensor, ...]:
        _, boxes, logits = decode(outputs, tile[0] / outputs.shape[2])
        return boxes, logits.sigmoid()

    def assemble(self, tiles: Iterable[tuple[Tile, Tensor]], scaled: Shape, shape: Shape) -> Found:
        return found_in(tiles, scaled, shape)

    def labelled_shape(self, split: DenseSplit, index: int) -> Shape:
        height, width = split.originals[index].tolist()
        return height, width

    def compare(self, finding: Found, split: DenseSplit, index: int) -> scores.Matches:
        return scores.matches(finding, split.boxes(index, original=True), len(self.names))

    def choose_threshold(self, comparisons: Sequence[scores.Matches]) -> None:
        self.threshold = scores.best_threshold(comparisons) or self.threshold

    def figures(self, comparisons: Sequence[scores.Matches]) -> dict[str, float]:
        return scores.figures(comparisons)

    def report(self, comparisons: Sequence[scores.Matches]) -> dict[str, Any]:
        return scores.report(comparisons, self.names, self.threshold)

    def faults(self, comparison: scores.Matches) -> tuple[float, dict[str, str]]:
        hits, alarms = (int(each.sum()) for each in comparison.counts(self.threshold))
        missed = int(comparison.objects.sum()) - hits
        cells = {"found": f"{hits:,}", "missed": f"{missed:,}", "false": f"{alarms:,}"}
        return (missed + alarms) / (2 * hits + missed + alarms + 1), cells

    def truth(self, split: DenseSplit, index: int, level: int) -> Overlay:
        return Overlay(boxes=split.boxes(index).scaled(0.5**level, 0.5**level))

    def overlay(self, finding: Found, shape: Shape, drawn: Shape) -> Overlay:
        corners, chances, classes = finding.above(self.threshold)
        boxes = Boxes(corners.astype(np.float32), classes, np.full(len(classes), PLAIN, np.uint8))
        return Overlay(boxes=boxes.scaled(drawn[1] / shape[1], drawn[0] / shape[0]), scores=chances)

    def answer(self, finding: Found) -> dict[str, Any]:
        kept = finding.above(self.threshold)
        counts = np.bincount(kept.classes, minlength=len(self.names))
        areas = np.bincount(kept.classes, (kept.corners[:, 2:] - kept.corners[:, :2]).prod(1), len(self.names))
        return {
            "boxes": [{"label": self.names[label], "score": score, "box": box} for box, score, label in _rows(kept)],
            "counts": dict(zip(self.names, counts.tolist(), strict=True)),
            "areas": dict(zip(self.names, map(round, areas.tolist()), strict=True)),
        }

    def annotations(self, finding: Found) -> list[dict[str, Any]]:
        return [
            {
                "category_id": label + 1,
                "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
                "area": round((right - left) * (bottom - top), 2),
                "score": score,
                "iscrowd": 0,
            }
            for (left, top, right, bottom), score, label in _rows(finding.above(self.threshold))
        ]

    def ranking(self, answer: dict[str, Any]) -> list[OutputView]:
        ranked = sorted(answer["counts"].items(), key=lambda each: -each[1])
        shown = [each for each in ranked if each[1]] or [("objects", 0)]
        return [{"name": name, "value": f"{count:,}", "share": None} for name, count in shown]


def _rows(found: Found) -> Iterable[tuple[Any, ...]]:
    return zip(*(each.tolist() for each in found), strict=True)
