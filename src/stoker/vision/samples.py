"""A split of a packed dataset, read a whole batch at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

from stoker.datasets.packed import Split


class Samples:
    def __init__(self, split: Split) -> None:
        self.split = split
        # What a frozen backbone made of each image. Once set, it is read instead of the pixels.
        self.features: Tensor | None = None

    def __len__(self) -> int:
        return len(self.split)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        inputs, labels = self.__getitems__([index])
        return inputs[0], labels[0]

    def __getitems__(self, indices: list[int]) -> tuple[Tensor, Tensor]:
        inputs = torch.from_numpy(self.split.images[indices]) if self.features is None else self.features[indices]
        return inputs, torch.from_numpy(self.split.labels[indices])

    def in_order(self, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
        for start in range(0, len(self), batch_size):
            yield self.__getitems__(list(range(start, min(start + batch_size, len(self)))))
