"""Reads samples by index and joins them, each with the random draws of its own seed."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import Subset, TensorDataset, default_collate

from stoker.training.draws import LibrariesWatch, TorchWatch, Watch
from stoker.training.seeds import seed_cpu

# Nothing that is drawn from it is used, so it may be the same each time.
_WATCHED_SEED = 2_718_281_828


class Reader:
    """Seeding a generator can cost as much as a sample, so after the first batch it stops while nothing uses that one.

    If something then does, the micro-batch is read again with it seeded. The result is the same either way.
    """

    def __init__(self, dataset: Any, collate: Callable[[Any], Any] | None) -> None:
        self._dataset, self._collate = dataset, collate or default_collate
        # A Subset always offers whole-batch reads, even over a dataset that draws for each sample.
        self._subsets = []
        while isinstance(dataset, Subset):
            self._subsets.append(dataset)
            dataset = dataset.dataset
        self._reads_batches = callable(getattr(dataset, "__getitems__", None))
        is_plain = collate is None and all(type(each) is Subset for each in self._subsets)
        is_table = type(dataset) is TensorDataset and all(_has_rows(each) for each in dataset.tensors)
        self._tensors = dataset.tensors if is_plain and is_table else None
        self._all: list[Watch] = [TorchWatch(), LibrariesWatch()]
        self._unused, self._is_first = self._all, True

    @property
    def is_table(self) -> bool:
        """Whether a batch is one look-up in tensors."""
        return bool(self._tensors)

    def read(self, indices: list[int], seeds: list[int]) -> Any:
        if self._tensors:
            for subset in self._subsets:
                indices = [subset.indices[index] for index in indices]
            rows = torch.tensor(indices, device="cpu")
            return [tensor[rows] for tensor in self._tensors]
        if self._reads_batches:
            seed_cpu(seeds[0])
            return self._collate(self._dataset.__getitems__(indices))
        while True:
            watches = self._unused
            try:
                if self._is_first:
                    batch = self._one_by_one(indices, seeds, [each.begin for each in watches])
                else:
                    for each in watches:
                        each.begin(_WATCHED_SEED)
                    batch = self._one_by_one(indices, seeds, [each.seed for each in self._all if each not in watches])
            finally:
                self._unused = [each for each in watches if not each.end()]
            if self._is_first or self._unused == watches:
                self._is_first = False
                return batch

    def _one_by_one(self, indices: list[int], seeds: list[int], seeders: list[Callable[[int], object]]) -> Any:
        dataset, samples = self._dataset, []
        if not seeders:
            return self._collate([dataset[index] for index in indices])
        for index, seed in zip(indices, seeds, strict=True):
            for seed_with in seeders:
                seed_with(seed)
            samples.append(dataset[index])
        return self._collate(samples)


def _has_rows(tensor: Any) -> bool:
    return type(tensor) is torch.Tensor and tensor.layout is torch.strided and not tensor.is_nested
