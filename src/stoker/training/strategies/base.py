"""How gradients become an update. The loop asks a strategy to do this and never asks which one it has."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stoker.spec.run import Spec
from stoker.training import devices, fused_step
from stoker.training.loss_weights import Weight, ratio, unless_weightless
from stoker.training.optimizers import start_momentum_at_zero
from stoker.training.process_group import ProcessGroup


class Strategy:
    """That of one process on one device, which the others build on."""

    # Whether every backward pass is a collective, so that all ranks must make equally many.
    in_lockstep = False
    group_type = ProcessGroup

    @classmethod
    def require_suited(cls, *, updates_itself: bool, is_stream: bool) -> None:
        """Refuses a trial that it cannot train, before its model is built."""

    def __init__(
        self, model: nn.Module, optimizers: Sequence[Optimizer], spec: Spec, process_group: ProcessGroup
    ) -> None:
        self.process_group = process_group
        self.model = model
        self.optimizers = optimizers
        self.has_stepped = False
        self._device = device = process_group.device
        self._dtype = getattr(torch, spec.precision or "float32")
        self._clip = spec.clip_grad_norm
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._dtype is torch.float16)
        if self._scaler.is_enabled():
            for optimizer in optimizers:
                start_momentum_at_zero(optimizer)
        is_plain = not (self._scaler.is_enabled() or devices.is_accelerator(device))
        self._step_one: Callable[[Optimizer], object] = fused_step.step_on_cpu if is_plain else self._scaler.step
        self._groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self._base_rates = [float(group["lr"]) for group in self._groups]
        self.begin(1, 1)

    def own_loop(self, parts: Any) -> Any:
        """What runs in place of the usual loop, if anything."""
        return None

    def autocast(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._dtype is torch.float32 else torch.autocast(self._device.type, self._dtype)

    @property
    def base_rate(self) -> float:
        """The first group's rate, before the schedule."""
        return self._base_rates[0]

    def scale_rates(self, factor: float) -> float:
        """Set every group's rate, and return the first."""
        for group, rate in zip(self._groups, self._base_rates, strict=True):
            group["lr"] = rate * factor
        return self.base_rate * factor

    def begin(self, own_samples: int, samples: int) -> None:
        """Before each try at an update, with this rank's samples and the whole batch's."""
        self._own_samples, self._samples = own_samples, samples
        # Of this rank's micro-batches so far, and what their gradients are divided by.
        self.weight: Weight = 0.0
        self._divisor: Weight | None = None

    def end(self) -> None:
        """After an update."""

    def clear_gradients(self) -> None:
        for optimizer in self.optimizers:
            fused_step.clear_gradients(optimizer)

    def accumulate(self, loss: Tensor, weight: Weight, samples_left: int) -> None:
        """Go backward through one micro-batch. After the last, the gradients are their weighted mean.

        Those to come are taken to weigh as much as their samples, and the gradients are scaled when they do not.
        """
        is_whole = self._divisor is None and not samples_left
        self.weight = self.weight + weight
        before, self._divisor = self._divisor, self.weight + samples_left
        if is_whole and self.process_group.size == 1 and (isinstance(weight, Tensor) or weight):
            return self._backward(loss, is_last=True)
        parameters = [each for group in self._groups for each in group["params"] if each.requires_grad]
        if before is not None and (isinstance(self._divisor, Tensor) or before != self._divisor):
            factor = ratio(before, self._divisor)
            for gradient in (each.grad for each in parameters if each.grad is not None):
                gradient.mul_(factor)
        with unless_weightless(weight, parameters):
            return self._backward(loss * ratio(weight, self._divisor), is_last=not samples_left)

    def optimize(self, optimizer: Optimizer, loss: Tensor, weight: Weight | None) -> None:
        """A whole update of one optimizer, for a trial that makes its own."""
        fused_step.clear_gradients(optimizer)
        self.weight = float(self._own_samples) if weight is None else weight
        parameters = [each for group in optimizer.param_groups for each in group["params"] if each.requires_grad]
        with unless_weightless(self.weight, parameters):
            self._backward(loss, is_last=False)
        self.step([optimizer])

    def _backward(self, loss: Tensor, *, is_last: bool) -> None:
        """`is_last` promises that the next thing to happen is a step of all optimizers."""
        self._scaler.scale(loss).backward()

    def step(self, optimizers: Sequence[Optimizer]) -> None:
        self.has_stepped = True
        if self._clip:
            for optimizer in optimizers:
                self._scaler.unscale_(optimizer)
            parameters = [p for optimizer in optimizers for group in optimizer.param_groups for p in group["params"]]
            nn.utils.clip_grad_norm_(parameters, self._clip)
        for optimizer in optimizers:
            self._step_one(optimizer)
        self._scaler.update()
        # Autocast would go on using its low-precision copies of the weights from before this step.
        torch.clear_autocast_cache()

    def save(self, folder: Path | None) -> dict[str, Any]:
        """Called on every rank. Rank 0 is given the checkpoint's folder, and what it returns is kept."""
        return {"optimizers": [each.state_dict() for each in self.optimizers], "scaler": self._scaler.state_dict()}

    def load(self, state: dict[str, Any], folder: Path) -> None:
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        # A fork may be the first to compute in float16.
        self._scaler.load_state_dict(state["scaler"] or self._scaler.state_dict())
        # Loading replaces the groups' dicts.
        self._groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
