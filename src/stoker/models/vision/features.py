"""A frozen backbone gives the same answer for an image in every epoch, so it is asked once."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

import torch
from torch import Tensor, nn

from stoker.datasets.packed import FoldSplit, Split
from stoker.models.feature_store import FeatureStore, arithmetic
from stoker.models.kernels import quick_kernels
from stoker.models.vision.inputs import full_precision
from stoker.models.vision.samples import Samples
from stoker.runtime.run import Run
from stoker.training import devices
from stoker.training.failures import is_out_of_memory
from stoker.training.trial import Callback, Trial
from stoker.training.weights import digest_of

# Not the run's own batch size, so that a sweep over that shares its features.
_BATCH = 32
_PROGRESS_SECONDS = 1


class FrozenBackbone:
    """Turns pixels into what a network's head is given.

    Args:
        run: Hears the progress.
        model: The whole network, on `device`.
        head: Its last layer.
        to_inputs: From stored pixels on `device` to what the network takes.
        device: Where the work is done.
        autocast: The precision of training. Images that are scored get float32.
        code: A digest of the user's code, if that builds the network.
    """

    def __init__(
        self,
        run: Run,
        model: nn.Module,
        head: nn.Module,
        to_inputs: Callable[[Tensor], Tensor],
        device: torch.device,
        autocast: Callable[[], AbstractContextManager[object]],
        code: str | None,
    ) -> None:
        self._run, self._model, self._head, self._to_inputs = run, model, head, to_inputs
        self._device, self._autocast, self._most_at_once = device, autocast, _BATCH
        self._code = code
        self._store = FeatureStore(run.attempt.run.home.features, run.should_stop)

    def fill(self, sets: Sequence[Samples]) -> list[Tensor]:
        """Give features to the sets that have none, and return those of each.

        All folds share one pass in float32, since each image is scored in one of them.
        """
        filled, of_all = [], None
        for samples in sets:
            if samples.features is None and isinstance(split := samples.split, FoldSplit):
                if of_all is None:
                    of_all = [self._of_split(each, is_scored=True) for each in split.stored if len(each)]
                samples.features = self._store.picked(of_all, split.rows)
            elif samples.features is None:
                samples.features = self._of_split(samples.split, is_scored=samples.split.name != "train")
            filled.append(samples.features)
        return filled

    def kept(
        self, key: object, count: int, batches: Callable[[], Iterable[Tensor]], name: str, *, is_scored: bool = False
    ) -> Tensor:
        """The features of the `count` images that `key` stands for, from the store if any run has left them there."""

        def fill(features: Tensor) -> None:
            done, told = 0, 0.0
            for pixels in batches():
                if time.monotonic() - told > _PROGRESS_SECONDS:
                    told = time.monotonic()
                    self._run.event("phase", name=f"features of {name} {done / count:.0%}")
                features[done : (done := done + len(pixels))] = self.features(pixels, is_scored=is_scored)

        # One image's features stand for all that has no name here: the input's scale, the precision, timm's code.
        witness = self.features(next(iter(batches()))[:1], is_scored=is_scored)
        whole_key = key, self._weights, self._code, digest_of([witness]), is_scored, arithmetic(self._device)
        return self._store.get(whole_key, (count, witness.shape[1]), fill)

    def _of_split(self, split: Split, *, is_scored: bool) -> Tensor:
        """Images go through in their stored order, so every attempt of every run gets the same bits."""

        def batches() -> Iterable[Tensor]:
            return (pixels for pixels, _ in Samples(split).in_order(_BATCH))

        return self.kept(split.identity, len(split), batches, split.name, is_scored=is_scored)

    @cached_property
    def _weights(self) -> str:
        of_head = set(map(id, self._head.parameters()))
        tensors = (*self._model.parameters(), *self._model.buffers())
        return digest_of(each for each in tensors if not each.requires_grad and id(each) not in of_head)

    def features(self, pixels: Tensor, *, is_scored: bool = False) -> Tensor:
        """On the CPU. As many images go through at a time as the device has room for."""
        # A sign of life. Before the first step, a stop needs no answer: the worker just leaves.
        self._run.should_stop()
        self._model.eval()
        while True:
            try:
                with full_precision(self._device) if is_scored else self._autocast(), quick_kernels(self._device):
                    return torch.cat([self._given_to_head(part) for part in pixels.split(self._most_at_once)])
            except RuntimeError as error:
                if self._most_at_once == 1 or not is_out_of_memory(error):
                    raise
            # Outside the handler, whose traceback holds on to the activations.
            self._most_at_once //= 2
            devices.release_cache(self._device)

    def _given_to_head(self, pixels: Tensor) -> Tensor:
        given: list[Tensor] = []
        with torch.no_grad(), self._head.register_forward_pre_hook(lambda _, arguments: given.append(arguments[0])):
            self._model(self._to_inputs(pixels.to(self._device)))
        # A copy, since a class token is a view that would keep all other tokens alive.
        return given[-1].to("cpu", torch.float32, copy=True)


class CacheFeatures(Callback):
    def __init__(self, backbone: FrozenBackbone, sets: Sequence[Samples]) -> None:
        self._backbone, self._sets = backbone, sets

    def on_start(self, trial: Trial) -> None:
        total = sum(map(len, self._sets))
        trial.run.notice(f"The backbone is frozen, so each of the {total:,} images goes through it only once.")
        self._backbone.fill(self._sets)
        trial.model.train()
