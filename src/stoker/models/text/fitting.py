"""The last layer, fitted to the encoder's features before the first step, whatever the task's loss is.

A random one would spend the first epoch pulling the encoder away from what it knows.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from stoker.models.text.network import OutputLayer

# From outputs and labels to each text's loss.
Losses = Callable[[Tensor, Tensor], Tensor]

# On the squared weights, beside the sum of the losses. This one leaves the answers unsure enough for tuning to go on.
_PENALTY = 0.1
# For features that will not move. The strongest comes first, since each fit starts from the last.
_PENALTIES = (1.0, 0.1, 0.02, 0.003, 0.0003)
_ITERATIONS = 25
_HELD_OUT = 5


def fit_output(layer: OutputLayer, features: Tensor, labels: Tensor, losses: Losses, *, frozen: bool) -> None:
    """For `frozen` features, the penalty is the one that serves a fifth of the texts best when fitted to the rest."""
    with torch.no_grad():
        if layer.bias is not None:
            layer.centre.copy_(features.mean(0))
        # Not the spread about the centre: where texts hardly differ, that would magnify dropout and every update.
        layer.spread.copy_(features.square().sum(1).mean().sqrt().clamp(min=1e-6))
    is_held = torch.arange(len(features)) % _HELD_OUT == _HELD_OUT - 1
    chosen, least = _PENALTY, float("inf")
    for penalty in _PENALTIES if frozen and is_held.any() else ():
        _descend(layer, features[~is_held], labels[~is_held], losses, penalty)
        with torch.no_grad():
            if not (held := float(losses(layer(features[is_held]), labels[is_held]).mean())) < least:
                break
        chosen, least = penalty, held
    _descend(layer, features, labels, losses, chosen)


def _descend(layer: OutputLayer, features: Tensor, labels: Tensor, losses: Losses, penalty: float) -> None:
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = losses(layer(features), labels).sum() + penalty * layer.weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(objective)
    optimizer.zero_grad()
