"""Cross-entropy through the output layer, a few rows of logits at a time.

A row of logits is as wide as the vocabulary, so a batch's would outweigh all other activations. The loss is the last
operation, so each chunk's gradient is known at once, and its logits are neither kept nor computed twice.
"""

from typing import Any

import torch
from torch import Tensor, nn

_ROWS = 256


def chunked_loss(hidden: Tensor, head: nn.Linear, targets: Tensor, counted: Tensor | None) -> tuple[Tensor, Tensor]:
    """The loss, summed over the targets that are `counted`. Without gradients, also the likeliest token for each."""
    kind = hidden.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else head.weight.dtype
    inputs = [each if each is None else each.to(dtype) for each in (hidden, head.weight, head.bias)]
    if not torch.is_grad_enabled():
        inputs = [each if each is None else each.detach() for each in inputs]
    with torch.autocast(kind, enabled=False):
        outcome: tuple[Tensor, Tensor] = _Loss.apply(*inputs, targets, counted)
    return outcome


def plain_loss(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The same, from logits that the model has made itself."""
    chosen = logits.log_softmax(1, dtype=torch.float32).gather(1, targets[:, None])
    return -chosen.sum(), logits.argmax(1)


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, counted: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        for_hidden, for_weight, for_bias, *_ = ctx.needs_input_grad
        of_weight = torch.zeros_like(weight, dtype=torch.float32) if for_weight else None
        of_bias = torch.zeros_like(weight[:, 0], dtype=torch.float32) if for_bias else None
        of_hidden, losses, likeliest = [], [], [targets[:0]]
        for first in range(0, len(targets), _ROWS):
            chunk = slice(first, first + _ROWS)
            rows, wanted = hidden[chunk], targets[chunk, None]
            logits = nn.functional.linear(rows, weight, bias)
            logarithms = logits.log_softmax(1, dtype=torch.float32)
            chosen = logarithms.gather(1, wanted)
            losses.append(chosen if counted is None else chosen * counted[chunk, None])
            if not for_hidden:
                likeliest.append(logarithms.argmax(1))
                continue
            gradient = logits.copy_(logarithms.exp_().scatter_(1, wanted, chosen.expm1()))
            if counted is not None:
                gradient.mul_(counted[chunk, None])
            of_hidden.append(gradient @ weight)
            if of_weight is not None:
                of_weight += gradient.T @ rows
            if of_bias is not None:
                of_bias += gradient.sum(0)
        ctx.gradients = torch.cat(of_hidden) if for_hidden else None, of_weight, of_bias
        ctx.mark_non_differentiable(guesses := torch.cat(likeliest))
        return -torch.cat(losses).sum(), guesses

    @staticmethod
    def backward(ctx: Any, factor: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        return *(each if each is None else each.mul_(factor) for each in gradients), None, None
