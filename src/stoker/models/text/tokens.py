"""Texts as tokens. Each is tokenized once, and all are kept end to end in one array."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_AT_ONCE = 2048
# No token is this long in practice, so the rest of a book need not be tokenized only to be dropped.
_MOST_CHARACTERS_A_TOKEN = 50


@dataclass(frozen=True)
class Tokens:
    # Two rows: the tokens' ids, and which text of a pair each is of.
    values: NDArray[np.int32]
    # Where each text starts, and where the last ends.
    edges: NDArray[np.int64]
    truncated: NDArray[np.bool_]

    @classmethod
    def of(cls, texts: Iterable[Sequence[str]], tokenizer: Any, max_length: int) -> Self:
        """Each of `texts` is one text or a pair. Of one that is too long, the beginning is kept."""
        values, lengths, truncated, waiting = [np.empty((2, 0), np.int32)], [0], [], iter(texts)
        while chunk := list(islice(waiting, _AT_ONCE)):
            # One token more shows which do not fit.
            encoded = _encode(chunk, tokenizer, max_length + 1)
            too_long = [len(ids) > max_length for ids, _ in encoded]
            cut = iter(
                _encode([each for each, long in zip(chunk, too_long, strict=True) if long], tokenizer, max_length)
            )
            encoded = [next(cut) if long else each for each, long in zip(encoded, too_long, strict=True)]
            values.append(np.array([list(chain.from_iterable(row)) for row in zip(*encoded, strict=True)], np.int32))
            lengths += [len(ids) for ids, _ in encoded]
            truncated += too_long
        return cls(np.concatenate(values, 1), np.cumsum(lengths), np.array(truncated, bool))

    def __len__(self) -> int:
        return len(self.truncated)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.edges)

    def take(self, indices: Iterable[int]) -> list[NDArray[np.int32]]:
        return [self.values[:, self.edges[index] : self.edges[index + 1]] for index in indices]


def _encode(texts: list[Sequence[str]], tokenizer: Any, most: int) -> list[tuple[list[int], list[int]]]:
    if not texts:
        return []
    columns = [[_tokenizable(text, most) for text in column] for column in zip(*texts, strict=True)]
    encoded = tokenizer(*columns, truncation=True, max_length=most, return_attention_mask=False)
    # A tokenizer that adds no marks gives nothing for an empty text.
    ids = [each or [tokenizer.pad_token_id] for each in encoded["input_ids"]]
    types = encoded.get("token_type_ids") or [[]] * len(ids)
    return [(each, kinds or [0] * len(each)) for each, kinds in zip(ids, types, strict=True)]


def _tokenizable(text: str, most: int) -> str:
    """JSON can hold half of a surrogate pair, as where an emoji was cut in two. Tokenizers refuse that."""
    return text[: most * _MOST_CHARACTERS_A_TOKEN].encode(errors="replace").decode()
