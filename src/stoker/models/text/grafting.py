"""A trained network as a model of Transformers' own classes, which needs no code of Stoker's.

Their classifiers for BERT and its kin read the first token, where Stoker takes the mean of all. So the encoder gets one
more layer, whose attention is even and which does nothing else, and the layer after it is made to pass that on.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from stoker.models.text.network import WEIGHT_OF_MEAN, Classifier
from stoker.runtime.errors import StokerError

# A factor and a shift that bring normalized features to where an activation is a straight line.
_FOR_TANH, _FOR_RECTIFIERS = (2**-11, 0), (1, 32)
_RECTIFYING = ("distilbert", "electra")


@torch.no_grad()
def as_transformer(network: Classifier, scale: Tensor, shift: Tensor) -> Any:
    """Its logits are the network's outputs times `scale`, plus `shift`."""
    network = copy.deepcopy(network)
    transformer, output = network.transformer, network.output
    if output.bias is None and shift.any():
        raise StokerError(
            f"Transformers' classifier for {transformer.config.model_type} has no bias, which these answers need. "
            "Export to a .onnx file."
        )
    factor, offset = _graft_mean(network) if network.packs else (1, 0)
    weight = output.weight.double() * scale[:, None] / output.spread
    last = nn.Linear(weight.shape[1], len(weight), bias=output.bias is not None)
    last.weight.copy_(weight / factor)
    if output.bias is not None:
        last.bias.copy_(output.bias * scale + shift - weight @ (output.centre.double() + offset / factor))
    transformer.set_submodule(network.last_name, last)
    return transformer


def _graft_mean(network: Classifier) -> tuple[float, float]:
    """Gives the factor and the shift with which the features then reach the last layer."""
    config = network.transformer.config
    layers = next(each for each in network.transformer.base_model.modules() if isinstance(each, nn.ModuleList))
    layers.append(layer := copy.deepcopy(layers[-1]))
    config.num_hidden_layers = len(layers)
    for parameter in layer.parameters():
        parameter.zero_()
    for norm in (each for each in layer.modules() if isinstance(each, nn.LayerNorm)):
        norm.weight.fill_(1)
    _query, _key, value, out, *_ = (each for each in layer.modules() if isinstance(each, nn.Linear))
    (between,) = network.bypassed()
    factor, offset = _FOR_RECTIFIERS if config.model_type in _RECTIFYING else _FOR_TANH
    for linear, diagonal in ((value, 1), (out, WEIGHT_OF_MEAN), (between, factor)):
        linear.weight.zero_().fill_diagonal_(diagonal)
    between.bias.fill_(offset)
    return factor, offset
