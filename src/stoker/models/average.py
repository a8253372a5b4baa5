"""A moving average of the weights."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from stoker.training.trial import Callback, Trial
from stoker.training.weights import frozen_names

_LIVE = "live weights"


class Averaged(nn.Module):
    """Trains one copy of a network and is judged by the other.

    Its tensors go by the network's own names and are the average, so `model.safetensors` holds what was validated.
    The live weights are nested, which puts them with the rest of the training state. Frozen ones are saved once.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.live = network
        self.average = copy.deepcopy(network).requires_grad_(False)

    def forward(self, inputs: Tensor) -> Tensor:
        scores: Tensor = (self.live if self.training else self.average)(inputs)
        return scores

    def state_dict(self) -> dict[str, Any]:  # type: ignore[override]
        frozen = set(frozen_names(self.live))
        live = {key: value.cpu() for key, value in self.live.state_dict().items() if key not in frozen}
        return {**self.average.state_dict(), _LIVE: live}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:  # type: ignore[override]
        average = {key: value for key, value in state.items() if key != _LIVE}
        self.live.load_state_dict(average | state[_LIVE])
        self.average.load_state_dict(average)


class FollowWeights(Callback):
    def __init__(self, model: Averaged, decay: float) -> None:
        self._model, self._decay = model, decay

    def on_start(self, trial: Trial) -> None:
        frozen = set(frozen_names(self._model.live))
        self._average, self._live = (
            [
                value
                for name, value in network.state_dict().items()
                if name not in frozen and isinstance(value, Tensor) and value.is_floating_point()
            ]
            for network in (self._model.average, self._model.live)
        )

    def on_step(self, trial: Trial, step: int) -> None:
        # A short memory at first, or a brief run would be judged by its random start.
        torch._foreach_lerp_(self._average, self._live, 1 - min(self._decay, step / (step + 9)))
