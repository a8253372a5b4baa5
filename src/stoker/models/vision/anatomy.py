"""What one small batch tells about a network: that it works, which layer gives the answer, and what it costs."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from stoker.datasets.labels import Target
from stoker.models.vision.inputs import laid_out
from stoker.models.vision.metadata import Network
from stoker.runtime.errors import StokerError, did_you_mean
from stoker.training.user_code import mistakes_located, place_of


@dataclass(frozen=True)
class Anatomy:
    # The layers with one row of weights for each output. Distilled networks have two.
    heads: list[str]
    # Whether the scores are exactly what one linear head returns, so that its inputs can stand for an image.
    ends_in_head: bool
    # Multiplications for one image, in convolutions and linear layers.
    cost: int
    # How many of those layers an image goes through.
    depth: int
    has_batch_norm: bool


def layout_for(network: Network) -> torch.memory_format:
    # Users' code commonly flattens with `view`, which fails on channels-last tensors.
    return torch.contiguous_format if network.is_code else torch.channels_last


def examine(model: nn.Module, network: Network, target: Target) -> Anatomy:
    """The model's weights and statistics stay as they were."""
    batch_norms = [module for module in model.modules() if isinstance(module, _BatchNorm)]
    if network.is_code:
        # Some networks return more while training, such as the scores of side heads.
        model.train()
        for module in batch_norms:
            module.eval()
        _try_batch(model, network, target)
    calls: list[tuple[Any, Tensor]] = []
    names = {module: name for name, module in model.named_modules() if isinstance(module, nn.Linear | nn.Conv2d)}
    with ExitStack() as hooks:
        for layer in names:
            hooks.enter_context(layer.register_forward_hook(lambda layer, _, out: calls.append((layer, out.clone()))))
        scores = _try_batch(model.eval(), network, target)
    declared = getattr(model, "pretrained_cfg", {}).get("classifier") or ()
    heads = [name for name in names.values() if name in ([declared] if isinstance(declared, str) else declared)]
    heads = heads or [names[layer] for layer, _ in calls if len(layer.weight) == len(target.names)][-1:]
    last, output = calls[-1] if calls else (model, scores)
    return Anatomy(
        heads,
        ends_in_head=isinstance(last, nn.Linear) and heads == [names[last]] and torch.equal(output, scores),
        cost=sum(output.numel() * layer.weight[0].numel() for layer, output in calls) // len(scores),
        depth=len(calls),
        has_batch_norm=bool(batch_norms),
    )


@mistakes_located()
def _try_batch(model: nn.Module, network: Network, target: Target) -> Tensor:
    outputs, shape = len(target.names), (2, network.channels, network.size, network.size)
    try:
        with torch.no_grad():
            scores = model(laid_out(torch.linspace(-1, 1, network.size).expand(shape), layout_for(network)))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise StokerError(
            f"model: {network.name} fails on a batch of shape {shape}: "
            f"{place_of(error)}{str(error).strip().rstrip('.'):.300}. "
            "Fit the network to these images, or scale them for it with model.size."
        ) from error
    if not isinstance(scores, Tensor) or scores.shape != (2, outputs):
        found = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        raise StokerError(
            f"model: {network.name} should return one score for each of the {outputs} {target.noun}, of shape "
            f"{(2, outputs)} for 2 images, but returned {found}. Use its num_classes argument for the last layer."
        )
    return scores


def freeze(model: nn.Module, which: bool | list[str], heads: list[str]) -> list[nn.Module]:
    """Stop the gradients of `which` layers, and return the modules that must also stay in evaluation mode."""
    modules = dict(model.named_modules())
    if which is True:
        model.requires_grad_(False)
        for name in heads:
            modules[name].requires_grad_(True)
        frozen = list(modules.values())
    else:
        frozen = []
        for name in which or ():
            if name not in modules:
                top = ", ".join(dict(model.named_children()))
                raise StokerError(
                    f"model.freeze: there is no layer {name!r}.{did_you_mean(name, modules)} "
                    f"The outermost are {top:.300}."
                )
            frozen += modules[name].requires_grad_(False).modules()
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise StokerError("model.freeze: no weights are left to train. Name fewer layers to freeze.")
    return frozen
