"""The encoding of text that does not say which it has."""

import re
from collections.abc import Sequence

from stoker.runtime.errors import StokerError

# What Windows writes in western Europe and in Russia: in a text file, and for the names in a zip.
ANSI = ("cp1252", "cp1251")
OEM = ("cp850", "cp866")
# A few words do not tell these apart, so the user is asked.
_EAST_ASIAN = ("gb18030", "cp932", "cp949", "big5")


def guess_encoding(content: bytes, likely: Sequence[str], what: str) -> str:
    """For `content` that is not UTF-8. Where that cannot be told, the error shows each reading of `what`."""
    from charset_normalizer import from_bytes

    best = from_bytes(content, cp_isolation=["utf_16", "utf_16_le", *likely, *_EAST_ASIAN]).best()
    if best and best.encoding not in _EAST_ASIAN:
        return best.encoding
    words = {name: foreign_word(content.decode(name, "replace")) for name in (*_EAST_ASIAN, *likely)}
    readings = ", ".join(f"encoding={name} gives '{word}'" for name, word in words.items() if "\ufffd" not in word)
    raise StokerError(
        f"Cannot tell the encoding of {what}, which is not UTF-8. Name it with encoding=NAME (in a spec, "
        f"data.encoding). Here {readings}."
    )


def encoding_note(text: str, encoding: str, what: str) -> str:
    return f"Read {what} as {encoding}. If '{foreign_word(text)}' looks wrong, name the right one with encoding=NAME."


def foreign_word(text: str) -> str:
    match = re.search(r"[A-Za-z]{0,20}[^\x00-\x7f][^\x00-\x40]{0,20}", text)
    return match[0] if match else ""
