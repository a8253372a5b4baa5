"""LoRA (Hu et al., 2021) on a frozen network's linear layers, in as few operations as it takes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

# PEFT's alpha over the rank.
SCALE = 2


def blocks_of(network: nn.Module) -> nn.ModuleList:
    """The decoder's layers, whatever the architecture calls them."""
    lists = (each for each in network.modules() if isinstance(each, nn.ModuleList))
    return max(lists, key=lambda each: sum(parameter.numel() for parameter in each.parameters()))


def linear_layers(network: nn.Module, last: int | None = None) -> list[str]:
    """The names of those in the last so many blocks."""
    inside = {module for block in list(blocks_of(network))[-(last or 0) :] for module in block.modules()}
    return [name for name, module in network.named_modules() if module in inside and _is_linear(module)]


def _is_linear(module: nn.Module) -> bool:
    # Other subclasses compute something else, as the routers of some mixtures of experts do.
    is_plain = type(module).forward in (nn.Linear.forward, Conv1D.forward)
    return is_plain or type(module).__name__ == "FalconLinear"


def _matrix(layer: Any) -> Tensor:
    """A view of its weight as inputs by outputs."""
    matrix: Tensor = layer.weight if isinstance(layer, Conv1D) else layer.weight.T
    return matrix


class Adapter(nn.Module):
    """Its parameters are the low-rank factors alone, in float32, so a checkpoint holds nothing of the network.

    The factors of all layers of one shape are one parameter. Casting, clipping, summing over ranks and the optimizer
    then take a few kernels a step, where a parameter for each factor takes thousands.
    """

    def __init__(self, network: nn.Module, names: Sequence[str], rank: int) -> None:
        super().__init__()
        self.rank = rank
        self._layers: dict[str, Any] = {name: network.get_submodule(name) for name in names}
        self._names: dict[str, list[str]] = defaultdict(list)
        self._factors: dict[str, tuple[Tensor, Tensor]] = {}
        self.down, self.up = nn.ParameterDict(), nn.ParameterDict()
        for name, layer in self._layers.items():
            self._names["x".join(map(str, _matrix(layer).shape))].append(name)
            layer.forward = partial(self._forward, name, layer, layer.forward)
        for shape, stacked in self._names.items():
            inputs, outputs = map(int, shape.split("x"))
            bound = 1 / math.sqrt(inputs)
            self.down[shape] = nn.Parameter(torch.empty(len(stacked), inputs, rank).uniform_(-bound, bound))
            self.up[shape] = nn.Parameter(torch.zeros(len(stacked), rank, outputs))

    def attach(self, dtype: torch.dtype) -> None:
        """Make the network use the present factors. Call it before each forward pass that is to have gradients."""
        # The last ones would keep their step's autograd nodes alive, which a CUDA graph's capture cannot share.
        self.detach()
        for shape, names in self._names.items():
            pairs = zip(self.down[shape].to(dtype).unbind(), (self.up[shape] * SCALE).to(dtype).unbind(), strict=True)
            self._factors.update(zip(names, pairs, strict=True))

    def detach(self) -> None:
        """Make the network answer as it did before training."""
        self._factors.clear()

    def as_peft(self) -> dict[str, Tensor]:
        """The tensors of PEFT's `adapter_model.safetensors`."""
        return {
            f"base_model.model.{name}.lora_{letter}.weight": factor.T.contiguous().cpu()
            for name, down, up in self._each()
            for letter, factor in (("A", down), ("B", up))
        }

    @torch.no_grad()
    def merge(self) -> None:
        """Add it to the network's weights for good."""
        self.detach()
        for name, down, up in self._each():
            matrix = _matrix(self._layers[name])
            matrix.copy_(torch.addmm(matrix.float(), down, up, alpha=SCALE))

    def _each(self) -> Iterator[tuple[str, Tensor, Tensor]]:
        for shape, names in self._names.items():
            yield from zip(names, self.down[shape].detach(), self.up[shape].detach(), strict=True)

    def _forward(self, name: str, layer: Any, plain: Any, inputs: Tensor) -> Any:
        if (factors := self._factors.get(name)) is None:
            return plain(inputs)
        return _Adapted.apply(inputs, _matrix(layer).detach(), layer.bias, *factors)


class _Adapted(torch.autograd.Function):
    """`inputs @ (matrix + down @ up) + bias`. Each sum is made in place, by the product that feeds it.

    In 16 bits the small term goes first, so that the large product takes it in before it rounds. Added to a value
    that is rounded already, any change below half of its last digit would be lost.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, matrix: Tensor, bias: Tensor | None, down: Tensor, up: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        low = rows @ down
        ctx.save_for_backward(rows, matrix, low, down, up)
        if rows.dtype is torch.float32:
            # This is the form that `quick_kernels` speeds up.
            outputs = nn.functional.linear(rows, matrix.T, bias).addmm_(low, up)
        else:
            outputs = (low @ up if bias is None else torch.addmm(bias, low, up)).addmm_(rows, matrix)
        # Some architectures change a layer's output in place, which autograd refuses for a view made here.
        return outputs.view(*inputs.shape[:-1], -1).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, matrix, low, down, up = ctx.saved_tensors
        by_row = gradient.reshape(len(rows), -1)
        of_low, of_inputs = by_row @ up.T, None
        if ctx.needs_input_grad[0]:
            of_inputs = (of_low @ down.T).addmm_(by_row, matrix.T).view(*gradient.shape[:-1], -1)
        return of_inputs, None, None, rows.T @ of_low, low.T @ by_row
