"""Tells which columns of a table hold its texts."""

import re
from collections.abc import Sequence

from stoker.datasets.names import some
from stoker.datasets.sources.sheets import plain
from stoker.runtime.errors import StokerError, did_you_mean

TEXT_NAMES = (
    *("text", "sentence", "review", "reviewtext", "content", "body", "message", "comment", "commenttext", "tweet"),
    *("utterance", "document", "article", "abstract", "question", "query", "description", "sms", "input", "prompt"),
)
PAIR_NAMES = (
    *(
        (f"{name}{first}", f"{name}{second}")
        for name in ("text", "sentence", "question")
        for first, second in ("12", "ab")
    ),
    *(("text", "textpair"), ("text", "pair"), ("premise", "hypothesis"), ("#1string", "#2string")),
    *(("question", "sentence"), ("question", "passage"), ("query", "passage"), ("query", "document")),
)
HEADINGS = {*TEXT_NAMES, *(name for pair in PAIR_NAMES for name in pair)}
# Chinese, Japanese and Thai put no spaces between words.
_SPACED = r"[^\s\u3040-\u9fff\u0e00-\u0eff]"
_WORD = re.compile(rf"[\u3040-\u9fff]{{1,2}}|[\u0e00-\u0eff]{{1,4}}|{_SPACED}*(?={_SPACED})[^\W\d_]{_SPACED}*")
_LEAST_WORDS = 2.5
_LEAST_DISTINCT = 0.1


def words_in(cell: str) -> int:
    return len(_WORD.findall(cell[:1000]))


def wordy(rows: Sequence[Sequence[str]]) -> list[int]:
    """The columns that read like texts: of several words, and not a few phrases over and over."""
    columns = [[cell for cell in column if cell] for column in zip(*rows, strict=True)]
    return [
        place
        for place, cells in enumerate(columns)
        if len(set(cells)) > _LEAST_DISTINCT * len(rows) and sum(map(words_in, cells)) >= _LEAST_WORDS * len(cells)
    ]


def named_columns(header: Sequence[str], asked: str | Sequence[str], key: str, location: str) -> list[int]:
    """`asked` may be a list as it was typed."""
    headings = list(map(plain, header))
    if isinstance(asked, str):
        asked = [asked] if plain(asked) in headings else asked.strip("[]").split(",")
    if absent := next((name for name in asked if plain(name) not in headings), None):
        raise StokerError(
            f"{key}: {location} has no column '{absent}', only {some(header)}.{did_you_mean(absent, header)}"
        )
    return [headings.index(plain(name)) for name in asked]


def text_columns(header: Sequence[str], rows: Sequence[Sequence[str]], taken: Sequence[int] = ()) -> list[int] | None:
    """One column or a pair, outside those `taken`. None where that cannot be told."""
    places = {plain(heading): place for place, heading in enumerate(header) if place not in taken}
    for pair in PAIR_NAMES:
        if all(name in places for name in pair):
            return [places[name] for name in pair]
    candidates = [place for place in wordy(rows) if place not in taken]
    known = [places[name] for name in TEXT_NAMES if name in places]
    if "text" in places:
        return [places["text"]]
    if len(known) == 1 and (known[0] in candidates or not candidates):
        return known
    if len(candidates) == 2 and len({plain(header[place])[:-1] for place in candidates}) == 1:
        return candidates
    if len(candidates) == 1:
        return candidates
    likely = [place for place in known if place in candidates]
    return likely if len(likely) == 1 else None
