"""A split as tokens, read a whole batch at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stoker.models.text.network import Classifier
from stoker.models.text.tokens import Tokens
from stoker.training import devices
from stoker.training.batches import to_device
from stoker.training.failures import is_out_of_memory

_TOKENS_AT_ONCE = {"cpu": 1024, "accelerator": 8192}
# Short texts all go in rows of this width, since a CPU keeps megabytes of kernels for each shape.
_WIDTH = 128


class Samples:
    def __init__(self, tokens: Tokens, labels: NDArray[Any], network: Classifier) -> None:
        self.tokens, self.labels, self._network = tokens, torch.from_numpy(labels), network
        # What a frozen encoder made of each text. Once set, it is read instead of the tokens.
        self.features: Tensor | None = None
        # By a batch's size, the rows and columns that it gets if it fits them.
        self.shapes: dict[int, tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: int) -> tuple[Any, Tensor]:
        return self.__getitems__([index])

    def __getitems__(self, indices: list[int]) -> tuple[Any, Tensor]:
        if self.features is not None:
            return self.features[indices], self.labels[indices]
        return self._network.batch(self.tokens.take(indices), self.shapes.get(len(indices))), self.labels[indices]


@torch.no_grad()
def features_of(
    network: Classifier,
    tokens: Tokens,
    indices: Sequence[int] | None = None,
    progress: Callable[[int], object] = lambda done: None,
    out: Tensor | None = None,
) -> Tensor:
    """What the last layer gets for some texts or all, on the CPU. As many go at a time as the device has room for."""
    device = network.output.weight.device
    chosen = np.arange(len(tokens)) if indices is None else np.array(indices, int)
    lengths, most = tokens.lengths[chosen], _TOKENS_AT_ONCE["accelerator" if devices.is_accelerator(device) else "cpu"]
    features = torch.empty(len(chosen), network.output.weight.shape[1]) if out is None else out
    # Texts of like length need the least padding.
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        longest = int(lengths[waiting[0]])
        count, shape = max(1, most // longest), None
        if network.packs and 2 * longest <= _WIDTH <= most and count < len(waiting):
            count, shape = most // _WIDTH * (_WIDTH // longest), (most // _WIDTH, _WIDTH)
        batch = waiting[:count]
        try:
            inputs = to_device(network.batch(tokens.take(chosen[batch]), shape), device)
            features[batch] = network.features(inputs).float().cpu()
        except RuntimeError as error:
            if len(batch) == 1 or not is_out_of_memory(error):
                raise
            most = len(batch) * longest // 2
            continue
        waiting = waiting[len(batch) :]
        progress(len(chosen) - len(waiting))
    return features
