"""Reads samples by index and joins them, each with the random draws of its own seed."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import Subset, TensorDataset, default_collate

from stoker.training.draws import LibrariesWatch
from stoker.training.seeds import seed_cpu, seed_libraries

# Nothing that is drawn from it is used, so it may be the same each time.
_WATCHED_SEED = 2_718_281_828


class Reader:
    """Seeding Python and NumPy can cost more than a sample, so after the first batch it stops while nothing uses them.

    If something then does, the micro-batch is read again with them seeded. The result is the same either way.
    PyTorch's generator is always seeded, since its seed can be read without a trace.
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
        self._watch = LibrariesWatch()
        self._is_first, self._uses_libraries = True, False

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
        if self._is_first:
            # Each sample's seed replaces the one before, so only the last sample and `collate` are watched.
            batch = self._one_by_one(indices, seeds, self._watch.begin)
            self._is_first, self._uses_libraries = False, self._watch.end()
            return batch
        if not self._uses_libraries:
            self._watch.begin(_WATCHED_SEED)
            batch = self._one_by_one(indices, seeds, None)
            if not self._watch.end():
                return batch
            self._uses_libraries = True
        return self._one_by_one(indices, seeds, seed_libraries)

    def _one_by_one(self, indices: list[int], seeds: list[int], seed_others: Callable[[int], None] | None) -> Any:
        dataset, samples, seed_torch = self._dataset, [], torch.default_generator.manual_seed
        for index, seed in zip(indices, seeds, strict=True):
            seed_torch(seed)
            if seed_others:
                seed_others(seed)
            samples.append(dataset[index])
        return self._collate(samples)


def _has_rows(tensor: Any) -> bool:
    return type(tensor) is torch.Tensor and tensor.layout is torch.strided and not tensor.is_nested
