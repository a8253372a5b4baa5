"""How much a micro-batch counts toward its batch: the number that its mean loss was divided by."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from stoker.runtime.errors import StokerError

# A number, or a float32 scalar that stays on an accelerator, since reading it would make the host wait.
Weight = float | Tensor
_IGNORED_LABEL = -100


def as_weight(value: Any) -> Weight:
    if type(value) is float and 0 <= value < math.inf:
        return value
    if isinstance(value, Tensor) and not value.is_cpu and value.numel() == 1:
        return value.detach().reshape(()).float()
    try:
        if not isinstance(value, str) and 0 <= (number := float(getattr(value, "detach", lambda: value)())) < math.inf:
            return number
    except (TypeError, ValueError, RuntimeError):
        pass
    raise StokerError(
        f'"weight" should be one number from 0 up, that by which the mean loss was divided, but is {value!r:.60}. '
        "To log something else, give it another name."
    )


def ratio(part: Weight, whole: Weight) -> Weight:
    """Nothing is 0 of nothing."""
    if isinstance(whole, Tensor):
        return part / whole.clamp_min(torch.finfo(whole.dtype).tiny)
    return part / whole if whole else 0.0


@contextmanager
def unless_weightless(weight: Weight, parameters: Sequence[Tensor]) -> Iterator[None]:
    """A mean over nothing is 0/0, and so is its gradient. A backward pass in this block then adds zeros."""
    if not isinstance(weight, Tensor) and weight:
        yield
        return
    with ExitStack() as hooks:
        is_empty = torch.as_tensor(weight == 0, device=parameters[0].device)
        for parameter in parameters:
            hooks.enter_context(parameter.register_hook(partial(_zeroed, is_empty)))
        yield


def _zeroed(is_empty: Tensor, gradient: Tensor | None) -> Tensor | None:
    if gradient is None or not gradient.is_sparse:
        return gradient if gradient is None else torch.where(is_empty, 0, gradient)
    values = torch.where(is_empty, 0, gradient._values())
    return torch.sparse_coo_tensor(gradient._indices(), values, gradient.shape, check_invariants=False)


class TransformersLosses:
    """A Transformers model that is given labels divides its loss by their count, and does not return that."""

    def __init__(self, model: nn.Module) -> None:
        self._seen: list[tuple[Tensor, Tensor]] = []
        # Asking for the method finds PEFT's wrappers too, which call the model inside them past its hooks.
        self._hooks = [
            module.register_forward_hook(self._note, with_kwargs=True)
            for module in model.modules()
            if hasattr(module, "can_generate")
        ]

    def clear(self) -> None:
        self._seen.clear()

    def count(self, loss: Any) -> Tensor | None:
        """That of `loss`, or else of the only loss that was computed, of which it is then taken to be made."""
        counts = {id(each): count for each, count in self._seen}
        self.clear()
        return counts.popitem()[1] if len(counts) == 1 else counts.get(id(loss))

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _note(self, model: Any, _: Any, given: dict[str, Any], output: Any) -> None:
        labels = given.get("labels")
        if not isinstance(labels, Tensor) or labels.is_floating_point():
            return
        loss, logits = (output.get("loss"), output.get("logits")) if isinstance(output, Mapping) else output[:2]
        ignored = getattr(model.config, "semantic_loss_ignore_index", getattr(model.config, "loss_ignore_index", None))
        if loss is not None and ignored is not None and labels.dim() == 3 and model.config.num_labels > 1:
            # Semantic segmentation, whose logits may be smaller than its labels.
            self._seen.append((loss, (labels != ignored).sum()))
            return
        # Other losses, such as CTC's and a detector's, are not means over the labels.
        if loss is None or (logits is not None and logits.shape[:-1] != labels.shape):
            return
        if given.get("num_items_in_batch") is not None:
            self._seen.append((loss, torch.as_tensor(given["num_items_in_batch"])))
            return
        if given.get("shift_labels") is not None:
            labels = given["shift_labels"]
        elif model.can_generate() and not model.config.is_encoder_decoder:
            # Each position predicts the next, so nothing predicts the first.
            labels = labels[..., 1:]
        self._seen.append((loss, (labels != _IGNORED_LABEL).sum()))
