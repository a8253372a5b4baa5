"""Quicker float32 inference on AMD processors. Results change only by the order in which sums are rounded.

PyTorch gives products of matrices to Intel's MKL, which leaves their AVX-512 unused and so takes over twice as long.
Here they go through oneDNN, as convolutions always do.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from stoker.training import devices

# Multiplications, below which the call costs more than it saves.
_WORTH_ONEDNN = 2**20
# Of attention that is worth it, and whose scores fit in the cache a few inputs at a time.
_TOKENS, _INPUTS_AT_ONCE = range(128, 321), 4


def quick_kernels(device: torch.device) -> AbstractContextManager[Any]:
    """Within it, linear layers and attention on such a CPU go through oneDNN, unless they need gradients."""
    return OneDnn() if suits_onednn(device) else nullcontext()


def suits_onednn(device: torch.device) -> bool:
    return not devices.is_accelerator(device) and _is_slighted_by_mkl()


def expect_many_shapes() -> None:
    """For texts, before the first kernel. oneDNN would keep those of 1,024 shapes, at nearly a megabyte each."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")


@cache
def _is_slighted_by_mkl() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and "AuthenticAMD" in Path("/proc/cpuinfo").read_text()


class OneDnn(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, quick = kwargs or {}, _QUICK.get(func)
        if quick and not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu"):
            outputs = quick(*args, **kwargs)
            if outputs is not None:
                return outputs
        return func(*args, **kwargs)


class PackedLinear:
    """A linear layer's forward pass, with or without a GELU after it. Its weights are laid out for oneDNN only once."""

    def __init__(self, layer: nn.Linear, *, gelu: bool = False) -> None:
        self._weight, self._bias = layer.weight.detach(), layer.bias
        self._then: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")

    def __call__(self, input: Tensor) -> Tensor:
        if not self._weight.is_mkldnn:
            # The best layout depends on the number of rows. Any other number still works.
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, input.shape[:-1].numel())
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(input, self._weight, self._bias, *self._then)
        return outputs


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    is_plain = weight.dim() == 2 <= input.dim() and weight.is_contiguous() and _are_float32(input, weight)
    is_usual = is_plain and input.shape[-1] == weight.shape[1] and (bias is None or bias.shape == weight.shape[:1])
    if not is_usual or input.numel() * len(weight) < _WORTH_ONEDNN:
        return None
    bias = bias if bias is None else bias.contiguous()
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    return outputs


def _attention(query: Tensor, key: Tensor, value: Tensor, *more: Any, **options: Any) -> Tensor | None:
    """That of a vision transformer: with no mask, dropout or scale of its own."""
    is_plain = not any(isinstance(each, Tensor) or each for each in (*more, *options.values()))
    is_usual = query.dim() == 4 and query.shape == key.shape == value.shape and _are_float32(query, key, value)
    if not (is_plain and is_usual and query.numel() and query.shape[2] in _TOKENS):
        return None
    _, heads, tokens, width = query.shape
    parts = []
    for queries, keys, values in zip(*(each.split(_INPUTS_AT_ONCE) for each in (query, key, value)), strict=True):
        scores = _products(queries.permute(2, 0, 1, 3).mul(width**-0.5).flatten(1, 2), keys)
        parts.append(_products(scores.softmax(-1), values.mT).view(tokens, -1, heads, width).transpose(0, 1))
    return torch.cat(parts).transpose(1, 2)


def _products(rows: Tensor, matrices: Tensor) -> Tensor:
    """Each `rows[:, group] @ matrices[group].T`. PyTorch offers oneDNN's batched product only as a convolution."""
    count, groups, width = rows.shape
    pixels, filters = rows.reshape(1, 1, count, -1).permute(0, 3, 1, 2), matrices.reshape(-1, width, 1, 1)
    maps = torch.mkldnn_convolution(pixels, filters, None, (0, 0), (1, 1), (1, 1), groups)
    return maps.permute(0, 2, 3, 1).reshape(count, groups, -1)


def _are_float32(*tensors: Tensor) -> bool:
    return all(each.dtype is torch.float32 and each.layout is torch.strided and not each.is_nested for each in tensors)


_QUICK: dict[Callable[..., Any], Callable[..., Tensor | None]] = {
    functional.linear: _linear,
    functional.scaled_dot_product_attention: _attention,
}
