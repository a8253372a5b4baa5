"""A trained network with less to do for the same answers."""

import copy
from typing import Any

import torch
from torch import nn

from stoker.models.kernels import PackedLinear, suits_onednn


def quick_network(network: nn.Module, device: torch.device) -> nn.Module:
    """A copy that shares the weights, which must not change afterwards. It is for float32 without gradients."""
    quick: Any = copy.deepcopy(network, {id(each): each for each in (*network.parameters(), *network.buffers())})
    if suits_onednn(device):
        _pack_linear_layers(quick)
    is_plain_vit = _is_timms(quick, "models.vision_transformer.VisionTransformer") and quick.global_pool == "token"
    if is_plain_vit and _is_timms(last := quick.blocks[-1], "models.vision_transformer.Block"):
        # After the last attention, only the class token is read. The residual sum spreads it over the others.
        for layer in (last.attn.proj, last.mlp):
            layer.register_forward_pre_hook(lambda _, given: given[0][:, :1])
    return quick  # type: ignore[no-any-return]


def _pack_linear_layers(network: nn.Module) -> None:
    modules: list[Any] = list(network.modules())
    for module in modules:
        if type(module) is nn.Linear:
            module.forward = PackedLinear(module)  # type: ignore[method-assign]
    for module in modules:
        if _is_timms(module, "layers.mlp.Mlp") and type(module.fc1) is nn.Linear and _is_exact_gelu(module.act):
            module.fc1.forward, module.act = PackedLinear(module.fc1, gelu=True), nn.Identity()  # type: ignore[method-assign]


def _is_exact_gelu(module: nn.Module) -> bool:
    return (type(module) is nn.GELU and module.approximate == "none") or _is_timms(module, "layers.activations.GELU")


def _is_timms(module: nn.Module, name: str) -> bool:
    return f"{type(module).__module__}.{type(module).__name__}" == f"timm.{name}"
