"""The encoding of text that does not say which it has."""

import re
from collections.abc import Sequence

from stoker.runtime.errors import StokerError

# What Windows writes: in a text file, and for the names in a zip. Western Europe's comes first, and Russia's second.
ANSI = ("cp1252", "cp1251", "cp1250", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "mac_roman")
OEM = ("cp850", "cp866", "cp852", "cp737", "cp857", "cp862")
_EAST_ASIAN = ("gb18030", "cp932", "cp949", "big5")
# Any bytes can be read as western European, and no detector tells a few Czech or Turkish words from that. These are the
# characters that other code pages' text does not turn into, as the č of kočka does into è.
_PLAINLY_WESTERN = re.compile(
    r"[\x00-\x7f\xa0áéíóúàâêîôûäëïöüßçñåµ°±§©®«»€‘’“”—…•™×]"  # noqa: RUF001
    r"|è(?=[a-z]{1,3}e|s\b)|ã(?=[oe])|õ(?=e)|œ(?=u)|£(?=\d)|\u2013(?![a-z])",
    re.IGNORECASE,
)


def guess_encoding(content: bytes, likely: Sequence[str], what: str) -> str:
    """For `content` that is not UTF-8. Where that cannot be told, the error shows each reading of `what`."""
    from charset_normalizer import from_bytes

    western, russian = likely[:2]
    best = from_bytes(content, cp_isolation=["utf_16", "utf_16_le", western, russian, *_EAST_ASIAN]).best()
    if best and (best.encoding.startswith("utf") or (best.encoding == russian and _is_russian(str(best)))):
        return best.encoding
    if _is_western(content.decode(western, "replace")):
        return western
    words = {name: foreign_word(content.decode(name, "replace")) for name in (*likely, *_EAST_ASIAN)}
    readings = ", ".join(f"encoding={name} gives '{word}'" for name, word in words.items() if "\ufffd" not in word)
    raise StokerError(
        f"Cannot tell the encoding of {what}, which is not UTF-8. Name it with encoding=NAME (in a spec, "
        f"data.encoding). Here {readings}."
    )


def _is_western(text: str) -> bool:
    return set(_PLAINLY_WESTERN.sub("", text).lower()) <= set("æø" if "å" in text else "")


def _is_russian(text: str) -> bool:
    """Greek and Hebrew turn into Cyrillic letters too, but with far fewer vowels."""
    return 3 * len(re.findall("[аеиоуыэюя]", text)) >= len(re.findall(r"[^\x00-\x7f]", text))


def encoding_note(text: str, encoding: str, what: str) -> str:
    return f"Read {what} as {encoding}. If '{foreign_word(text)}' looks wrong, name the right one with encoding=NAME."


def foreign_word(text: str) -> str:
    match = re.search(r"[A-Za-z]{0,20}[^\x00-\x7f][^\x00-\x40]{0,20}", text)
    return match[0] if match else ""
