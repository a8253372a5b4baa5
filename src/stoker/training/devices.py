"""The device that a run computes on. Nothing else in training asks PyTorch what kind of device it has.

What `torch.accelerator` does not offer is asked of the device's own module, such as `torch.cuda`. So any accelerator
that PyTorch can drive takes the same branches as a GPU, the simulated one of the tests included.
"""

import os
import platform
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import torch

from stoker.hardware.gpus import GpuReader
from stoker.hardware.torch_build import why_unusable
from stoker.runtime.errors import StokerError
from stoker.runtime.run import Run
from stoker.spec.defaults import GRAPHS_VARIABLE
from stoker.spec.resources import ResourcesSpec
from stoker.spec.units import parse_bytes

T = TypeVar("T")
CPU = torch.device("cpu")
# The queue does not hand these out, and Apple's has no float64 to keep means in.
_UNSUPPORTED = ("mps", "xpu")
_DRIVER_SECONDS = 15
_ASKING_FOR_THE_CPU = "To train on the CPU, give resources.gpus=0, or for stoker.fit set CUDA_VISIBLE_DEVICES to ''."


def choose_device(run: Run) -> torch.device:
    """This rank's accelerator, or the CPU if the run has no GPU. A GPU that PyTorch cannot use is an error."""
    kind = torch.accelerator.current_accelerator(check_available=True)
    if kind is None or kind.type in _UNSUPPORTED:
        if _has_gpu():
            raise StokerError(f"{why_unusable()}\n{_ASKING_FOR_THE_CPU}")
        return CPU
    if run.ranks > 1:
        # Where one more rank keeps a centre, it shares a GPU with the last worker.
        torch.accelerator.set_device_index(int(os.environ.get("LOCAL_RANK", 0)) % torch.accelerator.device_count())
    device = torch.device(kind.type, torch.accelerator.current_device_index())
    # A GPU that the build has no kernels for counts as available. This shows it before any download.
    torch.ones(1, device=device).add_(1)
    return device


def _has_gpu() -> bool:
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    if named is None:
        sample = GpuReader().read(timeout=_DRIVER_SECONDS)
        return bool(sample.devices or sample.fault)
    return named.strip().startswith((*"0123456789", "GPU-", "MIG-"))


def is_accelerator(device: torch.device) -> bool:
    return device.type != "cpu"


@cache
def _offered(device: torch.device, name: str) -> Any:
    """None on the CPU, and where the accelerator's module lacks it."""
    return getattr(getattr(torch, device.type, None), name, None) if is_accelerator(device) else None


def name(device: torch.device) -> str:
    if not is_accelerator(device):
        return f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"
    return str(ask(device)) if (ask := _offered(device, "get_device_name")) else device.type


def capability(device: torch.device) -> tuple[int, int] | None:
    """A GPU's compute capability."""
    return ask(device) if (ask := _offered(device, "get_device_capability")) else None


def total_memory(device: torch.device) -> int:
    """In bytes. 0 for the CPU, which has none of its own."""
    return int(ask(device).total_memory) if (ask := _offered(device, "get_device_properties")) else 0


def seed(device: torch.device, value: int) -> None:
    if set_seed := _offered(device, "manual_seed"):
        set_seed(value)


def record_event(device: torch.device) -> Any:
    """Marks the work that is queued so far. None where each operation is done by the time it returns."""
    if not (new_event := _offered(device, "Event")):
        return None
    event = new_event(enable_timing=True)
    event.record()
    return event


def release_cache(device: torch.device) -> None:
    """Gives back the memory that PyTorch keeps, which cuBLAS and the driver cannot otherwise have."""
    if release := _offered(device, "empty_cache"):
        release()


def can_capture(device: torch.device) -> bool:
    return os.environ.get(GRAPHS_VARIABLE) != "0" and bool(_offered(device, "CUDAGraph"))


def capture(device: torch.device, work: Callable[[], T], earlier: Any) -> tuple[Any, T]:
    """A graph of what `work` launches, and what it returned. The graph shares its memory with an `earlier` one."""
    graph, watching = torch.cuda.CUDAGraph(), torch.cuda.get_sync_debug_mode()
    # Other threads go on saving checkpoints and pinning batches.
    with torch.cuda.graph(graph, earlier and earlier.pool(), capture_error_mode="thread_local"):
        # A wait that reached CUDA would spoil the capture, and leave the random generator unusable.
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_sync_debug_mode("error")
        try:
            return graph, work()
        finally:
            torch.cuda.set_sync_debug_mode(watching)


def reserved_memory(device: torch.device) -> int:
    """The bytes that PyTorch holds on the device."""
    return int(ask(device)) if (ask := _offered(device, "memory_reserved")) else 0


def allowed_memory(device: torch.device, resources: ResourcesSpec | None) -> int:
    """The bytes of the device that a run may count on."""
    share, memory = parse_bytes(resources.gpu_memory) if resources else None, total_memory(device)
    return min(share or memory, memory)


def pins_memory(device: torch.device) -> bool:
    """Whether a copy to it only overlaps its work if it comes from page-locked memory."""
    return device.type == "cuda"


def fused_optimizers(device: torch.device) -> set[str]:
    if not is_accelerator(device):
        return {"sgd", "nesterov", "adam", "adamw", "adagrad"}
    return {"sgd", "nesterov", "adam", "adamw"} if capability(device) else set()


def collective_backend(device: torch.device) -> str:
    return torch.distributed.get_default_backend_for_device(device)
