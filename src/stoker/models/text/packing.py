"""A batch of texts as tensors with next to no padding. Which texts form a batch stays as random as it was."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Texts = Sequence[NDArray[np.int32]]
# Attention over a row of this many tokens costs about as much as all else that is done with them.
_ATTENTION_PARITY = 1000
# Widths are multiples of this, since a CPU makes kernels for each new shape and keeps megabytes for them.
_STRIDE, _WIDTHS = 16, 3
# One more pass through a network costs about as much as this many tokens.
_TOKENS_A_PASS = 256


class Packed(NamedTuple):
    """Several texts in each row. Each starts its positions anew, and attends only to itself."""

    # Four of [rows, width]: the tokens' ids, types and positions, and which text each is of, with -1 for padding.
    grid: Tensor
    # Where each text starts, counted along all rows.
    starts: Tensor


class Padded(NamedTuple):
    """One text in each row, in groups of like length, for a network that cannot keep a row's texts apart."""

    # Each is three of [texts, width]: ids, types, and 1 where there is no padding.
    groups: list[Tensor]
    # Each text's place among all groups' rows.
    places: Tensor


def pack(texts: Texts, padding: int, shape: tuple[int, int] | None = None, *, skips: bool = False) -> Packed:
    """In rows and columns of `shape` if they fit there, and otherwise in those that cost least.

    With `skips`, a text's own tokens that have the padding's id get the position -1 and are not counted.
    """
    lengths = [text.shape[1] for text in texts]
    if shape and max(lengths) <= shape[1] and (dealt := _deal(lengths, shape[1]))[0] <= shape[0]:
        (rows, width), places = shape, dealt[1]
    else:
        widths = (_rounded(max(lengths)) + _STRIDE * more for more in range(_WIDTHS))
        choices = {width: _deal(lengths, width) for width in widths}
        width = min(choices, key=lambda width: choices[width][0] * width * (width + _ATTENTION_PARITY))
        rows, places = choices[width]
    starts = np.array([row * width + column for row, column in places])
    owners = np.repeat(np.arange(len(texts)), lengths)
    positions = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
    grid = np.array([[padding], [0], [0], [-1]], np.int64).repeat(rows * width, 1)
    tokens, counted = np.concatenate(texts, 1), positions
    if skips and (tokens[0] == padding).any():
        counted = np.concatenate([(text[0] != padding).cumsum() * (text[0] != padding) - 1 for text in texts])
    grid[:, starts[owners] + positions] = np.vstack([tokens, counted, owners])
    return Packed(torch.from_numpy(grid).view(4, rows, width), torch.from_numpy(starts))


def usual_shape(lengths: NDArray[np.int64], batch_size: int) -> tuple[int, int]:
    """Rows and columns that nearly every batch of such texts fits."""
    tokens = batch_size * lengths.mean() + 4 * batch_size**0.5 * lengths.std()
    width = _rounded(max(lengths.max(), 4 * lengths.mean()))
    return math.ceil(tokens / (width - lengths.mean() / 2)), width


def pad(texts: Texts, padding: int) -> Padded:
    lengths = np.array([text.shape[1] for text in texts])
    order, groups = np.argsort(-lengths, kind="stable"), []
    waiting = order
    while len(waiting):
        width = lengths[waiting[0]]
        saved = (width - lengths[waiting]) * np.arange(len(waiting), 0, -1)
        count = int(saved.argmax()) if saved.max() > _TOKENS_A_PASS else len(waiting)
        group = np.zeros((3, count, width), np.int64)
        group[0] = padding
        for row, index in enumerate(waiting[:count]):
            group[:2, row, : lengths[index]], group[2, row, : lengths[index]] = texts[index], 1
        groups.append(torch.from_numpy(group))
        waiting = waiting[count:]
    return Padded(groups, torch.from_numpy(order.argsort()))


def _rounded(width: float) -> int:
    return _STRIDE * math.ceil(width / _STRIDE)


def _deal(lengths: list[int], width: int) -> tuple[int, list[tuple[int, int]]]:
    """The longest first, each to the fullest row that has room. Gives the rows, and each text's row and column."""
    rooms: list[tuple[int, int]] = []
    places = [(0, 0)] * len(lengths)
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        fitting = bisect.bisect_left(rooms, (lengths[index], 0))
        room, row = rooms.pop(fitting) if fitting < len(rooms) else (width, len(rooms))
        places[index] = row, width - room
        bisect.insort(rooms, (room - lengths[index], row))
    return len(rooms), places
