"""The weighted mean of what `step` returns over micro-batches or batches, kept on the device."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stoker.runtime.errors import StokerError
from stoker.runtime.values import leaves, require_few, to_number
from stoker.training.loss_weights import Weight, ratio

# These go to whole-set metrics and are not logged.
METRIC_INPUTS = ("preds", "target")
_NOT_LOGGED = (*METRIC_INPUTS, "weight")


def as_values(returned: Any, method: str) -> Mapping[str, Any]:
    if isinstance(returned, Tensor):
        return {"loss": returned}
    if type(returned) is dict:
        return returned
    if not isinstance(returned, Mapping):
        raise StokerError(f'{method} should return a dict such as {{"loss": loss}}, but returned {returned!r:.60}.')
    # A Transformers model's output, whose logits and caches are nothing to draw.
    is_output = hasattr(returned, "to_tuple") and "loss" in returned
    return {"loss": returned["loss"]} if is_output else returned


class Means:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        # For each name: a value or mean, and the weight that it stands for.
        self.means: dict[str, tuple[Any, Weight]] = {}

    def add(self, values: Mapping[str, Any], weight: Weight) -> None:
        logged = {key: value for key, value in values.items() if key not in _NOT_LOGGED}
        for name, value in leaves(logged, self._prefix):
            if isinstance(value, Tensor):
                require_few(name, value.numel())
                value = value.detach().double()
            else:
                value = value.astype(np.float64) if isinstance(value, np.ndarray) else to_number(name, value)
            self.merge(name, value, weight)

    def merge(self, name: str, value: Any, weight: Weight) -> None:
        mean, seen = self.means.get(name, (None, 0.0))
        if not (isinstance(seen, Tensor) or seen):
            self.means[name] = (value, weight)
            return
        if getattr(mean, "shape", ()) != getattr(value, "shape", ()):
            raise StokerError(f"The metric {name!r} changes shape from batch to batch. Return its mean.")
        seen, weight = (each.double() if isinstance(each, Tensor) else each for each in (seen, weight))
        self.means[name] = (ratio(_sum(mean, seen) + _sum(value, weight), seen + weight), seen + weight)

    def result(self) -> dict[str, Any]:
        return {name: mean for name, (mean, _) in self.means.items()}


def _sum(mean: Any, weight: Weight) -> Any:
    """A mean over nothing is NaN, and adds nothing."""
    if not isinstance(weight, Tensor):
        return mean * weight if weight else 0.0
    mean = torch.as_tensor(mean, dtype=torch.float64).to(weight.device, non_blocking=True)
    return torch.where(weight == 0, 0, mean * weight)
