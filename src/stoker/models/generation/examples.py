"""Conversations as tokens, each marked as learnt or not, and none longer than the model is to get."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stoker.api.datasets import TextPart
from stoker.datasets.chats.shapes import Chat
from stoker.models.generation.packing import Example
from stoker.models.generation.templates import Template, Turn, Unrenderable

_CHATS_AT_ONCE = 512
TOO_LONG = "the answer is too long for model.max_length"
_EMPTY = "the model's chat template writes no answer for it"
_NO_TOKENS = "the model's tokenizer drops all of its text"


@dataclass
class Encoded:
    """One conversation. It is several examples where a template rewrites past turns, or where it is too long."""

    examples: list[Example] = field(default_factory=list)
    # Those that the examples hold.
    turns: list[Turn] = field(default_factory=list)
    # In tokens, with the ending.
    last_answer: int = 0
    longest_answer: int = 0
    shortened: int = 0
    # A reason for each answer that is not learnt.
    left_out: list[str] = field(default_factory=list)


def encode(template: Template, chats: Iterable[Chat], limit: int) -> Iterator[Encoded]:
    """An answer is learnt whole, with its ending, or else left out and counted. Only prompts are ever cut."""
    source, ending = iter(chats), cache(lambda text: template.encode([text])[0])
    while some := list(islice(source, _CHATS_AT_ONCE)):
        results, turns = [Encoded() for _ in some], []
        for chat, result in zip(some, results, strict=True):
            try:
                is_plain = len(chat["messages"]) == 1
                turns += [(result, turn, is_plain) for turn in template.turns(chat)]
            except Unrenderable as error:
                result.left_out.append(str(error))
        prompts = template.encode([turn.prompt for _, turn, _ in turns])
        wholes = template.encode(["".join(turn) for _, turn, _ in turns])
        for (result, turn, is_plain), prompt, whole in zip(turns, prompts, wholes, strict=True):
            # Where a token would span the join, the prompt keeps the tokens that it has at prediction.
            is_joined = whole[: len(prompt)] == prompt
            answer = whole[len(prompt) :] if is_joined else template.encode([turn.answer + turn.ending])[0]
            if not turn.answer.strip():
                result.left_out.append(_EMPTY)
            elif answer == ending(turn.ending):
                result.left_out.append(_NO_TOKENS)
            elif is_plain:
                result.examples += _windows(prompt, answer, limit)
                result.turns.append(turn)
            else:
                _add(result, turn, prompt, answer, limit)
        yield from results


def shortened(prompt: list[int], limit: int) -> list[int]:
    """Its middle goes, since instructions come first, and the question and the cue to answer come last."""
    return prompt if len(prompt) <= limit else prompt[: limit // 2] + prompt[limit // 2 - limit :]


def parts(template: Template, example: Example) -> list[TextPart]:
    """The text of its tokens, in runs that are learnt and runs that are not."""
    edges = [0, *(np.flatnonzero(np.diff(example.learnt)) + 1), len(example.tokens)]
    # A token's text may depend on what precedes it.
    texts = [template.tokenizer.decode(example.tokens[:edge].tolist()) for edge in edges]
    return [
        {"name": "", "text": text[len(before) :], "marked": bool(example.learnt[edge])}
        for edge, before, text in zip(edges, texts, texts[1:], strict=False)
    ]


def _add(result: Encoded, turn: Turn, prompt: list[int], answer: list[int], limit: int) -> None:
    room = limit - len(answer)
    if room < max(1, min(len(prompt), limit // 4)):
        result.left_out.append(TOO_LONG)
        return
    result.turns.append(turn)
    result.shortened += len(prompt) > room
    prompt = shortened(prompt, room)
    tokens = np.array(prompt + answer, np.int32)
    learnt = np.arange(len(tokens)) >= max(1, len(prompt))
    result.last_answer = int(learnt.sum())
    result.longest_answer = max(result.longest_answer, result.last_answer)
    if result.examples and np.array_equal((last := result.examples[-1]).tokens, tokens[: len(last.tokens)]):
        learnt[: len(last.tokens)] = result.examples.pop().learnt
    result.examples.append(Example(tokens, learnt))


def _windows(start: list[int], text: list[int], limit: int) -> Iterator[Example]:
    """Plain text loses nothing. Each window begins with the token before its first, so every token is learnt once."""
    tokens = np.array(start + text, np.int32)
    for first in range(0, len(tokens) - 1, limit - 1):
        window = tokens[first : first + limit]
        yield Example(window, np.arange(len(window)) > 0)


class Examples(Sequence[Example]):
    """A split's examples, laid end to end."""

    def __init__(self, tokens: NDArray[np.int32], learnt: NDArray[np.bool_], lengths: NDArray[np.int64]) -> None:
        self.tokens, self.learnt, self.lengths = tokens, learnt, lengths
        self._ends = np.cumsum(lengths)

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        tokens = np.concatenate([np.empty(0, np.int32), *(each.tokens for each in examples)])
        learnt = np.concatenate([np.empty(0, np.bool_), *(each.learnt for each in examples)])
        return cls(tokens, learnt, np.array([len(each.tokens) for each in examples], np.int64))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        place = slice(self._ends[index] - self.lengths[index], self._ends[index])
        return Example(self.tokens[place], self.learnt[place])


def losses(results: Sequence[Encoded], paths: Sequence[str], limit: int, what: str) -> list[str]:
    """Sentences on what was shortened or left out. `what` is such as "train"."""
    notes, first = [], dict[str, str]()
    if count := sum(each.shortened for each in results):
        notes.append(
            f"Cut the middle out of {count:,} {what} prompt{'s' * (count > 1)}, to keep the answer whole within "
            f"model.max_length={limit}. Raise it to keep them."
        )
    for path, result in zip(paths, results, strict=True):
        first |= {reason: path for reason in result.left_out if reason not in first}
    for reason, count in Counter(reason for each in results for reason in each.left_out).most_common(5):
        why = f"{reason}={limit}. Raise it to keep them" if reason == TOO_LONG else reason
        notes.append(f"Left out {count:,} {what} answer{'s' * (count > 1)}, such as {first[reason]}: {why}.")
    return notes
