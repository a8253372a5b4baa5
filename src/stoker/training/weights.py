"""A model's weights as safetensors files that plain PyTorch loads."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from stoker.runtime.checkpoints import FROZEN_WEIGHTS, WEIGHTS
from stoker.runtime.errors import StokerError


def whole_model(model: Any) -> nn.Module:
    """One module that holds all of a trial's models. Those of a dict are saved under `name.`."""
    if isinstance(model, nn.Module):
        return model
    if isinstance(model, Mapping) and model and all(isinstance(each, nn.Module) for each in model.values()):
        return nn.ModuleDict(model)
    raise StokerError(f"build_model should return a torch module or a dict of them, but returned {model!r:.60}.")


def compile_in_place(model: nn.Module) -> None:
    """A module that only holds others is never called, so those are compiled instead."""
    if type(model).forward is nn.Module.forward:
        for part in model.children():
            compile_in_place(part)
    else:
        model.compile()


def plainly_named(state: Mapping[str, Any]) -> dict[str, Any]:
    """Without what `torch.compile` adds to the names, so that the weights load into the model as it was written."""
    return {_plain(name): value for name, value in state.items()}


def named_for(model: nn.Module, state: Mapping[str, Any]) -> dict[str, Any]:
    """Saved values under the names that `model` has for them, whichever parts of either were compiled."""
    names = {_plain(name): name for name in model.state_dict()}
    return {names.get(name, name): value for name, value in plainly_named(state).items()}


def _plain(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != "_orig_mod")


def copy_weights(model: nn.Module, *, non_blocking: bool = False) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The model's tensors, copied to the CPU, and what else its state holds. Tied weights go under every name."""
    state = plainly_named(model.state_dict())
    tensors = {
        name: state.pop(name).to("cpu", memory_format=torch.contiguous_format, copy=True, non_blocking=non_blocking)
        for name in list(state)
        if isinstance(state[name], Tensor)
    }
    return tensors, state


def frozen_names(model: nn.Module) -> list[str]:
    """Those of the parameters that get no gradient."""
    return [_plain(name) for name, each in model.named_parameters(remove_duplicate=False) if not each.requires_grad]


def read_weights(checkpoint: Path) -> dict[str, Tensor]:
    """All that a checkpoint's folder holds, the frozen ones too."""
    files = (*checkpoint.glob(FROZEN_WEIGHTS), checkpoint / WEIGHTS)
    return {name: value for file in files for name, value in load_file(file).items()}


def bytes_of(tensor: Tensor) -> NDArray[np.uint8]:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()


def digest_of(tensors: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(bytes_of(tensor).data)
    return digest.hexdigest()


def non_finite(weights: Mapping[str, Any]) -> set[str]:
    return {
        name
        for name, value in weights.items()
        if isinstance(value, Tensor)
        and not nn.parameter.is_lazy(value)
        and value.is_floating_point()
        and not value.isfinite().all()
    }


def load_matching(model: nn.Module, checkpoint: Path) -> str:
    """Load each tensor whose name and shape fit, and say what did not load."""
    saved, wanted = named_for(model, read_weights(checkpoint)), model.state_dict()
    fitting = {name: value for name, value in saved.items() if name in wanted and wanted[name].shape == value.shape}
    if not fitting:
        raise StokerError(
            f"No saved tensor fits this model: they are named like {next(iter(saved), '')!r}, "
            f"and the model's like {next(iter(wanted), '')!r}. Start from a run of the same network."
        )
    model.load_state_dict(fitting, strict=False)
    report = f"Started from {len(fitting)} of the model's {len(wanted)} tensors."
    if fresh := [name for name in wanted if name not in fitting]:
        report += f" Not loaded, for want of a saved one of that name and shape: {some(fresh)}."
    if unused := [name for name in saved if name not in wanted]:
        report += f" Saved but not used: {some(unused)}."
    return report


def some(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
