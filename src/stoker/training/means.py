"""The mean of what `step` returns over pieces or batches, weighted by their samples and kept on the device."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from stoker.runtime.errors import StokerError
from stoker.runtime.values import leaves, require_few, to_number

# These go to whole-set metrics and are not logged.
METRIC_INPUTS = ("preds", "target")


def as_values(returned: Any, method: str) -> Mapping[str, Any]:
    if isinstance(returned, Tensor):
        return {"loss": returned}
    if not isinstance(returned, Mapping):
        raise StokerError(f'{method} should return a dict such as {{"loss": loss}}, but returned {returned!r:.60}.')
    return returned


class Means:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        # For each name: a value or mean, and the samples that it stands for.
        self._means: dict[str, tuple[Any, int]] = {}

    def add(self, values: Mapping[str, Any], samples: int) -> None:
        logged = {key: value for key, value in values.items() if key not in METRIC_INPUTS}
        for name, value in leaves(logged, self._prefix):
            if isinstance(value, Tensor):
                require_few(name, value.numel())
                value = value.detach().double()
            else:
                value = value.astype(np.float64) if isinstance(value, np.ndarray) else to_number(name, value)
            if name in self._means:
                mean, seen = self._means[name]
                if getattr(mean, "shape", ()) != getattr(value, "shape", ()):
                    raise StokerError(f"The metric {name!r} changes shape from batch to batch. Return its mean.")
                self._means[name] = ((mean * seen + value * samples) / (seen + samples), seen + samples)
            else:
                self._means[name] = (value, samples)

    def result(self) -> dict[str, Any]:
        return {name: mean for name, (mean, _) in self._means.items()}
