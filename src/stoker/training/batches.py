"""A batch on its way from the loader to the trial."""

import copy
import dataclasses
from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Piece(NamedTuple):
    """The part of a batch that goes through the model at once."""

    data: Any
    seeds: Tensor

    @property
    def size(self) -> int:
        return len(self.seeds)


def to_device(value: Any, device: torch.device) -> Any:
    """Move every tensor, and keep each container's type where it can be rebuilt."""
    if device.type == "cpu":
        return value
    if isinstance(value, Tensor):
        if device.type == "cuda" and value.is_cpu and value.layout is torch.strided and not value.is_pinned():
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
    """A deep copy whose tensors go straight to the CPU, so that it takes no GPU memory."""
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True, non_blocking=non_blocking)
    if type(value) is dict:
        return {key: to_cpu(item, non_blocking=non_blocking) for key, item in value.items()}
    if type(value) is list:
        return [to_cpu(item, non_blocking=non_blocking) for item in value]
    return copy.deepcopy(value)
