"""From a name to a network that gives a map of outputs: a U-Net on a timm backbone, or the user's own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from stoker.models.dense.head import DenseHead
from stoker.models.dense.unet import UNet
from stoker.models.vision.anatomy import layout_for
from stoker.models.vision.imports import import_quickly
from stoker.models.vision.inputs import laid_out
from stoker.models.vision.metadata import Network
from stoker.models.vision.networks import pretrained_options, timm_config
from stoker.models.vision.own_network import build_from_code
from stoker.runtime.errors import StokerError
from stoker.training.user_code import mistakes_located, place_of

# The stride of a transformer, whatever it was trained with, so that the decoder can double its way up.
_PATCH = 16


def build(
    network: Network, maps: list[int] | None, head: DenseHead, code: Path | None, first: bool | Mapping[str, Tensor]
) -> nn.Module:
    """`first` is whether a timm backbone starts from its pretrained weights, or else those that it starts from."""
    if network.is_code:
        assert code
        model = build_from_code(network, head.outputs, code)
    else:
        model = _from_timm(network, maps, first)
    given = try_batch(model, network, lambda inputs: model(inputs))
    if isinstance(given, list | tuple) and given and all(_is_map(each, network.size) for each in given):
        shapes = [(network.size // each.shape[2], each.shape[1]) for each in given]
        if shapes == sorted(shapes, key=lambda each: each[0]) and shapes[-1][0] >= head.stride:
            model = UNet(model, shapes, head.outputs, head.stride, head.depth, network.channels)
            head.initialize(model.head)
            return model.to(memory_format=layout_for(network))
    outputs: Any = given.get("out") if isinstance(given, Mapping) else given
    if not (_is_map(outputs, network.size) and outputs.shape[1] == head.outputs):
        parts = given if isinstance(given, list | tuple) else [outputs]
        found = ", ".join(str(tuple(each.shape) if isinstance(each, Tensor) else type(each).__name__) for each in parts)
        raise StokerError(
            f"model: for 2 images of {network.size} pixels, {network.name} returned {found:.200}. Expected the shape "
            f"{(2, head.outputs, network.size, network.size)}, with sides that may be halved, or a list of ever "
            "smaller feature maps."
        )
    if layer := last_layer(model, head):
        head.initialize(model.get_submodule(layer))  # type: ignore[arg-type]
    return model


def last_layer(model: nn.Module, head: DenseHead) -> str | None:
    layers = [(name, each) for name, each in model.named_modules() if isinstance(each, nn.Conv2d)]
    return next((name for name, each in reversed(layers) if each.out_channels == head.outputs), None)


@mistakes_located()
def try_batch(model: nn.Module, network: Network, forward: Any) -> Any:
    """What `forward` makes of two images. The model's weights and statistics stay as they were."""
    shape = 2, network.channels, network.size, network.size
    model.eval()
    try:
        with torch.no_grad():
            return forward(laid_out(torch.linspace(-1, 1, network.size).expand(shape), layout_for(network)))
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        raise StokerError(
            f"model: {network.name} fails on a batch of shape {shape}: "
            f"{place_of(error)}{str(error).strip().rstrip('.'):.300}. "
            "Fit the network to these crops, or give them another side with model.size."
        ) from error


class Inputs(nn.Module):
    """Gives images from 0 to 1 the network's channels and scale."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(network.mean).view(1, -1, 1, 1))
        self.std = nn.Buffer(torch.tensor(network.std).view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        # Broadcasting spreads grey over three channels.
        return (images - self.mean) / self.std


def outputs_of(given: Any) -> Tensor:
    """torchvision's networks return theirs in a mapping."""
    outputs: Tensor = given["out"] if isinstance(given, Mapping) else given
    return outputs.float()


def takes_one_size(name: str) -> bool:
    return ":" in name or bool(timm_config(name).fixed_input_size)


def _is_map(value: Any, size: int) -> bool:
    if not isinstance(value, Tensor) or value.dim() != 4 or value.shape[2] != value.shape[3]:
        return False
    stride, rest = divmod(size, value.shape[2])
    return not rest and stride.bit_count() == 1


def _from_timm(network: Network, maps: list[int] | None, first: bool | Mapping[str, Tensor]) -> nn.Module:
    timm = import_quickly("timm")
    options: dict[str, Any] = {"out_indices": tuple(maps)} if maps else {}
    if timm_config(network.name).fixed_input_size:
        options["img_size"] = network.size
    if "patch14" in network.name:
        options["patch_size"] = _PATCH
    if first is True:
        options |= pretrained_options(network.name)
    elif first:
        options["pretrained_cfg_overlay"] = {"state_dict": dict(first), "custom_load": False}
    try:
        backbone: nn.Module = timm.create_model(network.name, pretrained=bool(first), features_only=True, **options)
    except (RuntimeError, AssertionError, KeyError) as error:
        given = " with these weights" if isinstance(first, Mapping) else ""
        raise StokerError(f"model: {network.name} cannot serve as a backbone{given}: {error!s:.300}") from error
    if getattr(backbone, "output_fmt", None) == "NHWC":
        backbone.register_forward_hook(lambda _, __, found: [each.permute(0, 3, 1, 2) for each in found])
    return backbone
