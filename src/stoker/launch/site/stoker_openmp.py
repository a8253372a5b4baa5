"""In a command that computes with PyTorch on several cores, OpenMP spins only while it has them to itself."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


def start() -> "dict[str, Any]":
    has_one_thread = os.environ["OMP_NUM_THREADS"] == "1" or "--multiprocessing-fork" in sys.argv
    # The GPU guard has `torch` itself, which loads this.
    return {} if has_one_thread or os.environ.get("CUDA_VISIBLE_DEVICES") else {"torch.nn": _load_and_watch}


def _load_and_watch(load: "Any", module: "ModuleType") -> None:
    import threading
    from contextlib import suppress
    from importlib import import_module

    load(module)
    # The program may have a Python that is too old for Stoker, or another package of that name.
    with suppress(Exception):
        import_module("stoker.runtime.openmp").spin_only_when_alone(threading.Event())
