"""A frozen backbone gives the same answer for an image in every epoch, so it is asked once."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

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

        Images go through in their stored order, so every attempt of a run gets the same bits.
        """
        total, done, told = sum(map(len, sets)), 0, 0.0
        filled = []
        for samples in sets:
            if samples.features is None:
                parts: list[Tensor] = []
                for pixels, _ in samples.in_order(self._batch_size):
                    if time.monotonic() - told > _PROGRESS_SECONDS:
                        told = time.monotonic()
                        self._run.event("phase", name=f"features {(done + sum(map(len, parts))) / total:.0%}")
                    parts.append(self.features(pixels, is_scored=samples.split.name != "train"))
                samples.features = torch.cat(parts)
            done += len(samples)
            filled.append(samples.features)
        return filled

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
