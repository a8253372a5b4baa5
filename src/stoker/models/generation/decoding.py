"""Greedy answers, many at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch.nn.attention import sdpa_kernel
from transformers import GenerationConfig

from stoker.models.generation.examples import shortened
from stoker.models.generation.network import Network, context_of
from stoker.models.generation.packing import ANY_SHAPE
from stoker.models.generation.templates import Template
from stoker.training.batches import to_device
from stoker.training.failures import is_out_of_memory

_MOST_PROMPTS, _MOST_TOKENS = 32, 16384


class Answer(NamedTuple):
    text: str
    is_finished: bool
    """False where the limit ended it, and not the model."""
    is_truncated: bool
    """Whether the prompt was too long for the model."""

    @property
    def shown(self) -> str:
        return self.text if self.is_finished else f"{self.text} \N{HORIZONTAL ELLIPSIS}"


def greedy(template: Template, most_tokens: int) -> GenerationConfig:
    """It replaces a model's own settings, which may sample or penalise repeats."""
    return GenerationConfig(  # type: ignore[no-untyped-call]
        do_sample=False,
        max_new_tokens=most_tokens,
        eos_token_id=template.stops,
        pad_token_id=template.stops[0],
        bos_token_id=template.tokenizer.bos_token_id,
    )


@torch.no_grad()
def write(
    network: Network, template: Template, prompts: Sequence[str], most_tokens: int, seconds: float | None = None
) -> list[Answer]:
    """Each answer is the one that its prompt would get alone. `seconds` ends each batch's early."""
    model, answers = network.as_loaded(), {}
    context = context_of(model)
    whole = [each or [template.tokenizer.eos_token_id] for each in template.encode(prompts)]
    rows = [shortened(each, context - min(most_tokens, context // 4)) for each in whole]
    waiting = list(_batches([len(each) for each in rows], most_tokens, context))
    while waiting:
        places = waiting.pop(0)
        length = len(rows[places[0]])
        model.generation_config = greedy(template, min(most_tokens, context - length))
        model.generation_config.max_time = seconds
        # New tokens follow the last column, so the padding goes on the left.
        tokens = [rows[place][:1] * (length - len(rows[place])) + rows[place] for place in places]
        mask = [[column >= length - len(rows[place]) for column in range(length)] for place in places]
        inputs = {"input_ids": torch.tensor(tokens), "attention_mask": torch.tensor(mask).long()}
        try:
            with sdpa_kernel(ANY_SHAPE):
                written = model.generate(**to_device(inputs, network.device))[:, length:].tolist()
        except RuntimeError as error:
            if len(places) == 1 or not is_out_of_memory(error):
                raise
            waiting += [places[: len(places) // 2], places[len(places) // 2 :]]
            continue
        for place, each in zip(places, written, strict=True):
            is_finished = not set(template.stops).isdisjoint(each)
            answers[place] = Answer(template.decode(each), is_finished, len(rows[place]) < len(whole[place]))
    return [answers[place] for place in range(len(rows))]


def _batches(lengths: list[int], most_tokens: int, context: int) -> Iterator[list[int]]:
    """The longest first in each. A prompt that leaves its answer less than the full room goes alone."""
    left = sorted(range(len(lengths)), key=lambda place: -lengths[place])
    while left:
        longest = lengths[left[0]] + most_tokens
        count = 1 if longest > context else max(1, min(_MOST_PROMPTS, _MOST_TOKENS // longest))
        yield left[:count]
        left = left[count:]
