"""What a validation reports beside the loss. Ranks add up the states that `summed` names."""

import torch
from torch import Tensor, nn


class _Mean:
    summed = ("total", "count")

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.reset()

    def reset(self) -> None:
        self.total, self.count = (torch.zeros((), dtype=torch.float64, device=self._device) for _ in self.summed)


class ExactMatch(_Mean):
    """The share of last answers whose every token is the likeliest, so that greedy decoding would write them."""

    def update(self, outcome: tuple[Tensor, Tensor], answers: Tensor) -> None:
        """Each row of `answers` says where one starts and ends among the targets."""
        misses = nn.functional.pad((~outcome[0]).cumsum(0), (1, 0))
        self.total += (misses.index_select(0, answers.flatten()).view(-1, 2).diff() == 0).sum()
        self.count += len(answers)

    def compute(self) -> Tensor:
        return self.total / self.count


class Perplexity(_Mean):
    def update(self, outcome: tuple[Tensor, Tensor], answers: Tensor) -> None:
        hits, loss = outcome
        self.total += loss
        self.count += len(hits)

    def compute(self) -> Tensor:
        return (self.total / self.count).exp()
