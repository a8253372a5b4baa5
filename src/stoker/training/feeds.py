"""Batches from a dataset, in an order and with random draws that depend only on the seed and the position."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

from stoker.runtime.errors import StokerError
from stoker.training.batches import MicroBatch
from stoker.training.reader import Reader
from stoker.training.seeds import Use, derive, derive_each, seed_cpu

Indices = NDArray[np.int64]
# A batch's indices, and their seeds.
Request = tuple[Indices, Indices]
# Seeds are derived for many batches at once, since the cost is in the calls.
_BATCHES_AT_ONCE = 64


@dataclass(frozen=True)
class Loading:
    # None for PyTorch's default.
    collate: Callable[[Any], Any] | None
    seed: int
    batch_size: int
    shuffle: bool
    workers: int
    pin_memory: bool
    # Each batch is shared out among the ranks.
    rank: int = 0
    ranks: int = 1
    # Whether all ranks must cut their shares into equally many micro-batches.
    in_lockstep: bool = False


class BulkDataset(ABC):
    """One that makes several batches at once, where the cost of a small one is in the calls."""

    # How many samples are worth making together. 0 leaves it to be read as any other dataset is.
    bulk = 0

    @abstractmethod
    def read_bulk(self, indices: Indices, seeds: Tensor) -> tuple[Tensor, ...]:
        """Tensors with a row for each sample, which depends on nothing but its index and its seed."""


class Feed(ABC):
    def __init__(self, dataset: Any, loading: Loading, accumulate: int) -> None:
        self.dataset = dataset
        self.loading = loading
        self.accumulate = accumulate
        self.size = size_of(dataset)
        self.batches_per_epoch = None if self.size is None else math.ceil(self.size / loading.batch_size)
        # Whole epochs done, and batches taken since.
        self.epoch = 0
        self.taken = 0
        # In the last batch, over all ranks.
        self.samples = 0

    @property
    def own_samples(self) -> int:
        return self.samples if self.loading.ranks == 1 else len(self._share(self.samples, self.loading.rank))

    @property
    def epochs_done(self) -> float:
        return self.epoch + (min(1, self.taken / self.batches_per_epoch) if self.batches_per_epoch else 0)

    @abstractmethod
    def take(self) -> list[MicroBatch]:
        """This rank's share of the next batch. It is empty when a stream's epoch turns out to have ended."""

    @abstractmethod
    def retake(self, accumulate: int) -> list[MicroBatch]:
        """The last batch again, cut into this many micro-batches, as all later ones will be."""

    @abstractmethod
    def close(self) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "taken": self.taken, "accumulate": self.accumulate}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epoch, self.taken, self.accumulate = state["epoch"], state["taken"], state["accumulate"]

    def _share(self, count: int, rank: int) -> range:
        """A short batch goes to the first ranks, and in pairs, since batch normalization fails on a lone sample."""
        least = 2 if self.loading.batch_size >= 2 * self.loading.ranks else 1
        ranks = max(1, min(self.loading.ranks, count // least))
        return range(count * rank // ranks, count * (rank + 1) // ranks) if rank < ranks else range(0)

    def _cuts(self, count: int) -> list[slice]:
        if count and self.accumulate == self.loading.ranks == 1:
            return [slice(count)]
        # A rank with no samples goes through the motions with rank 0's, and what it gets counts for nothing.
        share = self._share(count, self.loading.rank) or self._share(count, 0)
        micro_batches = min(self.accumulate, len(share))
        if self.loading.in_lockstep:
            micro_batches = min(micro_batches, max(1, count // self.loading.ranks))
        edges = [share.start + len(share) * micro_batch // micro_batches for micro_batch in range(micro_batches)]
        return list(itertools.starmap(slice, itertools.pairwise([*edges, share.stop])))


class IndexedFeed(Feed, Dataset[list[MicroBatch]]):
    def __init__(self, dataset: Any, loading: Loading, accumulate: int, epochs: int | None) -> None:
        super().__init__(dataset, loading, accumulate)
        self._epochs = epochs
        self._batches: Iterator[list[MicroBatch]] | None = None
        self._last = (0, 0)
        self._reader = Reader(dataset, loading.collate)

    def take(self) -> list[MicroBatch]:
        if self._batches is None:
            self._batches = self._start()
        micro_batches = next(self._batches)
        self._last = (self.epoch, self.taken)
        self.samples = min(self.loading.batch_size, (self.size or 0) - self.taken * self.loading.batch_size)
        self.taken += 1
        if self.taken == self.batches_per_epoch:
            self.epoch, self.taken = self.epoch + 1, 0
        return micro_batches

    def retake(self, accumulate: int) -> list[MicroBatch]:
        (self.epoch, self.taken), self.accumulate, self._batches = self._last, accumulate, None
        return self.take()

    def __getitem__(self, request: Request) -> list[MicroBatch]:
        """Read one batch. This runs in a loader worker where there are any."""
        indices, seeds = request
        return [
            MicroBatch(self._reader.read(indices[cut].tolist(), seeds[cut].tolist()), torch.from_numpy(seeds[cut]))
            for cut in self._cuts(len(indices))
        ]

    def _start(self) -> Iterator[list[MicroBatch]]:
        requests = batch_requests(self.loading, self.size or 0, self.epoch, self.taken, self._epochs)
        if self.loading.workers:
            return iter(self._loader(requests))
        batches = self.dataset.bulk // self.loading.batch_size if isinstance(self.dataset, BulkDataset) else 0
        if batches > 1 and self.accumulate == self.loading.ranks == 1:
            return self._in_bulk(requests, batches)
        return map(self.__getitem__, requests)

    def _in_bulk(self, requests: Iterator[Request], batches: int) -> Iterator[list[MicroBatch]]:
        while some := list(itertools.islice(requests, batches)):
            indices, seeds = map(np.concatenate, zip(*some, strict=True))
            columns = torch.from_numpy(seeds), *self.dataset.read_bulk(indices, torch.from_numpy(seeds))
            sizes = [len(each) for each, _ in some]
            for own_seeds, *data in zip(*(column.split(sizes) for column in columns), strict=True):
                yield [MicroBatch(tuple(data), own_seeds)]

    def _loader(self, requests: Any, *, persistent: bool = False) -> Iterable[list[MicroBatch]]:
        return DataLoader(
            self,
            sampler=requests,
            batch_size=None,
            collate_fn=lambda micro_batches: micro_batches,
            num_workers=self.loading.workers,
            pin_memory=self.loading.pin_memory,
            multiprocessing_context="fork",
            persistent_workers=persistent,
        )

    def close(self) -> None:
        # Dropping the loader's iterator is what ends its workers.
        self._batches = None


def batch_requests(loading: Loading, size: int, first_epoch: int, taken: int, epochs: int | None) -> Iterator[Request]:
    """One stream across epochs, so that workers stay busy over an epoch's end."""
    length = loading.batch_size
    for epoch in itertools.islice(itertools.count(first_epoch), epochs):
        order = _shuffled(loading.seed, size, epoch) if loading.shuffle else np.arange(size, dtype=np.int64)
        for first in range(taken * length, size, _BATCHES_AT_ONCE * length):
            indices = order[first : first + _BATCHES_AT_ONCE * length]
            seeds = _sample_seeds(loading.seed, epoch, indices)
            for start in range(0, len(indices), length):
                yield indices[start : start + length], seeds[start : start + length]
        taken = 0


def _sample_seeds(seed: int, epoch: int, indices: Indices) -> Indices:
    return derive_each(derive(seed, Use.SAMPLE, epoch), indices)


@functools.lru_cache(maxsize=1)
def _shuffled(seed: int, size: int, epoch: int) -> Indices:
    return np.argsort(derive_each(derive(seed, Use.ORDER, epoch), np.arange(size, dtype=np.int64)))


class StreamFeed(Feed):
    """Reads in the training process and never ahead, so the dataset's state is that of the samples used."""

    def __init__(self, dataset: Any, loading: Loading, accumulate: int) -> None:
        super().__init__(dataset, loading, accumulate)
        self._stream: Iterator[Any] | None = None
        self._keeps_state = hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")
        self._just_restored = False
        self._last: tuple[list[Any], Indices] = ([], np.empty(0, np.int64))

    def take(self) -> list[MicroBatch]:
        samples, _ = self._last = self._pull(self.taken)
        if not samples and not self.taken:
            if not self._just_restored:
                raise StokerError(
                    f"{type(self.dataset).__name__} gave no samples in epoch {self.epoch + 1}. "
                    "Its __iter__ must start again each time it is called."
                )
            # The state that was saved at an epoch's end said "nothing left", which was about the epoch before.
            self._stream, self._just_restored = None, False
            return self.take()
        self._just_restored = False
        self.taken += 1
        if len(samples) < self.loading.batch_size:
            self.epoch, self.taken, self._stream = self.epoch + 1, 0, None
        return self.retake(self.accumulate)

    def retake(self, accumulate: int) -> list[MicroBatch]:
        self.accumulate = accumulate
        samples, seeds = self._last
        self.samples = len(samples)
        collate, micro_batches = self.loading.collate or default_collate, []
        for cut in self._cuts(len(samples)):
            seed_cpu(int(seeds[cut][0]) + 1)
            micro_batches.append(MicroBatch(collate(samples[cut]), torch.from_numpy(seeds[cut])))
        return micro_batches

    def close(self) -> None:
        self._stream = None

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "dataset": self.dataset.state_dict() if self._keeps_state else None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self._keeps_state:
            self.dataset.load_state_dict(state["dataset"])
            self._just_restored = True

    def _pull(self, batch: int) -> tuple[list[Any], Indices]:
        if self._stream is None:
            seed_cpu(derive(self.loading.seed, Use.PASS, self.epoch))
            if hasattr(self.dataset, "set_epoch"):
                self.dataset.set_epoch(self.epoch)
            self._stream = iter(self.dataset)
            # With no state of its own, the only way back to a place in the epoch is through it.
            for earlier in range(0 if self._keeps_state else batch):
                self._pull(earlier)
        size = self.loading.batch_size
        seeds = _sample_seeds(
            self.loading.seed, self.epoch, np.arange(batch * size, (batch + 1) * size, dtype=np.int64)
        )
        seed_cpu(int(seeds[0]))
        samples = list(itertools.islice(self._stream, size))
        return samples, seeds[: len(samples)]


def size_of(dataset: Any) -> int | None:
    return len(dataset) if isinstance(dataset, Sized) else None


def is_stream(dataset: Any) -> bool:
    return isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__")


def open_feed(dataset: Any, loading: Loading, accumulate: int, epochs: int | None = None) -> Feed:
    if is_stream(dataset):
        return StreamFeed(dataset, loading, accumulate)
    return IndexedFeed(dataset, loading, accumulate, epochs)
