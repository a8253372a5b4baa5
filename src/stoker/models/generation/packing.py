"""A batch as one row of tokens with no padding, in which a beginning that examples share stands once.

A causal model's state at a token depends only on the tokens before it. So examples that begin alike, as with a
template and a system prompt, have the same states there, and these are computed once. Only attention mixes tokens.
For it each example is laid out whole in a row of its own, so that none sees another.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

ATTENTION = "stoker_packed"
# All but cuDNN's, which builds a plan for each new shape.
ANY_SHAPE = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH, SDPBackend.OVERRIDEABLE]
# Kernels are chosen, and on a CPU compiled, for each shape, so lengths are rounded up to have fewer.
_TOKENS_STEP, _ROW_STEP = 16, 8
# Shorter examples get rows of their own length once that saves this much padding.
_PADDING_WORTH_A_CALL = 1024
# Scores take memory by the square of the length.
_LONGEST_BY_PRODUCTS = 1024


class Example(NamedTuple):
    tokens: NDArray[np.int32]
    learnt: NDArray[np.bool_]
    """For each token, whether the model is to learn to write it. The last is learnt, and the first is not."""


class Batch(NamedTuple):
    tokens: Tensor
    """One row if it is packed, and else one for each example, padded on the right."""
    places: Tensor
    """Among all tokens, those whose successor is learnt."""
    targets: Tensor
    ends: Tensor
    """For each example, how many targets there are up to its end."""
    last_answers: Tensor
    """For each example, how many targets there are before its last answer."""
    positions: Tensor | None = None
    rows: tuple[Tensor, ...] = ()
    """For attention: the places of each example's tokens, in groups of like length."""
    back: Tensor | None = None
    """Where each token first stands in those rows."""
    counted: Tensor | None = None
    """Where targets are padded, which of them are real."""


def padded(examples: Sequence[Example]) -> Batch:
    """No token attends to what follows it, so padding on the right needs no mask."""
    inputs = [each.tokens[:-1] for each in examples]
    tokens = _stacked(inputs, max(map(len, inputs)))
    places = np.arange(tokens.size).reshape(tokens.shape)
    return Batch(_tensor(tokens), *_targets(examples, list(places)))


def packed(examples: Sequence[Example], *, coarse: bool = False) -> Batch:
    """With `coarse`, every size is rounded far up, so that a dataset's batches come in few shapes."""
    inputs = [each.tokens[:-1] for each in examples]
    places: list[NDArray[Any]] = [np.empty(0, np.int64)] * len(inputs)
    # In sorted order, an example shares most with the one before it.
    order = sorted(range(len(inputs)), key=lambda index: inputs[index].tobytes())
    count = 0
    for before, index in zip([None, *order], order, strict=False):
        shared = places[index] if before is None else places[before][: _alike(inputs[before], inputs[index])]
        new = len(inputs[index]) - len(shared)
        places[index] = np.concatenate([shared, np.arange(count, count + new)])
        count += new
    tokens, positions, back = np.zeros((3, _rounded(count, _doubled(count) // 4 if coarse else _TOKENS_STEP)), np.int64)
    for each, where in zip(inputs, places, strict=True):
        tokens[where], positions[where] = each, np.arange(len(each))
    rows = [_stacked(places, _doubled(max(map(len, places))))] if coarse else _rows(places)
    back[:count] = np.unique(np.concatenate([group.ravel() for group in rows]), return_index=True)[1]
    layout = _tensor(positions[None]), tuple(map(_tensor, rows)), _tensor(back)
    batch = Batch(_tensor(tokens[None]), *_targets(examples, places), *layout)
    if not coarse:
        return batch
    real = len(batch.targets)
    pad = partial(nn.functional.pad, pad=(0, _doubled(real) - real))
    return batch._replace(places=pad(batch.places), targets=pad(batch.targets), counted=pad(torch.ones(real)))


def _alike(one: NDArray[Any], other: NDArray[Any]) -> int:
    length = min(len(one), len(other))
    return int(np.argmax(np.append(one[:length] != other[:length], True)))


def _rows(places: list[NDArray[Any]]) -> list[NDArray[Any]]:
    left = sorted(places, key=len, reverse=True)
    groups = []
    while left:
        saved = [(len(left[0]) - len(each)) * (len(left) - index) for index, each in enumerate(left)]
        cut = int(np.argmax(saved)) if max(saved) >= _PADDING_WORTH_A_CALL else len(left)
        groups.append(_stacked(left[:cut], _rounded(len(left[0]), _ROW_STEP)))
        left = left[cut:]
    return groups


def _targets(examples: Sequence[Example], places: list[NDArray[Any]]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Tokens are chosen by position, never by id: the padding token is often the one that ends an answer."""
    chosen = [np.flatnonzero(each.learnt[1:]) for each in examples]
    ends = np.cumsum([len(own) for own in chosen])
    return (
        _tensor(np.concatenate([where[own] for where, own in zip(places, chosen, strict=True)])),
        _tensor(np.concatenate([each.tokens[own + 1] for each, own in zip(examples, chosen, strict=True)])),
        _tensor(ends),
        _tensor(ends - [each.learnt[::-1].argmin() for each in examples]),
    )


def _stacked(rows: list[NDArray[Any]], length: int) -> NDArray[Any]:
    """Each goes on with its last value."""
    return np.stack([each.take(np.arange(length), mode="clip") for each in rows])


def _doubled(count: int) -> int:
    """The next power of two."""
    return max(64, 1 << (count - 1).bit_length())


def _rounded(count: int, step: int) -> int:
    return -(-count // step) * step


def _tensor(values: NDArray[Any]) -> Tensor:
    return torch.from_numpy(values.astype(np.int64))


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, packing: Batch, **options: Any
) -> tuple[Tensor, None]:
    """For each example on its own. States come as (1, heads, tokens, width), and leave with tokens before heads."""
    assert packing.back is not None
    by_token = [each.transpose(1, 2).squeeze(0) for each in (query, key, value)]
    outputs = []
    for rows in packing.rows:
        queries, keys, values = (
            each.index_select(0, rows.view(-1)).unflatten(0, rows.shape).transpose(1, 2) for each in by_token
        )
        if query.is_cpu and query.dtype == torch.bfloat16 and rows.shape[1] <= _LONGEST_BY_PRODUCTS:
            output = _by_products(queries, keys, values, options.get("scaling"))
        else:
            with sdpa_kernel(ANY_SHAPE):
                output, _ = sdpa_attention_forward(module, queries, keys, values, None, **options)
        outputs.append(output.flatten(0, 1))
    return (torch.cat(outputs) if len(outputs) > 1 else outputs[0]).index_select(0, packing.back)[None], None


def _by_products(queries: Tensor, keys: Tensor, values: Tensor, scale: float | None) -> Tensor:
    """In bfloat16 on a CPU, two plain products are three to six times as fast as PyTorch's fused attention."""
    examples, heads, length, width = queries.shape
    # Heads that share their keys go through one product.
    future = queries.new_full((length, length), -torch.inf).triu_(1).repeat(heads // keys.shape[1], 1)
    queries = queries.reshape(-1, len(future), width)
    scores = torch.baddbmm(future, queries, keys.flatten(0, 1).mT, alpha=scale or width**-0.5)
    return (scores.softmax(-1) @ values.flatten(0, 1)).view(examples, heads, length, -1).transpose(1, 2)


AttentionInterface.register(ATTENTION, _attention)
