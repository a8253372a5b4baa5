"""Quicker float32 inference on a CPU. Results change only by the order in which sums are rounded."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from stoker.training import devices

# Multiplications, below which the call costs more than it saves.
_WORTH_ONEDNN = 2**20


def quick_kernels(device: torch.device) -> AbstractContextManager[Any]:
    """Within it, a CPU's linear layers go through oneDNN, as its convolutions always do, unless they need gradients.

    PyTorch gives them to MKL, which leaves an AMD processor's AVX-512 unused and so takes over twice as long.
    """
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()
    return _OneDnn() if has_avx512 and not devices.is_accelerator(device) else nullcontext()


def expect_many_shapes() -> None:
    """For texts, before the first kernel. oneDNN would keep those of 1,024 shapes, at nearly a megabyte each."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")


class _OneDnn(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (_linear if func is functional.linear else func)(*args, **(kwargs or {}))


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_plain = (
        weight.dim() == 2 <= input.dim() and weight.is_contiguous() and input.dtype is weight.dtype is torch.float32
    )
    is_usual = is_plain and input.shape[-1] == weight.shape[1] and (bias is None or bias.shape == weight.shape[:1])
    is_training = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    if not is_usual or is_training or input.numel() * len(weight) < _WORTH_ONEDNN:
        return functional.linear(input, weight, bias)
    bias = bias if bias is None else bias.contiguous()
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    return outputs
