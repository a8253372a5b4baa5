"""One update, and one pass over a validation set: all that calls the trial with a batch."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor, nn

from stoker.runtime.errors import StokerError
from stoker.training import devices
from stoker.training.batches import MicroBatch, to_device
from stoker.training.evaluation import Evaluation, Outcome
from stoker.training.failures import is_out_of_memory
from stoker.training.feeds import Feed, open_feed, size_of
from stoker.training.loss_weights import TransformersLosses, as_weight
from stoker.training.means import Means, as_values
from stoker.training.replay import Replayer
from stoker.training.seeds import Use, derive, seed_all, seed_cpu
from stoker.training.trial import Trial

# A validation forks its loader's processes anew, so that they see the dataset as it is. Fewer would not repay one.
_LEAST_BATCHES_A_WORKER = 4


class StopRequested(Exception):
    """An evaluation was left unfinished. It is made again from its start on resuming."""


class _Remedy(Enum):
    """For a lack of memory."""

    DROP_GRAPHS = auto()
    CUT = auto()
    ASK_TRIAL = auto()


class Stepper:
    def __init__(self, trial: Trial, optimizers: Any, feed: Feed) -> None:
        self._trial = trial
        self._strategy = trial.strategy
        self._process_group = trial.strategy.process_group
        self._optimizers = optimizers
        self._feed = feed
        self._updates_itself = trial.overrides("update")
        self._losses = TransformersLosses(trial.strategy.model)
        # Each new seed makes cuDNN build an RNN's dropout state again, and wait for the GPU. Only exactness repays it.
        is_costly = devices.is_accelerator(trial.device) and _has_rnn_dropout(trial.strategy.model)
        self._seeds_device_once = is_costly and not trial.spec.deterministic
        self._device_is_seeded = self.has_updated = False
        self._replayer = Replayer(trial)

    def update(self, step: int, micro_batches: list[MicroBatch]) -> Outcome:
        self.has_updated = True
        while True:
            self._seed(derive(self._feed.loading.seed, Use.STEP, step) ^ self._process_group.rank)
            try:
                outcome = self._own_update(micro_batches) if self._updates_itself else self._backward(micro_batches)
                break
            except RuntimeError as error:
                # Weights may be half updated when the trial steps its own optimizers.
                may_change = not (self._updates_itself or self._strategy.in_lockstep)
                remedy = self._remedy(error, micro_batches, may_cut=may_change, may_ask=may_change)
                if remedy is None:
                    raise
            # Outside the handler, whose traceback holds on to the activations.
            micro_batches = self._make_room(remedy, self._feed, micro_batches)
            if remedy is _Remedy.CUT:
                self._trial.run.event("accumulate", pieces=self._feed.accumulate)
                self._trial.run.notice(
                    f"Out of GPU memory at step {step}. "
                    f"Going on with accumulate={self._feed.accumulate} and the same batch size.",
                    from_any_rank=True,
                )
        if not self._updates_itself:
            self._strategy.step(self._strategy.optimizers)
        self._strategy.end()
        return outcome if self._feed.own_samples else outcome._replace(weight=0.0)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        self._trial.training = self._device_is_seeded = False
        # Such as batch normalization that the trial has frozen.
        frozen = [each for each in self._strategy.model.modules() if not each.training]
        is_partly_frozen = self._strategy.model.training
        self._strategy.model.eval()
        try:
            yield
        finally:
            self._trial.training = True
            self._strategy.model.train()
            for module in frozen if is_partly_frozen else ():
                module.training = False

    @torch.no_grad()
    def evaluate(self, sets: Mapping[str, Any]) -> dict[str, float]:
        """Call it while `evaluating`."""
        return {name: value for prefix in sets for name, value in self._score(prefix, sets[prefix]).items()}

    def close(self) -> None:
        self._losses.close()

    def _seed(self, seed: int) -> None:
        if self._device_is_seeded:
            seed_cpu(seed)
        else:
            seed_all(seed, self._trial.device)
            self._device_is_seeded = self._seeds_device_once

    def _backward(self, micro_batches: list[MicroBatch]) -> Outcome:
        if not (self._replayer.is_on and self._feed.accumulate == 1):
            return self._passes(micro_batches, self._prepare)
        return self._replayer.run(
            lambda batch: self._passes(micro_batches, lambda _: batch), self._prepare(micro_batches[0])
        )

    def _passes(self, micro_batches: list[MicroBatch], prepare: Callable[[MicroBatch], Any]) -> Outcome:
        self._strategy.begin(self._feed.own_samples, self._feed.samples)
        self._strategy.clear_gradients()
        means = Means("train/")
        samples_left = sum(micro_batch.size for micro_batch in micro_batches)
        for micro_batch in micro_batches:
            values, weight = self._step(micro_batch, prepare(micro_batch))
            loss = values.get("loss")
            if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.requires_grad):
                raise StokerError(
                    f'step should return the batch\'s mean "loss" as one tensor with a gradient, but gave {loss!r:.80}.'
                )
            samples_left -= micro_batch.size
            self._strategy.accumulate(loss, weight, samples_left)
            means.add(values, weight)
        return Outcome(means.result(), self._strategy.weight)

    def _own_update(self, micro_batches: list[MicroBatch]) -> Outcome:
        self._strategy.begin(self._feed.own_samples, self._feed.samples)
        (micro_batch,) = micro_batches
        batch = self._prepare(micro_batch)
        with self._strategy.autocast():
            values = as_values(self._trial.update(self._trial.model, self._optimizers, batch), "update")
        means, weight = Means("train/"), self._weighed(values, micro_batch).weight
        means.add(values, weight)
        return Outcome(means.result(), weight)

    def _score(self, prefix: str, dataset: Any) -> dict[str, float]:
        evaluation = Evaluation(prefix, self._trial.metrics, self._process_group)
        loading = self._feed.loading
        workers = min(loading.workers, (size_of(dataset) or 0) // (_LEAST_BATCHES_A_WORKER * loading.batch_size))
        loading = replace(loading, shuffle=False, in_lockstep=False, workers=workers)
        with closing(open_feed(dataset, loading, self._feed.accumulate, epochs=1)) as feed:
            while feed.epoch == 0:
                if self._process_group.should_stop():
                    raise StopRequested
                outcomes = self._infer(feed, evaluation)
                evaluation.add(outcomes if feed.own_samples else [])
        return evaluation.scores()

    def _infer(self, feed: Feed, evaluation: Evaluation) -> list[Outcome]:
        seed = derive(feed.loading.seed, Use.EVALUATION, feed.taken) ^ self._process_group.rank
        micro_batches = feed.take()
        while True:
            seed_all(seed, self._trial.device)
            try:
                with nullcontext() if feed.own_samples else evaluation.uncounted():
                    return [self._step(each, self._prepare(each)) for each in micro_batches]
            except RuntimeError as error:
                if (remedy := self._remedy(error, micro_batches, may_cut=True, may_ask=False)) is None:
                    raise
            micro_batches = self._make_room(remedy, feed, micro_batches)

    def _step(self, micro_batch: MicroBatch, batch: Any) -> Outcome:
        with self._strategy.autocast():
            return self._weighed(as_values(self._trial.step(self._trial.model, batch), "step"), micro_batch)

    def _weighed(self, values: Mapping[str, Any], micro_batch: MicroBatch) -> Outcome:
        counted = self._losses.count(values.get("loss"))
        weight = counted if values.get("weight") is None else values["weight"]
        return Outcome(values, float(micro_batch.size) if weight is None else as_weight(weight))

    def _prepare(self, micro_batch: MicroBatch) -> Any:
        self._losses.clear()
        return self._trial.prepare_batch(to_device(micro_batch.data, self._trial.device), micro_batch.seeds)

    def _remedy(
        self, error: RuntimeError, micro_batches: list[MicroBatch], *, may_cut: bool, may_ask: bool
    ) -> _Remedy | None:
        """The mildest that is left, if the error is a lack of memory."""
        if not is_out_of_memory(error):
            return None
        if self._replayer.give_up():
            return _Remedy.DROP_GRAPHS
        if may_cut and any(micro_batch.size > 1 for micro_batch in micro_batches):
            return _Remedy.CUT
        return _Remedy.ASK_TRIAL if may_ask and self._trial.overrides("reduce_memory") else None

    def _make_room(self, remedy: _Remedy, feed: Feed, micro_batches: list[MicroBatch]) -> list[MicroBatch]:
        """Returns the micro-batches to try again with."""
        self._strategy.clear_gradients()
        self._losses.clear()
        gc.collect()
        devices.release_cache(self._trial.device)
        if remedy is _Remedy.CUT:
            return feed.retake(min(2 * len(micro_batches), feed.loading.batch_size))
        if remedy is _Remedy.ASK_TRIAL:
            self._trial.reduce_memory()
        return micro_batches


def _has_rnn_dropout(model: nn.Module) -> bool:
    return any(isinstance(each, nn.RNNBase) and each.dropout and each.num_layers > 1 for each in model.modules())
