"""The type that a data run computes in, unless its spec says."""

import torch

from stoker.spec.defaults import precision_for
from stoker.spec.run import Spec
from stoker.training import devices

# Multiplications for one input, below which a CPU gains little from bfloat16. See benchmarks/precision.py.
_WORTH_BFLOAT16 = 1_000_000


def default_precision(spec: Spec, device: torch.device, capability: tuple[int, int] | None, cost: float) -> str:
    """`capability` is that of the oldest GPU among the ranks, and `cost` the multiplications for one input."""
    if not devices.is_accelerator(device):
        return "bfloat16" if cost >= _WORTH_BFLOAT16 and torch.cpu._is_avx512_bf16_supported() else "float32"
    capability = capability or devices.capability(device)
    precision = precision_for(capability) if capability else "float32"
    is_deepspeed = spec.parallelism and spec.parallelism.strategy == "deepspeed"
    return "float32" if precision == "float16" and is_deepspeed else precision
