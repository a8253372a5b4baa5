"""A frozen backbone gives the same answer for an image in every epoch, so it is asked once."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

import torch
from torch import Tensor, nn

from stoker.datasets.packed import FoldSplit, Split
from stoker.models.feature_store import FeatureStore, digest_of
from stoker.models.vision.inputs import full_precision
from stoker.models.vision.samples import Samples
from stoker.runtime.run import Run
from stoker.training import devices
from stoker.training.failures import is_out_of_memory
from stoker.training.trial import Callback, Trial

MAX_FEATURE_BYTES = 2**31
_PROGRESS_SECONDS = 1


class FrozenBackbone:
    """Turns pixels into what a network's head is given.

    Args:
        run: Hears the progress.
        model: The whole network, on `device`.
        head: Its last layer.
        to_inputs: From stored pixels on `device` to what the network takes.
        batch_size: The most images at a time.
        device: Where the work is done.
        autocast: The precision of training. Images that are scored get float32.
    """

    def __init__(
        self,
        run: Run,
        model: nn.Module,
        head: nn.Module,
        to_inputs: Callable[[Tensor], Tensor],
        batch_size: int,
        device: torch.device,
        autocast: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self._run, self._model, self._head, self._to_inputs = run, model, head, to_inputs
        self._batch_size, self._device, self._autocast = batch_size, device, autocast
        self._most_at_once = batch_size

    def fill(self, sets: Sequence[Samples]) -> list[Tensor]:
        """Give features to the sets that have none, and return those of each.

        All folds share one pass in the precision of training, since each image is trained on in most of them.
        """
        filled, of_all = [], None
        for samples in sets:
            if samples.features is None and isinstance(split := samples.split, FoldSplit):
                if of_all is None:
                    of_all = torch.cat([self._of_split(each, is_scored=False) for each in split.stored if len(each)])
                samples.features = of_all[torch.from_numpy(split.rows)]
            elif samples.features is None:
                samples.features = self._of_split(samples.split, is_scored=samples.split.name != "train")
            filled.append(samples.features)
        return filled

    def _of_split(self, split: Split, *, is_scored: bool) -> Tensor:
        """Images go through in their stored order, so every attempt of every run gets the same bits."""
        samples = Samples(split)

        def compute() -> Tensor:
            parts, told = list[Tensor](), 0.0
            for pixels, _ in samples.in_order(self._batch_size):
                if time.monotonic() - told > _PROGRESS_SECONDS:
                    told = time.monotonic()
                    done = len(parts) * self._batch_size / len(samples)
                    self._run.event("phase", name=f"features of {split.name} {done:.0%}")
                parts.append(self.features(pixels, is_scored=is_scored))
            return torch.cat(parts)

        # One image's features stand for all that has no name here: the input's scale, the precision, a user's code.
        witness = digest_of(iter([self.features(next(samples.in_order(1))[0], is_scored=is_scored)]))
        platform = (torch.__version__, devices.name(self._device), torch.get_num_threads(), self._batch_size)
        key = repr((split.identity, self._weights, witness, is_scored, platform))
        return FeatureStore(self._run.attempt.run.home.features, self._run.should_stop).get(key, compute)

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
                with full_precision(self._device) if is_scored else self._autocast():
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
