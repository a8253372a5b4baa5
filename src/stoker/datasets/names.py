"""Names as people see them, and as they appear in messages."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

SPLITS = ("train", "val", "test")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_MOST_NAMED = 5


def shown(name: str) -> str:
    """A file's name as valid text. Bytes that are not UTF-8 become escapes."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter. This is the form that a keyboard types."""
    return unicodedata.normalize("NFC", shown(name)).strip()


def loosely(name: str) -> str:
    """What `Cat` and `cat`, or `07` and `7`, have in common."""
    return name.lstrip("0") if name.isdecimal() else name.casefold()


@lru_cache(maxsize=1024)
def split_named(name: str) -> str | None:
    """The split that a name such as `Train`, `valid` or `test_set` stands for."""
    meant = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS}
    return meant.pop() if len(meant) == 1 else None


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"(\d{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def some(names: Iterable[str]) -> str:
    """The first few names, quoted, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - _MOST_NAMED:,} more" if len(listed) > _MOST_NAMED else ""
    return ", ".join(f"'{shown(name)}'" for name in listed[:_MOST_NAMED]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
