"""From an optimizer's spec to PyTorch's optimizer."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import optim

from stoker.spec.optimizer import OptimizerSpec

_CLASSES: dict[str, Any] = {
    "sgd": optim.SGD,
    "nesterov": optim.SGD,
    "adagrad": optim.Adagrad,
    "rmsprop": optim.RMSprop,
    "adadelta": optim.Adadelta,
    "adam": optim.Adam,
    "adamw": optim.AdamW,
}
_FUSED = {"cuda": {"sgd", "nesterov", "adam", "adamw"}, "cpu": {"sgd", "nesterov", "adam", "adamw", "adagrad"}}


def make_optimizer(
    spec: OptimizerSpec, parameters: Iterable[Any], device: torch.device, *, fused: bool
) -> optim.Optimizer:
    options = spec.completed().model_dump(exclude_none=True)
    name = options.pop("name")
    if name == "nesterov":
        options["nesterov"] = True
    if fused and name in _FUSED[device.type]:
        options["fused"] = True
    optimizer: optim.Optimizer = _CLASSES[name](parameters, **options)
    return optimizer
