"""The last layer, fitted to the encoder's features before the first step, whatever the task's loss is.

A random one would spend the first epoch pulling the encoder away from what it knows.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from stoker.models.feature_store import FeatureStore, arithmetic
from stoker.models.text.network import OutputLayer
from stoker.training.devices import CPU
from stoker.training.weights import digest_of

# From outputs and labels to each text's loss.
Losses = Callable[[Tensor, Tensor], Tensor]

# On the squared weights, beside the sum of the losses. This one leaves the answers unsure enough for tuning to go on.
_PENALTY = 0.1
# For features that will not move. The strongest comes first, since each fit starts from the last.
_PENALTIES = (1.0, 0.1, 0.02, 0.003, 0.0003)
_ITERATIONS = 25
_HELD_OUT = 5
# A fit copies its features. The steps that follow it see all of them.
_MOST_BYTES = 2**29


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


def fit_to_frozen(layer: OutputLayer, features: Tensor, labels: Tensor, losses: Losses, store: FeatureStore) -> None:
    """The result depends on no seed and no learning rate, so it is kept with the features."""
    every = math.ceil(features.nbytes / _MOST_BYTES)
    features, labels, state = features[::every].contiguous(), labels[::every], list(layer.state_dict().values())
    # These stand for the loss, with its weights of classes.
    witness = losses(torch.linspace(-1, 1, len(layer.weight)).expand(len(labels), -1), labels)

    def fill(row: Tensor) -> None:
        fit_output(layer, features, labels, losses, frozen=True)
        row.copy_(torch.cat([each.flatten() for each in state]))

    sizes = [each.numel() for each in state]
    key = digest_of([features, labels, witness, *state]), _PENALTIES, _ITERATIONS, arithmetic(CPU)
    for own, fitted in zip(state, store.get(key, (1, sum(sizes)), fill)[0].split(sizes), strict=True):
        own.copy_(fitted.view_as(own))


def _descend(layer: OutputLayer, features: Tensor, labels: Tensor, losses: Losses, penalty: float) -> None:
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = losses(layer(features), labels).sum() + penalty * layer.weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(objective)
    optimizer.zero_grad()
