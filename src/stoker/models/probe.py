"""A network together with the dataset that it learnt from, as a review questions it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stoker.datasets.version import DatasetVersion
from stoker.models.familiarity import LEAST_INPUTS, Familiarity
from stoker.training.failures import is_out_of_memory

T = TypeVar("T")


class Inference(NamedTuple):
    """For a batch of inputs, in float32 on the CPU."""

    outputs: Tensor
    # What the last layer was given.
    features: Tensor
    # For `Familiarity`. The features at unit length make a good one.
    views: list[Tensor]


class Probe(ABC):
    """A family implements it. The network is in evaluation mode whenever it is asked.

    Args:
        dataset: The run's.
        batch_size: How many inputs go through the network at once.
        frozen: Whether training changes only the last layer.
    """

    def __init__(self, dataset: DatasetVersion, batch_size: int, *, frozen: bool) -> None:
        self.dataset, self.batch_size, self.frozen = dataset, batch_size, frozen
        # Called for each batch, as a sign of life.
        self.on_batch: Callable[[], object] = lambda: None

    @abstractmethod
    def infer(self, split: str, positions: list[int]) -> Inference:
        """In full precision, as a prediction would."""

    def features(self, split: str, positions: list[int]) -> Tensor:
        """It is asked for the whole dataset, so a family may have a quicker and rougher way."""
        return self.infer(split, positions).features

    @abstractmethod
    def truths(self, split: str) -> NDArray[Any]:
        """The stored labels."""

    @abstractmethod
    def paths(self, split: str) -> Sequence[str]: ...

    def texts(self, split: str) -> Sequence[str] | None:
        """What a gallery shows of each input, where that is not a picture."""
        return None

    def completed(self, evaluation: dict[str, Any]) -> dict[str, Any]:
        """With what the family's own `evaluate` adds to the evaluation of a split."""
        return evaluation

    def batches(self, ask: Callable[[str, list[int]], T], split: str, most: int | None = None) -> Iterator[T]:
        """`infer` or `features` over a split, or over an even sample of `most` inputs."""
        waiting = self._sample(split, most)
        while waiting:
            self.on_batch()
            try:
                with torch.no_grad():
                    found = ask(split, list(waiting[: self.batch_size]))
            except RuntimeError as error:
                if self.batch_size == 1 or not is_out_of_memory(error):
                    raise
                self.batch_size //= 2
            else:
                waiting = waiting[self.batch_size :]
                yield found

    def familiarity(self, train: int, val: int) -> Familiarity | None:
        """From at most so many inputs of each split. None where there are too few, or the features are not finite."""
        seen = [each.views for each in self.batches(self.infer, "train", train)]
        unseen = [each.views for each in self.batches(self.infer, "val", val)]
        views = [torch.cat(parts) for parts in zip(*seen, *unseen, strict=True)]
        if len(views[0]) < LEAST_INPUTS or not all(view.isfinite().all() for view in views):
            return None
        is_held_out = torch.arange(len(views[0])) >= sum(len(each[0]) for each in seen)
        units = [
            self.dataset.units(split)[self._sample(split, most)] for split, most in (("train", train), ("val", val))
        ]
        return Familiarity.fit(views, is_held_out, torch.from_numpy(np.concatenate(units)), frozen=self.frozen)

    def _sample(self, split: str, most: int | None) -> range:
        size = self.dataset.sizes.get(split, 0)
        return range(0, size, max(1, math.ceil(size / most)) if most else 1)
