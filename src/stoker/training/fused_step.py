"""An optimizer's step as a call of its fused kernel.

On a CPU, `step` and `zero_grad` spend a tenth of a small update on sorting tensors by device and on marks for the
profiler. The kernel and its arguments are those that `step` would use, so the bits are the same.
"""

from typing import Any

import torch
from torch import Tensor, optim
from torch.optim import Optimizer
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

_KNOWN = (optim.SGD, optim.Adam, optim.AdamW)


def clear_gradients(optimizer: Optimizer) -> None:
    """As `zero_grad` does."""
    if type(optimizer) not in _KNOWN or "zero_grad" in vars(optimizer):
        optimizer.zero_grad()
        return
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.grad = None


def step_on_cpu(optimizer: Optimizer) -> None:
    """As `step` does, which it leaves the work to wherever anything is out of the ordinary."""
    calls = _calls(optimizer)
    if calls is None:
        optimizer.step()
        return
    with torch.no_grad():
        for call in calls:
            (_sgd if type(optimizer) is optim.SGD else _adam)(*call)


def _calls(optimizer: Optimizer) -> list[tuple[dict[str, Any], list[Tensor], list[Any], list[Any]]] | None:
    """For each group that has gradients: its settings, those parameters, their gradients and their states."""
    if type(optimizer) not in _KNOWN or _is_hooked(optimizer):
        return None
    calls = []
    for group in optimizer.param_groups:
        parameters = [each for each in group["params"] if each.grad is not None]
        states = [optimizer.state.get(each) for each in parameters]
        if not (group["fused"] and all(states)) or group.get("amsgrad"):
            return None
        if parameters:
            calls.append((group, parameters, [each.grad for each in parameters], states))
    return calls


def _is_hooked(optimizer: Optimizer) -> bool:
    """One of PyTorch's schedulers also wraps `step`."""
    own = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks or "step" in vars(optimizer)
    return bool(own or _global_optimizer_pre_hooks or _global_optimizer_post_hooks)


def _sgd(group: dict[str, Any], parameters: list[Tensor], gradients: list[Tensor], states: list[Any]) -> None:
    momenta = [each["momentum_buffer"] for each in states] if group["momentum"] else []
    options = {name: group[name] for name in ("lr", "momentum", "dampening", "weight_decay", "nesterov", "maximize")}
    torch._fused_sgd_(parameters, gradients, momenta, **options, is_first_step=False)


def _adam(group: dict[str, Any], parameters: list[Tensor], gradients: list[Tensor], states: list[Any]) -> None:
    steps, means, squares = ([each[name] for each in states] for name in ("step", "exp_avg", "exp_avg_sq"))
    options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
    options["beta1"], options["beta2"] = map(float, group["betas"])
    for step in steps:
        # A third of the time of an operation in PyTorch.
        step.numpy()[()] += 1
    kernel = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    kernel(parameters, gradients, means, squares, [], steps, **options)
