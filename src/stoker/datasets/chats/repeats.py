"""Which conversations are the same example, for splits and for leaks."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from stoker.datasets.chats.shapes import Chat

_as_json = json.JSONEncoder(sort_keys=True).encode


class Digests(NamedTuple):
    asked: bytes
    """Of all but the last answer, whatever its case and spacing."""
    whole: bytes

    @classmethod
    def of(cls, chat: Chat) -> "Digests":
        turns = chat["messages"][:-1] or chat["messages"]
        return cls(digest([" ".join(each["content"].casefold().split()) for each in turns]), digest(chat))


def identities(chats: Sequence[Digests]) -> list[bytes]:
    """The same for all that ask the same. Where most do, as for a poem, it is the answers that tell them apart."""
    keys = [each.asked for each in chats]
    return [each.whole for each in chats] if 2 * max(Counter(keys).values()) > len(keys) else keys


def repeated(chats: Sequence[Chat], known: Iterable[Chat]) -> set[int]:
    """The places of those among `chats` that are also `known`."""
    keys = identities(list(map(Digests.of, chain(chats, known))))
    seen = set(keys[len(chats) :])
    return {place for place in range(len(chats)) if keys[place] in seen}


def digest(value: object) -> bytes:
    return hashlib.blake2b(_as_json(value).encode(), digest_size=12).digest()
