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


def to_cpu(value: Any) -> Any:
    """A deep copy whose tensors go straight to the CPU, so that it takes no GPU memory."""
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True)
    if type(value) is dict:
        return {key: to_cpu(item) for key, item in value.items()}
    return [to_cpu(item) for item in value] if type(value) is list else copy.deepcopy(value)
