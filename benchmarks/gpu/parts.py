"""The parts, most important first. `python -m benchmarks.gpu.parts NAME DEVICE FOLDER` is the process of one."""

import faulthandler
import pkgutil
import signal
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.gpu.bench import Bench


class Part(NamedTuple):
    title: str
    # By name, since some take seconds to import.
    function: str
    most_gpus: int = 1


PARTS = {
    "queue": Part("A folder of images, through the server and its queue", "serving:queue"),
    "precision": Part("float16 and bfloat16", "training:precision"),
    "resume": Part("Exact resume", "training:resume"),
    "memory": Part("Lack of GPU memory", "training:memory"),
    "compile": Part("torch.compile", "training:compilation"),
    "graphs": Part("Steps that are replayed as CUDA graphs", "training:graphs"),
    "speed": Part("The speed of a large network on photos", "speed:large"),
    "nccl": Part("A process group, on two GPUs where there are two", "ranks:nccl", most_gpus=2),
    "small": Part("The speed of small networks on small images", "speed:small"),
    "sharing": Part("Two runs on one GPU", "serving:sharing"),
    "sync": Part("Waits for the GPU in an ordinary step", "training:sync"),
    "readings": Part("NVML's readings", "serving:readings"),
    "encoders": Part("Classifying texts", "encoders:speed"),
    "generation": Part("Fine-tuning a language model", "generation:generation"),
    "masks": Part("Segmentation", "dense:segmentation"),
    "boxes": Part("Detection", "dense:detection"),
    "peers": Part("Speed against other training loops", "speed:peers"),
}


def show_stack_on_request() -> None:
    """On a crash, and on the signal that a part gets when its time is up."""
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, all_threads=False)


if __name__ == "__main__":
    name, device, folder = sys.argv[1:]
    show_stack_on_request()
    pkgutil.resolve_name(f"benchmarks.gpu.{PARTS[name].function}")(Bench(Path(folder), device))
