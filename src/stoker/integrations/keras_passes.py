"""With `steps_per_epoch`, one pass over Keras's data goes on from epoch to epoch. This finds the way back into it."""

from __future__ import annotations

from typing import Any, NamedTuple

from stoker.integrations import ranks
from stoker.integrations.position import Position


class Leg(NamedTuple):
    """How things stood when the pass was begun, or when an epoch took it up."""

    generators: list[Any]
    shuffles: int
    steps_seen: int


class Passes:
    """`batches` is the `EpochIterator` of a `fit`."""

    def __init__(self, batches: Any) -> None:
        self._batches, self._adapter, self._make = batches, batches.data_adapter, batches._get_iterator
        self.loaders = [getattr(self._adapter, "_dataloader", None)]
        self._position = Position()
        self._position.begin_pass(self.loaders)
        self._legs: list[Leg] = []
        # Those that lead up to the start of this epoch. It has none if it begins a pass itself.
        self.before: list[Leg] = []
        # An endless pass would have to be loaded from the first epoch, and a PyDataset's workers last for one epoch.
        is_plain = self._adapter.num_batches and not hasattr(self._adapter, "py_dataset")
        if batches.steps_per_epoch and is_plain and batches.steps_per_execution == 1:
            batches._get_iterator = self._begin

    def begin_epoch(self) -> None:
        if self._legs:
            self._legs.append(self._leg(self._batches._steps_seen))
        self.before = list(self._legs)

    def replay(self, legs: list[Leg]) -> None:
        """Load again what earlier epochs took from the pass. It leaves the generators as the last leg found them."""
        batches = self._batches
        for leg in legs:
            for _ in range(leg.steps_seen - batches._steps_seen):
                next(batches._current_iterator)
            self._position.set_generators(leg.generators[ranks.rank()])
            self._adapter._epoch, batches._steps_seen = leg.shuffles, leg.steps_seen
            if leg is legs[0]:
                batches._current_iterator = iter(self._make())
        self._legs = legs[:-1]

    def _begin(self) -> Any:
        self._legs = [self._leg(0)]
        return self._make()

    def _leg(self, steps_seen: int) -> Leg:
        return Leg(ranks.gather(self._position.generators()), getattr(self._adapter, "_epoch", 0), steps_seen)
