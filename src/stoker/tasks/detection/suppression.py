"""From the boxes of every cell of every tile to one box for each object."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stoker.datasets.dense.framing import Tile
from stoker.models.dense.head import Shape
from stoker.tasks.detection.loss import decode

# Boxes of one class that overlap by more are of one object.
SAME_OBJECT = 0.5
_LEAST_SCORE = 0.02
_MOST_IN_A_TILE = 3000
# Two tiles may put an object's centre this far apart: in pixels, and as a share of its side.
_SLACK, _SLACK_SHARE = 2, 0.1


class Found(NamedTuple):
    """An image's boxes, best first."""

    corners: NDArray[np.float64]
    scores: NDArray[np.float64]
    classes: NDArray[np.int64]

    def above(self, threshold: float) -> "Found":
        kept = self.scores >= threshold
        return Found(self.corners[kept], self.scores[kept], self.classes[kept])


def found_in(tiles: Iterable[tuple[Tile, Tensor]], scaled: Shape, shape: Shape) -> Found:
    """Each tile keeps the objects whose centres are in its own part. Only those on a border are compared again."""
    inner, on_borders = zip(*(_of_tile(tile, outputs.cpu(), scaled) for tile, outputs in tiles), strict=True)
    rows = torch.cat([*inner, _suppressed(torch.cat(on_borders))]).double().numpy()
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    # Rounded here, so that what is scored is what a user is given.
    corners = (rows[:, :4] * np.tile(np.divide(shape, scaled)[::-1], 2)).round(2)
    has_area = (corners[:, 2:] > corners[:, :2]).all(1)
    return Found(corners[has_area], rows[has_area, 4].round(5), rows[has_area, 5].astype(np.int64))


def _of_tile(tile: Tile, outputs: Tensor, scaled: Shape) -> tuple[Tensor, Tensor]:
    """Rows of corners, score and class."""
    _, (boxes,), (logits,) = decode(outputs[None], len(tile.pixels) / outputs.shape[1])
    scores, classes = logits.sigmoid().max(1)
    origin, start, end, whole = (torch.tensor(each[::-1]) for each in (tile.origin, tile.start, tile.end, scaled))
    boxes = torch.minimum((boxes + origin.repeat(2)).clamp(min=0), whole.repeat(2))
    rows = torch.column_stack([boxes, scores, classes])[(scores >= _LEAST_SCORE) & boxes.isfinite().all(1)]
    rows = _suppressed(rows[rows[:, 4].argsort(descending=True, stable=True)[:_MOST_IN_A_TILE]])
    centres, slack = (rows[:, :2] + rows[:, 2:4]) / 2, _SLACK + _SLACK_SHARE * (rows[:, 2:4] - rows[:, :2])
    # How far within its own part each is. The image's edges are no borders.
    depth = torch.minimum(centres - start.where(start > 0, -torch.inf), end.where(end < whole, torch.inf) - centres)
    is_inner = (depth > slack).all(1)
    return rows[is_inner], rows[~is_inner & (depth > -slack).all(1)]


def _suppressed(rows: Tensor) -> Tensor:
    from torchvision.ops import batched_nms

    return rows[batched_nms(rows[:, :4].contiguous(), rows[:, 4].contiguous(), rows[:, 5].long(), SAME_OBJECT)]
