"""A split of a packed dataset, read a whole batch at a time: from its file, or from a copy on the GPU."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from stoker.datasets.packed import Split
from stoker.training.batches import to_device
from stoker.training.failures import is_out_of_memory
from stoker.training.feeds import BulkDataset, Indices
from stoker.training.trial import Callback, Trial

_UPLOAD_BYTES = 64 * 2**20
# More would push the network out of the processor's cache.
_BULK_VALUES = 400_000


class Samples(BulkDataset):
    def __init__(self, split: Split) -> None:
        self.split = split
        # A plain view is quicker to index than a memory map.
        self._pixels = np.asarray(split.images) if isinstance(split.images, np.memmap) else split.images
        # What a frozen backbone made of each image. Once set, it is read instead of the pixels.
        self.features: Tensor | None = None
        self.held: tuple[Tensor, Tensor] | None = None

    def __len__(self) -> int:
        return len(self.split)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        inputs, labels = self.__getitems__([index])
        return inputs[0], labels[0]

    def __getitems__(self, indices: list[int]) -> tuple[Tensor, Tensor]:
        if self.held:
            inputs, labels = self.held
            rows = to_device(torch.tensor(indices), inputs.device)
            return inputs.index_select(0, rows), labels.index_select(0, rows)
        places = np.array(indices)
        inputs = torch.from_numpy(self._pixels[places]) if self.features is None else self.features[indices]
        return inputs, torch.from_numpy(self.split.labels[places])

    def prepare_in_bulk(self, prepare: Callable[[Tensor, Tensor], Tensor]) -> None:
        """`prepare` gets the pixels and seeds of several batches, and must treat each image by itself."""
        self._prepare, self.bulk = prepare, _BULK_VALUES // math.prod(self._pixels.shape[1:])

    def read_bulk(self, indices: Indices, seeds: Tensor) -> tuple[Tensor, Tensor]:
        pixels, labels = self.__getitems__(indices.tolist())
        return self._prepare(pixels, seeds), labels

    @property
    def nbytes(self) -> int:
        return (self.split.images if self.features is None else self.features).nbytes

    def in_order(self, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
        for start in range(0, len(self), batch_size):
            yield self.__getitems__(list(range(start, min(start + batch_size, len(self)))))

    def hold_on(self, device: torch.device) -> None:
        """Copied in parts, so that the host never needs room for the whole."""
        first, _ = self[0]
        inputs = torch.empty(len(self), *first.shape, dtype=first.dtype, device=device)
        length = max(1, _UPLOAD_BYTES // first.nbytes)
        for place, (part, _) in zip(inputs.split(length), self.in_order(length), strict=True):
            place.copy_(part)
        self.held = inputs, torch.from_numpy(self.split.labels).to(device)


class HoldOnDevice(Callback):
    """Batches are the same from either place, so each attempt decides for the GPU that it has."""

    def __init__(self, sets: Sequence[Samples], room: int) -> None:
        self._sets, self._room = sets, room

    def on_start(self, trial: Trial) -> None:
        if sum(samples.nbytes for samples in self._sets) > self._room:
            return
        try:
            for samples in self._sets:
                samples.hold_on(trial.device)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            for samples in self._sets:
                samples.held = None
            trial.run.notice("The GPU has no room for the dataset, so batches are read from the host.")
