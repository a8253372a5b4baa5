"""What a validation reports beside the loss. Ranks add up the states that `summed` names."""

import torch
from torch import Tensor


class _Mean:
    summed = ("total", "count")

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.reset()

    def reset(self) -> None:
        self.total, self.count = (torch.zeros((), dtype=torch.float64, device=self._device) for _ in self.summed)


class ExactMatch(_Mean):
    """The share of examples in which every target is the likeliest token, so that greedy decoding would write them."""

    def update(self, outcome: tuple[Tensor, Tensor], ends: Tensor) -> None:
        misses = (~outcome[0]).cumsum(0).index_select(0, ends - 1)
        self.total += (misses.diff(prepend=misses.new_zeros(1)) == 0).sum()
        self.count += len(ends)

    def compute(self) -> Tensor:
        return self.total / self.count


class Perplexity(_Mean):
    def update(self, outcome: tuple[Tensor, Tensor], ends: Tensor) -> None:
        hits, loss = outcome
        self.total += loss
        self.count += len(hits)

    def compute(self) -> Tensor:
        return (self.total / self.count).exp()
