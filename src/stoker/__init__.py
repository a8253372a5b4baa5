"""Stoker: a training server for the GPUs a lab already has.

Names load on first use, so `stoker.init` works where none of Stoker's dependencies are installed.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stoker import hardware
    from stoker.client import Client
    from stoker.datasets.dense.exported import prepare_tiles
    from stoker.datasets.images.exported import prepare_image
    from stoker.runtime.errors import ConflictError, ForbiddenError, NotFoundError, StokerError
    from stoker.runtime.run import Run
    from stoker.runtime.start import init
    from stoker.training.trial import Callback, Trial
    from stoker.worker.fit import Fitted, fit

__all__ = [
    "Callback",
    "Client",
    "ConflictError",
    "Fitted",
    "ForbiddenError",
    "NotFoundError",
    "Run",
    "StokerError",
    "Trial",
    "fit",
    "hardware",
    "init",
    "prepare_image",
    "prepare_tiles",
]
__version__ = "0.1.0.dev0"

_MODULES = {
    "Callback": "stoker.training.trial",
    "Client": "stoker.client",
    "ConflictError": "stoker.runtime.errors",
    "Fitted": "stoker.worker.fit",
    "ForbiddenError": "stoker.runtime.errors",
    "NotFoundError": "stoker.runtime.errors",
    "Run": "stoker.runtime.run",
    "StokerError": "stoker.runtime.errors",
    "Trial": "stoker.training.trial",
    "fit": "stoker.worker.fit",
    "init": "stoker.runtime.start",
    "prepare_tiles": "stoker.datasets.dense.exported",
    "prepare_image": "stoker.datasets.images.exported",
}


def __getattr__(name: str) -> Any:
    if name == "hardware":
        return import_module("stoker.hardware")
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'stoker' has no attribute {name!r}")
