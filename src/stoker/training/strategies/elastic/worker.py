"""A rank that trains its own copy of the model on the blocks that it is leased."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

from stoker.spec.schedule import ScheduleSpec
from stoker.training.assembly import Parts
from stoker.training.batches import MicroBatch
from stoker.training.feeds import Feed, IndexedFeed, batch_requests
from stoker.training.recorder import RATE, Result
from stoker.training.stepper import Stepper
from stoker.training.strategies.elastic.ledger import Block
from stoker.training.strategies.elastic.link import Gone, Link, Report, Vector


class Worker:
    def __init__(self, parts: Parts) -> None:
        self._trial = trial = parts.trial
        self._feed = _LeasedFeed(parts.feed)
        self._stepper = Stepper(trial, parts.optimizers, self._feed)
        self._callbacks = list(trial.build_callbacks())
        self._rate_factor = (trial.spec.schedule or ScheduleSpec()).curve(parts.total_steps, trial.strategy.base_rate)
        self._stopwatch = trial.strategy.process_group.stopwatch

    def train(self) -> None:
        """Until the centre has no more for it. If the centre has failed, it is for rank 0 to say why."""
        run, vector = self._trial.run, Vector(self._trial.strategy.model)
        with suppress(Gone), closing(self._feed):
            link = Link(run, run.rank)
            vector.write(link.receive(vector.read()))
            for callback in self._callbacks:
                callback.on_start(self._trial)
            link.say("ready")
            while block := link.hear():
                results = self._train_on(block)
                link.say(Report(results, self._stopwatch.seconds, self._trial.stop_reason))
                link.send(weights := vector.read())
                vector.write(link.receive(weights))

    def _train_on(self, block: Block) -> list[Result]:
        self._feed.turn_to(block)
        epoch, made = self._feed.epoch + 1, []
        for step in range(block.first + 1, block.first + block.length + 1):
            self._stopwatch.switch("data")
            micro_batches = self._feed.take()
            self._stopwatch.switch("compute")
            self._trial.run.step = step
            rate = self._trial.strategy.scale_rates(self._rate_factor(step, epoch))
            values, weight = self._stepper.update(step, micro_batches)
            made.append((step, self._feed.samples, {RATE: rate, **values}, weight))
            for callback in self._callbacks:
                callback.on_step(self._trial, step)
        self._stopwatch.switch("sync")
        # The one wait for the device in a block.
        return [Result.read(*each) for each in made]


class _LeasedFeed(IndexedFeed):
    """Keeps its loader's processes from one block to the next."""

    def __init__(self, like: Feed) -> None:
        super().__init__(like.dataset, like.loading, like.accumulate, epochs=1)
        self._end = 0
        self._wanted: list[Any] = []
        self._loaders: dict[int, Iterable[list[MicroBatch]]] = {}

    def turn_to(self, block: Block) -> None:
        self.epoch, self.taken = divmod(block.first, self.batches_per_epoch or 1)
        self._end, self._batches = self.taken + block.length, None

    def close(self) -> None:
        super().close()
        self._loaders.clear()

    def _start(self) -> Iterator[list[MicroBatch]]:
        requests = batch_requests(self.loading, self.size or 0, self.epoch, self.taken, 1)
        self._wanted[:] = itertools.islice(requests, self._end - self.taken)
        if not self.loading.workers:
            return map(self.__getitem__, self._wanted)
        if self.accumulate not in self._loaders:
            # The processes cut batches as this feed did when they were forked.
            self._loaders = {self.accumulate: self._loader(self._wanted, persistent=True)}
        return iter(self._loaders[self.accumulate])
