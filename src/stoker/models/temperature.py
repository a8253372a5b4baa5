"""Temperature scaling: one divisor for all of a classifier's scores, which changes its confidence and no answer."""

import math

import torch
from torch import Tensor

_FURTHEST = math.log(100)
_HALVINGS = 24


def fit_temperature(logits: Tensor, truths: Tensor) -> float:
    """The temperature under which held-out labels are likeliest.

    Two things keep it sound on few inputs. One doubtful label is imagined beside the real ones, so that all being right
    does not prove certainty; and a standard normal prior on its logarithm draws it toward 1.

    Args:
        logits: Finite, shaped `[inputs, classes]`.
        truths: Each input's class.
    """
    logits, doubt = logits.double(), 1 / (len(truths) + 1)
    wanted = float(torch.lerp(logits.gather(1, truths[:, None])[:, 0], logits.mean(1), doubt).sum())
    # Without a mistake, nothing shows it to be too sure.
    low, high = -_FURTHEST, 0.0 if torch.equal(logits.argmax(1), truths) else _FURTHEST
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        scaled = logits / math.exp(middle)
        slope = wanted / math.exp(middle) - float((scaled.softmax(1) * scaled).sum()) + middle
        low, high = (low, middle) if slope > 0 else (middle, high)
    return round(math.exp((low + high) / 2), 5)
