"""A frozen backbone gives the same answer for an image in every epoch, so it is asked once."""

import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from stoker.training.trial import Callback, Trial
from stoker.vision.inputs import full_precision
from stoker.vision.samples import Samples

MAX_FEATURE_BYTES = 2**31
_NOTICE_SECONDS = 15


class CacheFeatures(Callback):
    """Images go through in their stored order, so every attempt of a run gets the same bits."""

    def __init__(
        self, head: nn.Module, sets: Sequence[Samples], to_inputs: Callable[[Tensor], Tensor], batch_size: int
    ) -> None:
        self._head, self._sets, self._to_inputs, self._batch_size = head, sets, to_inputs, batch_size

    def on_start(self, trial: Trial) -> None:
        total, done, noticed = sum(map(len, self._sets)), 0, time.monotonic()
        trial.run.notice(
            f"The backbone is frozen, so each of the {total:,} images goes through it once, before step 1."
        )
        found: list[Tensor] = []
        hook = self._head.register_forward_pre_hook(
            lambda _, inputs: found.append(inputs[0].to("cpu", torch.float32, copy=True))
        )
        trial.model.eval()
        for samples in self._sets:
            precision = trial.strategy.autocast() if samples.split.name == "train" else full_precision(trial.device)
            with torch.no_grad(), precision:
                for pixels, _ in samples.in_order(self._batch_size):
                    trial.model(self._to_inputs(pixels.to(trial.device)))
                    done += len(pixels)
                    trial.run.event("progress", done=done, total=total)
                    if time.monotonic() - noticed > _NOTICE_SECONDS:
                        print(f"stoker: {done:,} of {total:,} images are through the backbone.", flush=True)
                        noticed = time.monotonic()
            samples.features = torch.cat(found)
            found.clear()
        hook.remove()
        trial.model.train()
