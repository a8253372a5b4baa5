"""Which conversations are the same example, for splits and for leaks."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence

from stoker.datasets.chats.shapes import Chat


def identities(chats: Sequence[Chat]) -> list[bytes]:
    """The same for all that ask the same. Where most do, as for a poem, it is the answers that tell them apart."""
    keys = [digest(asked(chat)) for chat in chats]
    return [digest(chat) for chat in chats] if 2 * max(Counter(keys).values()) > len(keys) else keys


def repeated(chats: Sequence[Chat], known: Iterable[Chat]) -> set[int]:
    """The places of those among `chats` that are also `known`."""
    keys = identities([*chats, *known])
    seen = set(keys[len(chats) :])
    return {place for place in range(len(chats)) if keys[place] in seen}


def asked(chat: Chat) -> list[str]:
    """All but the last answer, whatever its case and spacing."""
    return [" ".join(each["content"].casefold().split()) for each in chat["messages"][:-1] or chat["messages"]]


def digest(value: object) -> bytes:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=12).digest()
