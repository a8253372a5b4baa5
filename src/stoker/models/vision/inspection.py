"""What a network does with one image: each layer's activations and weights, and Grad-CAM."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stoker.models.vision import pictures
from stoker.models.vision.trained import Trained
from stoker.runtime.errors import StokerError, did_you_mean

_BINS = 32
# A transformer's class and register tokens, which come before its patches.
_MOST_EXTRA_TOKENS = 8


class Output(NamedTuple):
    name: str
    layer: nn.Module
    value: Tensor


def inspect_image(trained: Trained, pixels: NDArray[np.uint8], label: str | None = None) -> dict[str, Any]:
    """Grad-CAM shows what raises the output named `label`, or else the one that the answer begins with."""
    target = trained.metadata.target
    if label is not None and label not in target.names:
        raise StokerError(
            f"The model has no class or column {label!r}.{did_you_mean(label, target.names)} "
            f"Name one of its {target.noun}, or none for its own answer."
        )
    answer = trained.answers(pixels[None])[0]
    pixels = trained.metadata.preparation.finish(pixels)
    ranking = trained.head.ranking(answer)
    label = ranking[0]["name"] if label is None else label
    scores, outputs = _trace(trained, pixels)
    found = _grad_cam(scores[0, target.names.index(label)], outputs)
    grad_cam = found and {
        "layer": found[0],
        "label": label,
        "heat": found[1].tolist(),
        "picture": pictures.overlay(pixels, found[1]),
    }
    layers = [_describe(output) for output in outputs if not any(output.layer.children())]
    seen = {"picture": pictures.picture(pixels), "grad_cam": grad_cam, "layers": layers}
    return {"task": target.task, **answer, "outputs": ranking, **seen}


def _trace(trained: Trained, pixels: NDArray[np.uint8]) -> tuple[Tensor, list[Output]]:
    outputs = []

    def record(name: str, layer: nn.Module, _: Any, value: Any) -> Tensor | None:
        if not (isinstance(value, Tensor) and value.is_floating_point() and value.dim() and value.numel()):
            return None
        outputs.append(Output(name, layer, value))
        # The next layer may work in place.
        return value.clone()

    hooks = [
        layer.register_forward_hook(partial(record, name))
        for name, layer in trained.model.named_modules()
        if not isinstance(layer, nn.Identity | nn.Dropout)
    ]
    try:
        return trained.model(trained.inputs(pixels[None]).requires_grad_()), outputs
    finally:
        for hook in hooks:
            hook.remove()


def _as_maps(value: Tensor) -> Tensor | None:
    """A layer's output for one image as (channel, row, column), if it has places in the image."""
    if value.dim() == 3 and 0 <= value.shape[1] - (side := math.isqrt(value.shape[1])) ** 2 <= _MOST_EXTRA_TOKENS:
        value = value[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    elif value.dim() == 4 and value.shape[1] == value.shape[2] != value.shape[3]:
        value = value.permute(0, 3, 1, 2)
    return value[0] if value.dim() == 4 and len(value) == 1 and value.shape[2] == value.shape[3] > 1 else None


def _grad_cam(score: Tensor, outputs: list[Output]) -> tuple[str, Tensor] | None:
    """At the last layer whose places still bear on the score. In a transformer, that is before the last attention."""
    spatial = [
        output
        for output in outputs
        if output.value.requires_grad and not isinstance(output.layer, nn.Linear) and _as_maps(output.value) is not None
    ]
    if not spatial:
        return None
    gradients = torch.autograd.grad(score, [output.value for output in spatial], materialize_grads=True)
    for output, gradient in zip(reversed(spatial), reversed(gradients), strict=True):
        maps, slopes = _as_maps(output.value.detach()), _as_maps(gradient)
        assert maps is not None and slopes is not None
        if slopes.any():
            heat = (slopes.mean((1, 2), keepdim=True) * maps).sum(0).relu()
            return output.name, heat / heat.max().clamp(min=1e-30)
    return None


def _describe(output: Output) -> dict[str, Any]:
    value = output.value.detach()
    maps = _as_maps(value)
    shown = pictures.values(value.squeeze(0)) if maps is None else pictures.tiles(maps[:, None])
    weight = getattr(output.layer, "weight", None)
    return {
        "name": output.name,
        "kind": type(output.layer).__name__,
        "parameters": sum(parameter.numel() for parameter in output.layer.parameters()),
        "activations": {**_statistics(value.squeeze(0)), "picture": shown},
        "weights": {**_statistics(weight), "picture": _draw_weight(weight)} if isinstance(weight, Tensor) else None,
    }


def _draw_weight(weight: Tensor) -> str:
    if weight.dim() != 4 or weight.shape[-1] == 1:
        return pictures.values(weight)
    # Filters over a colour image are shown in colour; others by their first input channel.
    return pictures.tiles(weight if weight.shape[1] == 3 else weight[:, :1])


def _statistics(tensor: Tensor) -> dict[str, Any]:
    numbers = tensor.detach().flatten().float().nan_to_num(0, 0, 0)
    return {
        "shape": list(tensor.shape),
        "mean": float(numbers.mean()),
        "std": float(numbers.std(correction=0)),
        "min": float(numbers.min()),
        "max": float(numbers.max()),
        "zeros": float((numbers == 0).float().mean()),
        "histogram": numbers.histc(_BINS).long().tolist(),
    }
