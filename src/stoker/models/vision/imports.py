"""Imports timm and torchvision in a quarter of their usual time.

Both load PyTorch's whole compiler, and timm the hub's client, for functions that few networks call. Here those are
loaded by the first call. Names that are not listed, as a later version may have, are imported as usual.
"""

import builtins
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch
from torch._compile import _disable_dynamo

_DEFERRED = {
    ("torch._dynamo.utils", ("is_compile_supported",)),
    ("huggingface_hub", ("HfApi", "hf_hub_download", "model_info")),
}
# timm does without these, unless code gives a network `attn_backend`. A network that is chosen by name has none.
_LEFT_OUT = ("torch.nn.attention.varlen", "torch.nn.attention.flex_attention")


@cache
def import_quickly(library: str) -> Any:
    usual_import, usual_disable = builtins.__import__, torch.compiler.disable

    def deferring(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if name in _LEFT_OUT and globals and globals["__name__"].startswith("timm."):
            raise ImportError(name)
        if isinstance(fromlist, tuple) and (name, fromlist) in _DEFERRED:
            return SimpleNamespace(**{each: _on_first_call(name, each) for each in fromlist})
        return usual_import(name, globals, locals, fromlist, level)

    def disable(function: Any = None, recursive: bool = True, **_: Any) -> Any:
        return _disable_dynamo(function, recursive)

    builtins.__import__, torch.compiler.disable = deferring, disable  # type: ignore[assignment]
    try:
        return import_module(library)
    finally:
        builtins.__import__, torch.compiler.disable = usual_import, usual_disable


def _on_first_call(module: str, name: str) -> Callable[..., Any]:
    return lambda *arguments, **options: getattr(import_module(module), name)(*arguments, **options)
