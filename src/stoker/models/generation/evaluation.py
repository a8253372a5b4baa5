"""A model's loss and exact match, before its training and after, with some of its answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from stoker.api.blocks import Block, Figure, GalleryItem
from stoker.datasets.chats.shapes import Chat
from stoker.datasets.families import Progress
from stoker.models.generation.examples import Encoded, encode, losses
from stoker.models.generation.templates import Turn
from stoker.models.generation.trained import Trained
from stoker.models.verdict import with_verdict
from stoker.runtime.errors import StokerError
from stoker.training.batches import to_device

_BATCH_TOKENS = 2048
# Of the answers that are shown side by side.
_WRONG, _RIGHT, _SHOWN_TOKENS, _SHOWN_CHARACTERS = 16, 8, 128, 2000
_OPENING_WORDS = 16


class Posed(NamedTuple):
    prompt: str
    asked: str
    """The part of it that a reader wants to see."""
    expected: str


def posed(chat: Chat, turn: Turn) -> Posed:
    """Plain text is to be continued from its first words."""
    if len(chat["messages"]) > 1:
        return Posed(turn.prompt, chat["messages"][-2]["content"], turn.answer.strip())
    words = turn.answer.split(" ")
    opening = " ".join(words[: min(_OPENING_WORDS, (len(words) + 1) // 2)])
    return Posed(turn.prompt + opening, opening, turn.answer[len(opening) :].strip())


@dataclass
class _Scores:
    loss: float
    # For each conversation, whether its last answer is matched. None for plain text.
    matches: list[bool] | None

    @property
    def figures(self) -> dict[str, float | None]:
        return {"loss": self.loss, "exact_match": None if self.matches is None else float(np.mean(self.matches))}


def evaluate(
    trained: Trained, chats: Sequence[Chat], paths: Sequence[str], split: str, progress: Progress
) -> dict[str, Any]:
    """The loss is the mean over all learnt tokens. Exact match is of each conversation's last answer."""
    limit = trained.metadata.max_length
    results = list(encode(trained.template, chats, limit))
    warnings = losses(results, paths, limit, split.replace("all", "evaluated"))
    kept = [place for place, result in enumerate(results) if result.examples]
    if not kept:
        raise StokerError(f"There is nothing to evaluate in the {split} split. {' '.join(warnings)}".strip())
    results, questions = [results[place] for place in kept], [posed(chats[i], results[i].turns[-1]) for i in kept]
    has_prompts = all(len(chats[place]["messages"]) > 1 for place in kept)
    after, before = (
        _score(trained, results, questions if has_prompts else None, base, progress) for base in (False, True)
    )
    if after.loss >= before.loss:
        warnings.append("Training did not lower the loss. Check the data, or try a lower optimizer.lr.")
    matches = after.matches or [False] * len(kept)
    shown = [i for i, match in enumerate(matches) if not match][:_WRONG] + [
        i for i, each in enumerate(matches) if each
    ][:_RIGHT]
    most_tokens = min(_SHOWN_TOKENS, trained.metadata.most_tokens)
    prompts = [questions[place].prompt for place in shown]
    tuned, untuned = (trained.write(prompts, base=base, most_tokens=most_tokens) for base in (False, True))
    items: list[GalleryItem] = [
        {
            "index": kept[place],
            "path": paths[kept[place]],
            "text": questions[place].asked[-_SHOWN_CHARACTERS:],
            "cells": [questions[place].expected[:_SHOWN_CHARACTERS], old.shown, new.shown],
        }
        for place, old, new in zip(shown, untuned, tuned, strict=True)
    ]
    about = (
        "Greedy answers. Those that differ from the expected one come first."
        if has_prompts
        else "Greedy continuations."
    )
    blocks: list[Block] = [
        {"kind": "figures", "figures": _figures(after, before)},
        {
            "kind": "gallery",
            "title": "Answers",
            "about": about,
            "columns": ["Expected", "Before", "After"],
            "items": items,
        },
    ]
    report = {"split": split, "images": len(kept), **after.figures, "base": before.figures}
    return with_verdict({**report, "warnings": warnings, "blocks": blocks}, "example")


def _figures(after: _Scores, before: _Scores) -> list[Figure]:
    loss: Figure = {"label": "Loss", "value": f"{after.loss:.4g}", "note": f"{before.loss:.4g} before training"}
    if after.matches is None or before.matches is None:
        return [loss]
    now, was = np.mean(after.matches), np.mean(before.matches)
    match: Figure = {"label": "Exact match", "value": f"{now:.1%}", "note": f"{was:.1%} before training"}
    # Where answers are free, hardly any match, and the loss says more.
    return [match, loss] if max(now, was) >= 0.05 else [loss, match]


@torch.no_grad()
def _score(
    trained: Trained, results: list[Encoded], questions: list[Posed] | None, base: bool, progress: Progress
) -> _Scores:
    """One pass gives the likeliest token after each true one. Up to the first miss, those are the greedy answer.

    That settles nearly every match without generating. The rest may yet spell the same text in other tokens.
    """
    network, total, count = trained.network(base=base), 0.0, 0
    guesses: list[list[int]] = []
    for some in _batches(results):
        batch = network.collate([example for result in some for example in result.examples])
        loss, likeliest = network.loss(to_device(batch, network.device))
        total, count = total + float(loss), count + len(batch.targets)
        tokens, targets = likeliest.tolist(), batch.targets.tolist()
        for result, last in zip(some, np.cumsum([len(each.examples) for each in some]), strict=True):
            answer = range(int(batch.ends[last - 1]) - result.last_answer, int(batch.ends[last - 1]))
            miss = next((place for place in answer if tokens[place] != targets[place]), answer.stop - 1)
            guesses.append(tokens[answer.start : miss + 1])
        progress(base * len(results) + len(guesses), 2 * len(results))
    if questions is None:
        return _Scores(total / count, None)
    matches, undecided = [], []
    for place, (guess, question) in enumerate(zip(guesses, questions, strict=True)):
        text = trained.template.decode(guess)
        is_over = guess[-1] in trained.template.stops
        matches.append(is_over and text == question.expected)
        if not is_over and question.expected.startswith(text.rstrip("\N{REPLACEMENT CHARACTER}")):
            undecided.append(place)
    room = 8 + 2 * max((results[place].last_answer for place in undecided), default=0)
    answers = trained.write([questions[place].prompt for place in undecided], base=base, most_tokens=room)
    for place, written in zip(undecided, answers, strict=True):
        matches[place] = written.is_finished and written.text == questions[place].expected
    return _Scores(total / count, matches)


def _batches(results: list[Encoded]) -> Iterator[list[Encoded]]:
    first = tokens = 0
    for end, result in enumerate(results, 1):
        tokens += sum(len(example.tokens) for example in result.examples)
        if tokens >= _BATCH_TOKENS or end == len(results):
            yield results[first:end]
            first, tokens = end, 0
