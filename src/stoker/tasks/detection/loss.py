"""Each cell gives a box and a score for each class. An object is learnt by the cells that already see it best.

That is TOOD's task-aligned assignment with a quality focal loss, on a single map.
"""

import torch
from torch import Tensor
from torch.nn import functional

# A box's class where it is none: a region in which nothing is learnt, and a row that only fills a batch.
UNSURE, FILLER = -1, -2
_CELLS_AN_OBJECT = 10
# A score is taught to be the box's IoU, but no less than this, or small objects would never get under way.
_LEAST_SCORE = 0.3
_BOX_WEIGHT = 2
_LARGEST_LOG = 8


def decode(outputs: Tensor, stride: float) -> tuple[Tensor, Tensor, Tensor]:
    """The cells' centres (x, y), and for each image and cell its box's corners and its classes' logits."""
    rows, columns = (torch.arange(side, device=outputs.device) + 0.5 for side in outputs.shape[2:])
    cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).view(-1, 2) * stride
    flat = outputs.flatten(2).transpose(1, 2)
    # Sides are in logarithms, and a centre's offset is a share of the side, so that one map serves every size.
    sides = flat[..., 2:4].clamp(max=_LARGEST_LOG).exp() * stride
    centres = cells + flat[..., :2] * sides.detach() / 4
    return cells, torch.cat([centres - sides / 2, centres + sides / 2], -1), flat[..., 4:]


def detection_loss(outputs: Tensor, labels: Tensor, stride: float) -> Tensor:
    """`labels` is `[images, boxes, 5]`: corners and a class."""
    cells, boxes, logits = decode(outputs, stride)
    with torch.no_grad():
        owners, quality, is_taught = _assign(cells, boxes, logits, labels, stride)
        true = labels.gather(1, owners[..., None].expand(-1, -1, 5))
        wanted = (true[..., 4:] == torch.arange(logits.shape[2], device=logits.device)) * quality[..., None]
    errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    of_scores = (errors * (logits.sigmoid() - wanted).square()).sum(2) * is_taught
    shared, union = _areas(boxes, true[..., :4])
    hull = _area(torch.maximum(boxes[..., 2:], true[..., 2:4]) - torch.minimum(boxes[..., :2], true[..., :2])) + 1e-6
    of_boxes = (2 - shared / union - union / hull) * quality
    return (of_scores + _BOX_WEIGHT * of_boxes).sum() / quality.sum().clamp(min=1)


def _assign(cells: Tensor, boxes: Tensor, logits: Tensor, labels: Tensor, stride: float) -> tuple[Tensor, ...]:
    """For each cell: its object, the score that it should give that, and whether it learns anything."""
    true, classes = labels[:, :, None, :4], labels[..., 4:].long()
    # However small an object is, it reaches some cell.
    reach = ((true[..., 2:] - true[..., :2]) / 2).clamp(min=0.75 * stride)
    across, down = ((cells - (true[..., :2] + true[..., 2:]) / 2) / reach).square().unbind(-1)
    is_inside = torch.maximum(across, down) < 1
    shared, union = _areas(true, boxes[:, None])
    ious = shared / union
    scores = logits.sigmoid().transpose(1, 2).gather(1, classes.clamp(min=0).expand(-1, -1, len(cells)))
    fit = (scores.sqrt() * (ious + 0.01) ** 4 * torch.exp(-(across + down) / 2) + 1e-30) * (is_inside & (classes >= 0))
    fit = fit * (fit >= fit.topk(min(_CELLS_AN_OBJECT, len(cells))).values[..., -1:])
    claims = (ious + 0.01) * (fit > 0)
    best = _LEAST_SCORE + (1 - _LEAST_SCORE) * (claims.amax(2, keepdim=True) - 0.01)
    owners = claims.max(1).indices
    quality = (fit / fit.amax(2, keepdim=True).clamp(min=1e-30) * best).gather(1, owners[:, None])[:, 0]
    return owners, quality, (quality > 0) | ~(is_inside & (classes == UNSURE)).any(1)


def _areas(one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Of the intersection, and of the union."""
    sides = torch.minimum(one[..., 2:], other[..., 2:]) - torch.maximum(one[..., :2], other[..., :2])
    shared = _area(sides.clamp(min=0))
    return shared, _area(one[..., 2:] - one[..., :2]) + _area(other[..., 2:] - other[..., :2]) - shared + 1e-6


def _area(sides: Tensor) -> Tensor:
    # The gradient of `prod` reads from the GPU.
    return sides[..., 0] * sides[..., 1]
