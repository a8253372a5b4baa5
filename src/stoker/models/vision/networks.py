"""From a network's name to a module. timm and torchvision take seconds to import, so only their users wait."""

from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from stoker.datasets.packed import PackedDataset
from stoker.models.vision.hub import fetch_weights
from stoker.models.vision.imports import import_quickly
from stoker.models.vision.metadata import Network
from stoker.models.vision.own_network import build_from_code
from stoker.runtime.errors import StokerError, did_you_mean

# Networks that halve an image five times need this much to have anything left.
_LEAST_SIZE = 64
_IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def _lenet(network: Network, classes: int) -> nn.Module:
    side = ((network.size - 4) // 2 - 4) // 2
    if side < 1:
        raise StokerError(f"model.size: lenet needs at least 16 pixels, but found {network.size}.")
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(network.channels, 20, 5),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(20, 50, 5),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        hidden=nn.Linear(50 * side * side, 500),
        relu=nn.ReLU(inplace=True),
        head=nn.Linear(500, classes),
    )
    for layer in layers.values():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            # LeCun's scale, which the original used. PyTorch's default is smaller and learns more slowly under SGD.
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
    return nn.Sequential(layers)


class _MeanOverImage(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean((2, 3))


def _convnet(network: Network, classes: int) -> nn.Module:
    """Pairs of 3x3 convolutions, each at half the side and twice the width, until the side is 8 or less."""
    widths, side = [32, 64], network.size // 2
    while side > 8:
        widths, side = [*widths, min(2 * widths[-1], 256)], side // 2
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    before = network.channels
    for stage, width in enumerate(widths, 1):
        if stage > 1:
            layers[f"pool{stage - 1}"] = nn.MaxPool2d(2)
        for part in ("a", "b") if stage > 1 else ("",):
            layers[f"conv{stage}{part}"] = nn.Conv2d(before, width, 3, padding=1, bias=False)
            layers[f"norm{stage}{part}"] = nn.BatchNorm2d(width)
            layers[f"relu{stage}{part}"] = nn.ReLU(inplace=True)
            before = width
    layers.update(mean=_MeanOverImage(), head=nn.Linear(before, classes))
    return nn.Sequential(layers)


class _PoolUnlessFitting(nn.AdaptiveAvgPool2d):
    """At 224 pixels it would change nothing, and on a GPU its backward pass has no deterministic form."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps if maps.shape[-2:] == self.output_size else super().forward(maps)


def _alexnet(network: Network, classes: int) -> nn.Module:
    model: nn.Module = import_quickly("torchvision.models").AlexNet(classes)
    model.avgpool = _PoolUnlessFitting((6, 6))
    return model


def _googlenet(network: Network, classes: int) -> nn.Module:
    model: nn.Module = import_quickly("torchvision.models").GoogLeNet(classes, aux_logits=False, init_weights=False)
    return model


BUILT_IN: dict[str, Callable[[Network, int], nn.Module]] = {
    "lenet": _lenet,
    "convnet": _convnet,
    "alexnet": _alexnet,
    "googlenet": _googlenet,
}


def is_from_timm(name: str) -> bool:
    return name not in BUILT_IN and ":" not in name


def describe(name: str, dataset: PackedDataset, *, native_size: bool) -> Network:
    """What suits this network and this dataset. `native_size` asks for the size that it was pretrained at."""
    stored = dataset.preparation.size
    if is_from_timm(name):
        config = timm_config(name)
        size = config.input_size[-1] if native_size or config.fixed_input_size else max(stored, _LEAST_SIZE)
        return Network(f"{config.architecture}.{config.tag}".removesuffix(".None"), size, [*config.mean], [*config.std])
    if name in ("alexnet", "googlenet"):
        return Network(name, max(stored, _LEAST_SIZE), *_IMAGENET)
    if name == "lenet":
        # Its hidden layer grows with the image's area: 70 million weights at 224 pixels.
        stored = 28 if stored < 16 else min(stored, 64)
    return Network(name, stored, dataset.mean, dataset.std)


def build(network: Network, classes: int, code: Path | None, *, pretrained: bool = False) -> nn.Module:
    if is_from_timm(network.name):
        return _from_timm(network, classes, pretrained)
    if pretrained:
        raise StokerError(
            f"model.weights: there are no pretrained weights for {network.name}. Give a file of weights, or none."
        )
    if network.is_code:
        assert code
        return build_from_code(network, classes, code)
    return BUILT_IN[network.name](network, classes)


def timm_config(name: str) -> Any:
    timm = import_quickly("timm")
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        hint = did_you_mean(architecture.lower(), ["auto", *BUILT_IN, *timm.list_models()])
        raise StokerError(
            f"model: there is no network named {name!r}.{hint} "
            f"Use auto, {', '.join(BUILT_IN)}, a timm name, net.py:build or run:ID."
        )
    known = timm.list_pretrained(f"{architecture}.*")
    if tag and name not in known:
        raise StokerError(f"model: {architecture} has no weights {tag!r}. It has {', '.join(known) or 'none'}.")
    config = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    config.architecture, config.tag = architecture, config.tag or None
    return config


def pretrained_options(name: str) -> dict[str, Any]:
    """Those of `timm.create_model` that give a network its pretrained weights, which this fetches."""
    if not (config := timm_config(name)).hf_hub_id:
        raise StokerError(
            f"model: the hub has no pretrained weights for {name}. "
            "Give a file as model.weights, or model.weights=none to train from random weights."
        )
    return {"pretrained_cfg_overlay": {"file": str(fetch_weights(config.hf_hub_id)), "custom_load": False}}


def _from_timm(network: Network, classes: int, pretrained: bool) -> nn.Module:
    timm = import_quickly("timm")
    config = timm_config(network.name)
    options: dict[str, Any] = {}
    if config.fixed_input_size and network.size != config.input_size[-1]:
        options["img_size"] = network.size
    if pretrained:
        options |= pretrained_options(network.name)
    model: nn.Module = timm.create_model(network.name, pretrained=pretrained, num_classes=classes, **options)
    return model
