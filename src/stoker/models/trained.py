"""How a trained model of any family is opened: from a run's checkpoint, or from an exported bundle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from stoker.models.families import read_chosen
from stoker.runtime.errors import StokerError
from stoker.training.devices import CPU


class TrainedModel(ABC):
    """A family's model, ready to answer.

    Args:
        saved: What `read` gave.
        source: A run's folder of checkpoints, or an exported bundle.
        step: The checkpoint's. A bundle has none.
        device: Where it computes.
    """

    def __init__(self, saved: Any, source: Path, step: int | None, device: torch.device) -> None:
        self.source, self.step, self.device = source, step, device

    @staticmethod
    @abstractmethod
    def read(path: Path, name: str, *, is_bundle: bool) -> Any:
        """The contents of a checkpoint's folder or of a bundle, which messages call `name`."""

    @classmethod
    def open(cls, source: Path, which: str = "best", device: torch.device = CPU) -> Self:
        """Load the checkpoint `which` (best, last or a step) of `source`, having verified it, or the bundle."""
        if source.is_file():
            return cls(cls.read(source, source.name, is_bundle=True), source, None, device)

        name = f"Run {source.parent.name}"
        return read_chosen(
            source, which, lambda at, step: cls(cls.read(at, name, is_bundle=False), source, step, device), verify=True
        )


class Uninitialized(TorchFunctionMode):
    """Networks that are built within it get no first values for their parameters, so all must then be loaded.

    Unlike the meta device, it leaves right the buffers that are computed and never saved.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        target, name = args[0] if args else kwargs.get("tensor"), getattr(func, "__name__", "")
        is_in_place = name.endswith("_") and not name.endswith("__") and name not in ("requires_grad_", "copy_")
        return target if is_in_place and isinstance(target, nn.Parameter) else func(*args, **kwargs)


def finite(outputs: Tensor) -> Tensor:
    """The outputs, unless any is NaN or infinite."""
    if not outputs.isfinite().all():
        raise StokerError(
            "The model's scores are NaN or infinite. Use an earlier checkpoint, or train with a lower rate."
        )
    return outputs
