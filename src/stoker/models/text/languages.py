"""Whether texts are English, for which the small encoders are made."""

import re
from collections.abc import Sequence

_ENGLISH = re.compile("the|and|my|that|you|with|this|have|not|what|how|can|are|from|it|be|why|when|your|but|they")
# Short words that are common in other languages with Latin letters.
_FOREIGN = re.compile(
    "der|das|und|ist|nicht|ich|ein|eine|mit|zu|auf|le|les|des|une|est|je|pas|du|pour|vous|el|los|las|que|por|una|es|mi"
    "|con|para|del|la|de|en|il|che|di|sono|uma|meu|het|een|ik|niet|van|och|att|det|ikke|jeg|og|nie|jest|na|se|ja|ei"
    "|bir|bu|yang|dan|saya|tidak|ini|ang|ng|sa|ya|wa|kwa"
)
_MOST_FOREIGN = 0.1


def is_english(texts: Sequence[str]) -> bool:
    """Whether nearly all are. Codes and keywords that are of no language count as English."""
    return sum(map(_is_foreign, texts)) <= _MOST_FOREIGN * len(texts)


def _is_foreign(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text[:500].lower())
    foreign = sum(1 for word in words if _FOREIGN.fullmatch(word) or not word.isascii())
    return foreign > sum(1 for word in words if _ENGLISH.fullmatch(word))
