"""One update, and one pass over a validation set: all that calls the trial with a batch."""

import gc
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from stoker.runtime.errors import StokerError
from stoker.runtime.values import flatten
from stoker.training.batches import Piece, to_cpu, to_device
from stoker.training.feeds import Feed, open_feed
from stoker.training.means import METRIC_INPUTS, Means, as_values
from stoker.training.seeds import Use, derive, seed_all
from stoker.training.trial import Trial

# What `step` returned for a piece, and the piece's size.
_Result = tuple[Mapping[str, Any], int]


class StopRequested(Exception):
    """An evaluation was left unfinished. It is made again from its start on resuming."""


class Stepper:
    def __init__(self, trial: Trial, optimizers: Any, feed: Feed) -> None:
        self._trial = trial
        self._strategy = trial.strategy
        self._team = trial.strategy.team
        self._optimizers = optimizers
        self._feed = feed
        self._updates_itself = trial.overrides("update")

    def update(self, step: int, pieces: list[Piece]) -> dict[str, Any]:
        self._strategy.begin(self._feed.own_samples / self._feed.samples)
        while True:
            seed_all(derive(self._feed.loading.seed, Use.STEP, step) ^ self._team.rank, self._trial.device)
            try:
                values = self._own_update(pieces) if self._updates_itself else self._backward(pieces)
                break
            except torch.OutOfMemoryError:
                # Weights may be half updated when the trial steps its own optimizers.
                if self._updates_itself or self._strategy.in_lockstep or max(piece.size for piece in pieces) == 1:
                    raise
            # Outside the handler, whose traceback holds on to the activations.
            accumulate = self._more_pieces(len(pieces))
            self._trial.run.event("accumulate", pieces=accumulate)
            self._trial.run.notice(
                f"Out of GPU memory at step {step}. Going on with accumulate={accumulate} and the same batch size.",
                from_any_rank=True,
            )
            pieces = self._feed.retake(accumulate)
        if not self._updates_itself:
            self._strategy.step(self._strategy.optimizers)
        self._strategy.end()
        return values

    def evaluate(self, sets: Mapping[str, Any]) -> dict[str, float]:
        self._trial.training = False
        self._strategy.model.eval()
        try:
            with torch.no_grad():
                return {name: value for prefix in sets for name, value in self._score(prefix, sets[prefix]).items()}
        finally:
            self._trial.training = True
            self._strategy.model.train()

    def _backward(self, pieces: list[Piece]) -> dict[str, Any]:
        self._strategy.clear_gradients()
        means = Means("train/")
        samples = sum(piece.size for piece in pieces)
        for piece in pieces:
            values = self._step(piece)
            loss = values.get("loss")
            if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.requires_grad):
                raise StokerError(
                    f'step should return the batch\'s mean "loss" as one tensor with a gradient, but gave {loss!r:.80}.'
                )
            self._strategy.backward(
                loss if piece.size == samples else loss * (piece.size / samples), is_last=piece is pieces[-1]
            )
            means.add(values, piece.size)
        return means.result()

    def _own_update(self, pieces: list[Piece]) -> dict[str, Any]:
        (piece,) = pieces
        batch = self._prepare(piece)
        with self._strategy.autocast():
            values = as_values(self._trial.update(self._trial.model, self._optimizers, batch), "update")
        means = Means("train/")
        means.add(values, piece.size)
        return means.result()

    def _score(self, prefix: str, dataset: Any) -> dict[str, float]:
        metrics = self._trial.metrics
        for metric in metrics.values():
            metric.reset()
        means = Means(prefix)
        loading = replace(self._feed.loading, shuffle=False, in_lockstep=False)
        with closing(open_feed(dataset, loading, self._feed.accumulate, epochs=1)) as feed:
            while feed.epoch == 0:
                if self._team.should_stop():
                    raise StopRequested
                for values, size in self._pooled(self._infer(feed), feed):
                    means.add(values, size)
                    if all(key in values for key in METRIC_INPUTS):
                        for metric in metrics.values():
                            metric.update(*(values[key] for key in METRIC_INPUTS))
        for name, metric in metrics.items():
            if not getattr(metric, "update_called", True):
                raise StokerError(f'The metric {name!r} got no values. Return "preds" and "target" from step.')
        return flatten(means.result()) | flatten({name: metric.compute() for name, metric in metrics.items()}, prefix)

    def _pooled(self, results: list[_Result], feed: Feed) -> list[_Result]:
        """Every rank gets every piece's values, in the set's order, so any metric sees each sample just once."""
        if self._team.size == 1:
            return results
        own = [(to_cpu(dict(values)), size) for values, size in results if feed.own_samples]
        return [(to_device(values, self._trial.device), size) for each in self._team.meet(own) for values, size in each]

    def _infer(self, feed: Feed) -> list[_Result]:
        seed = derive(feed.loading.seed, Use.EVALUATION, feed.taken) ^ self._team.rank
        pieces = feed.take()
        while True:
            seed_all(seed, self._trial.device)
            try:
                return [(self._step(piece), piece.size) for piece in pieces]
            except torch.OutOfMemoryError:
                if max(piece.size for piece in pieces) == 1:
                    raise
            pieces = feed.retake(self._more_pieces(len(pieces)))

    def _step(self, piece: Piece) -> Mapping[str, Any]:
        batch = self._prepare(piece)
        with self._strategy.autocast():
            return as_values(self._trial.step(self._trial.model, batch), "step")

    def _prepare(self, piece: Piece) -> Any:
        return self._trial.prepare_batch(to_device(piece.data, self._trial.device), piece.seeds)

    def _more_pieces(self, pieces: int) -> int:
        self._strategy.clear_gradients()
        gc.collect()
        torch.cuda.empty_cache()
        return min(2 * pieces, self._feed.loading.batch_size)
