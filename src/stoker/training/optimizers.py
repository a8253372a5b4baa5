"""From an optimizer's spec to PyTorch's optimizer."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn, optim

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


def can_fuse(parameters: Iterable[Tensor]) -> bool:
    return all(_is_plain(each) for each in parameters if each.requires_grad)


def _is_plain(parameter: Tensor) -> bool:
    if type(parameter) is not nn.Parameter or parameter.layout is not torch.strided or parameter.is_complex():
        return False
    # The CPU's kernel walks memory from end to end, and does not check for gaps.
    return parameter.is_contiguous() or parameter.is_contiguous(memory_format=torch.channels_last)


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
