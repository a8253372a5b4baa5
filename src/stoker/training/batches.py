"""A batch on its way from the loader to the trial."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from stoker.training import devices


class MicroBatch(NamedTuple):
    """The part of a batch that goes through the model at once."""

    data: Any
    seeds: Tensor

    @property
    def size(self) -> int:
        return self.seeds.numel()


def to_device(value: Any, device: torch.device) -> Any:
    """Move every tensor, and keep each container's type where it can be rebuilt."""
    if not devices.is_accelerator(device):
        return value
    if isinstance(value, Tensor):
        if devices.pins_memory(device) and value.is_cpu and value.layout is torch.strided and not value.is_pinned():
            # A copy from pageable memory would wait for the GPU.
            value = torch.empty_like(value, pin_memory=True).copy_(value)
        return value.to(device, non_blocking=True)
    if isinstance(value, Mapping):
        moved = {key: to_device(item, device) for key, item in value.items()}
        if isinstance(value, MutableMapping):
            value = copy.copy(value)
            value.update(moved)
            return value
        try:
            return type(value)(moved)  # type: ignore[call-arg]
        except TypeError:
            return moved
    if isinstance(value, list | tuple):
        items = [to_device(item, device) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if hasattr(value, "to"):
        return value.to(device)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        return dataclasses.replace(value, **to_device(fields, device))
    return value


def to_cpu(value: Any, *, non_blocking: bool = False) -> Any:
    """A deep copy whose tensors go straight to the CPU, whatever holds them, so that it takes no GPU memory."""
    with _CopiesGoToCpu(non_blocking):
        return copy.deepcopy(value)


class _CopiesGoToCpu(TorchFunctionMode):
    def __init__(self, non_blocking: bool) -> None:
        self._non_blocking = non_blocking

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A parameter copies itself with `clone`.
        if func in (Tensor.__deepcopy__, Tensor.clone):
            return args[0].detach().to("cpu", copy=True, non_blocking=self._non_blocking)
        return func(*args, **kwargs or {})
