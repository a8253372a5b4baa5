"""Readings from NVML and psutil, and `Monitor`. Runs in users' own environments: Python 3.9 up, and no pydantic."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stoker.hardware.monitor import Monitor
    from stoker.hardware.window import Window

__all__ = ["Monitor", "Window"]


def __getattr__(name: str) -> Any:
    # On first use, since a supervisor needs only the readers.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
