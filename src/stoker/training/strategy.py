"""How gradients become an update. The loop asks a strategy to do this and never asks which one it has."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stoker.spec.run import Spec
from stoker.training.team import Team


class Strategy:
    """That of one process on one device, which the others build on."""

    # Whether every backward pass is a collective, so that all ranks must make equally many.
    in_lockstep = False

    def __init__(self, model: nn.Module, optimizers: Sequence[Optimizer], spec: Spec, team: Team) -> None:
        self.team = team
        self.model = model
        self.optimizers = optimizers
        self._device = device = team.device
        self._dtype = getattr(torch, spec.precision or "float32")
        self._clip = spec.clip_grad_norm
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._dtype is torch.float16)
        self._groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self._base_rates = [float(group["lr"]) for group in self._groups]

    def autocast(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._dtype is torch.float32 else torch.autocast(self._device.type, self._dtype)

    def scale_rates(self, factor: float) -> float:
        """Set every group's rate, and return the first."""
        for group, rate in zip(self._groups, self._base_rates, strict=True):
            group["lr"] = rate * factor
        return self._base_rates[0] * factor

    def begin(self, share: float) -> None:
        """Before an update, with the part of the batch's samples that this rank has."""

    def end(self) -> None:
        """After an update."""

    def clear_gradients(self) -> None:
        for optimizer in self.optimizers:
            optimizer.zero_grad()

    def backward(self, loss: Tensor, *, is_last: bool = False) -> None:
        """`is_last` promises that the next thing to happen is a step of all optimizers."""
        self._scaler.scale(loss).backward()

    def step(self, optimizers: Sequence[Optimizer]) -> None:
        if self._clip:
            for optimizer in optimizers:
                self._scaler.unscale_(optimizer)
            parameters = [p for optimizer in optimizers for group in optimizer.param_groups for p in group["params"]]
            nn.utils.clip_grad_norm_(parameters, self._clip)
        for optimizer in optimizers:
            self._scaler.step(optimizer)
        self._scaler.update()
        # Autocast would go on using its low-precision copies of the weights from before this step.
        torch.clear_autocast_cache()

    def save(self, folder: Path | None) -> dict[str, Any]:
        """Called on every rank. Rank 0 is given the checkpoint's folder, and what it returns is kept."""
        return {"optimizers": [each.state_dict() for each in self.optimizers], "scaler": self._scaler.state_dict()}

    def load(self, state: dict[str, Any], folder: Path) -> None:
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        self._scaler.load_state_dict(state["scaler"])
        # Loading replaces the groups' dicts.
        self._groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
