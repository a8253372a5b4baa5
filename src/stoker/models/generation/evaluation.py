"""A model's loss and exact match, before its training and after, with some of its answers."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from operator import add
from typing import Any, NamedTuple

import numpy as np
import torch

from stoker.api.blocks import Figure, GalleryBlock
from stoker.datasets.chats.family import TASK
from stoker.datasets.chats.shapes import Chat
from stoker.datasets.families import Progress
from stoker.models.generation.examples import Encoded, encode, losses
from stoker.models.generation.packing import Example
from stoker.models.generation.templates import Turn
from stoker.models.generation.trained import Trained
from stoker.models.kernels import quick_kernels
from stoker.models.leaks import with_leaks
from stoker.models.verdict import with_verdict
from stoker.runtime.errors import StokerError
from stoker.runtime.folds import Fold
from stoker.training.batches import to_device

_BATCH_TOKENS = 2048
# Of the answers that are shown side by side.
_WRONG, _RIGHT, _SHOWN_TOKENS, _SHOWN_CHARACTERS = 16, 8, 128, 2000
_OPENING_WORDS = 16
_REDRAFTS = 3
_UNFINISHED_CHARACTER = re.compile("\N{REPLACEMENT CHARACTER}{1,3}$")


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


class _Case(NamedTuple):
    """A conversation that has an answer to score."""

    place: int
    path: str
    encoded: Encoded
    posed: Posed
    is_plain: bool


@dataclass(frozen=True)
class _Scores:
    total_loss: float
    tokens: int
    # By place, whether a conversation's last answer is matched. Plain text has none.
    matches: dict[int, bool]

    def __add__(self, other: "_Scores") -> "_Scores":
        return _Scores(self.total_loss + other.total_loss, self.tokens + other.tokens, self.matches | other.matches)

    @property
    def loss(self) -> float:
        return self.total_loss / self.tokens

    @property
    def exact_match(self) -> float | None:
        return sum(self.matches.values()) / len(self.matches) if self.matches else None


def evaluate(
    trained: Trained,
    chats: Sequence[Chat],
    paths: Sequence[str],
    split: str,
    leaked: Collection[int],
    progress: Progress,
    fold: Fold | None = None,
) -> dict[str, Any]:
    """The loss is the mean over all learnt tokens. Exact match is of each conversation's last answer."""
    limit = trained.metadata.max_length
    results = list(encode(trained.template, chats, limit))
    warnings = losses(results, paths, limit, split.replace("all", "evaluated"))
    cases = [
        _Case(place, path, result, posed(chat, result.turns[-1]), len(chat["messages"]) == 1)
        for place, (chat, path, result) in enumerate(zip(chats, paths, results, strict=True))
        if result.examples
    ]
    if not cases:
        raise StokerError(f"There is nothing to evaluate in the {split} split. {' '.join(warnings)}".strip())
    done = count(1)

    def score(some: list[_Case]) -> list[_Scores]:
        return [_score(trained, some, base, lambda: progress(next(done), 2 * len(cases))) for base in (False, True)]

    fair = [case for case in cases if case.place not in leaked]
    of_fair = score(fair)
    after, before = map(add, of_fair, score([case for case in cases if case.place in leaked]))
    if after.loss >= before.loss:
        warnings.append("Training did not lower the loss. Check the data, or try a lower optimizer.lr.")
    if altered := [case.path for case in cases if _is_altered(trained, case)]:
        warnings.append(
            f"The model's tokenizer does not give back {len(altered):,} of the expected answers as they were written, "
            f"such as {altered[0]}, so those can hardly match."
        )
    known = {"task": TASK, "input": "text", "split": split, "skipped": [], "warnings": warnings}
    report: dict[str, Any] = known | _report(len(cases), after, before)
    report["blocks"].append(_side_by_side(trained, cases, after.matches))
    rest = _report(len(fair), *of_fair) if fair else None
    return with_verdict(with_leaks(report, len(cases) - len(fair), rest, "example"), "example", fold)


def _is_altered(trained: Trained, case: _Case) -> bool:
    """As by a tokenizer that folds case, or lacks a character."""
    answer = case.encoded.examples[-1].tokens[-case.encoded.last_answer :]
    return not case.is_plain and trained.template.decode(answer.tolist()) != case.posed.expected


def _report(size: int, after: _Scores, before: _Scores) -> dict[str, Any]:
    now, was = ({"loss": each.loss, "exact_match": each.exact_match} for each in (after, before))
    shown = _figures(after, before)
    return {"images": size, **now, "base": was, "blocks": [{"kind": "figures", "figures": shown}]}


def _side_by_side(trained: Trained, cases: list[_Case], matches: dict[int, bool]) -> GalleryBlock:
    shown = [case for case in cases if not matches.get(case.place)][:_WRONG]
    shown += [case for case in cases if matches.get(case.place)][:_RIGHT]
    prompts, most_tokens = [case.posed.prompt for case in shown], min(_SHOWN_TOKENS, trained.metadata.most_tokens)
    tuned, untuned = (trained.write(prompts, base=base, most_tokens=most_tokens) for base in (False, True))
    return {
        "kind": "gallery",
        "title": "Answers",
        "about": "Greedy answers, with the wrong ones first." if matches else "Greedy continuations.",
        "columns": ["expected", "before", "after"],
        "side_by_side": True,
        "items": [
            {
                "index": case.place,
                "path": case.path,
                "text": case.posed.asked[-_SHOWN_CHARACTERS:],
                "cells": [case.posed.expected[:_SHOWN_CHARACTERS], old.shown, new.shown],
            }
            for case, old, new in zip(shown, untuned, tuned, strict=True)
        ],
    }


def _figures(after: _Scores, before: _Scores) -> list[Figure]:
    """The headline first. Where answers are free, hardly any match, and the loss says more."""
    note = f"{before.loss:.4g} before training"
    shown: list[Figure] = [{"label": "Loss", "value": f"{after.loss:.4g}", "note": note}]
    if (share := after.exact_match) is not None:
        note = f"{before.exact_match:.1%} before training"
        shown.insert(share < 0.05, {"label": "Exact match", "value": f"{share:.1%}", "note": note})
    return shown


def _score(trained: Trained, cases: list[_Case], base: bool, on_done: Callable[[], None]) -> _Scores:
    """A pass or two settle nearly every match. Writing an answer token by token takes many times as long."""
    scores, undecided = _check(trained, cases, base, on_done)
    matches = scores.matches
    for _ in range(_REDRAFTS):
        drafts = [draft for case, written in undecided.values() if (draft := _redrafted(trained, case, written))]
        checked, again = _check(trained, drafts, base, lambda: None)
        matches |= checked.matches
        undecided = {place: each for place, each in undecided.items() if place not in checked.matches} | again
    left = [case for case, _ in undecided.values()]
    room = min(trained.metadata.most_tokens, 8 + 2 * max((case.encoded.last_answer for case in left), default=0))
    answers = trained.write([case.posed.prompt for case in left], base=base, most_tokens=room)
    for case, answer in zip(left, answers, strict=True):
        matches[case.place] = answer.is_finished and answer.text == case.posed.expected
    return scores


@torch.no_grad()
def _check(
    trained: Trained, cases: list[_Case], base: bool, on_done: Callable[[], None]
) -> tuple[_Scores, dict[int, tuple[_Case, list[int]]]]:
    """One pass gives the likeliest token after each true one. Up to the first miss, those are the greedy answer.

    Returns:
        The scores. And by place, the cases whose answer so far may yet spell the expected text, with that beginning.
    """
    network, template, total, tokens = trained.network(base=base), trained.template, 0.0, 0
    matches, undecided = {}, {}
    for some in _batches(cases):
        batch = network.collate([example for case in some for example in case.encoded.examples])
        with quick_kernels(network.device):
            loss, likeliest = network.loss(to_device(batch, network.device))
        total, tokens = total + float(loss), tokens + len(batch.targets)
        guessed, wanted, ends = likeliest.tolist(), batch.targets.tolist(), batch.ends.tolist()
        for case, examples in zip(some, accumulate(len(case.encoded.examples) for case in some), strict=True):
            on_done()
            if case.is_plain:
                continue
            answer = range(ends[examples - 1] - case.encoded.last_answer, ends[examples - 1])
            last = next((place for place in answer if guessed[place] != wanted[place]), answer[-1])
            written = guessed[answer[0] : last + 1][: trained.metadata.most_tokens]
            text, is_over = template.decode(written), written[-1] in template.stops
            matches[case.place] = is_over and text == case.posed.expected
            goes_on = not is_over and len(written) < trained.metadata.most_tokens
            if goes_on and case.posed.expected.startswith(_UNFINISHED_CHARACTER.sub("", text)):
                undecided[case.place] = case, written
    return _Scores(total, tokens, matches), undecided


def _redrafted(trained: Trained, case: _Case, written: list[int]) -> _Case | None:
    """With an answer that begins as the model's own does, and goes on as expected. None if it would be too long."""
    template, tokens = trained.template, case.encoded.examples[-1].tokens.tolist()
    (rest,) = template.encode([case.posed.expected[len(template.decode(written)) :]])
    prompt, answer = tokens[: -case.encoded.last_answer], [*written, *rest, tokens[-1]]
    example = Example(np.array(prompt + answer, np.int32), np.arange(len(prompt + answer)) >= len(prompt))
    fits = len(example.tokens) <= trained.metadata.max_length
    return case._replace(encoded=Encoded([example], last_answer=len(answer))) if fits else None


def _batches(cases: list[_Case]) -> Iterator[list[_Case]]:
    first = tokens = 0
    for end, case in enumerate(cases, 1):
        tokens += sum(len(example.tokens) for example in case.encoded.examples)
        if tokens >= _BATCH_TOKENS or end == len(cases):
            yield cases[first:end]
            first, tokens = end, 0
