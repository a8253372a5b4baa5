"""Finding the lines of a run's log that hold a text."""

import time
from collections import deque
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from stoker.api.runs import LogMatch, LogMatches
from stoker.launch.logs import AttemptLog, attempt_logs, plain
from stoker.runtime.folders import RunFolder

MOST_MATCHES = 1000
LONGEST_TEXT = 200
_BLOCK_BYTES = 2**20
# Room for the longest text in wide characters and colours, where a line is cut in two.
_OVERLAP_BYTES = 20 * LONGEST_TEXT
_SECONDS = 0.25
_CONTEXT_CHARACTERS = 300


class _Block(NamedTuple):
    attempt: int
    start: int
    data: bytes
    # Where the next one starts.
    end: int


def search_log(folder: RunFolder, text: str, offset: int) -> LogMatches:
    """From `offset` to the end, or as far as it gets in a moment, so that no log is too large to ask about."""
    logs, wanted, deadline = attempt_logs(folder), text.casefold(), time.monotonic() + _SECONDS
    size = sum(log.size for log in logs)
    matches: deque[LogMatch] = deque(maxlen=MOST_MATCHES)
    count, end, unfinished, is_done = 0, offset, None, True
    for block in _blocks(logs, offset):
        amount, found = _search(block, wanted)
        if block.end == block.start:
            unfinished = found[0] if found else None
            break
        count, end = count + amount, block.end
        matches.extend(found)
        if time.monotonic() > deadline:
            is_done = end == size
            break
    return {
        "count": count,
        "matches": list(matches),
        "unfinished": unfinished,
        "end": end,
        "size": size,
        "done": is_done,
    }


def _blocks(logs: list[AttemptLog], offset: int) -> Iterator[_Block]:
    """Whole lines, where they fit. A last line that may still grow comes by itself, and ends where it starts."""
    for log, log_end in zip(logs, accumulate(log.size for log in logs), strict=True):
        while offset < log_end:
            with log.path.open("rb") as file:
                file.seek(log.size - (log_end - offset))
                data = file.read(min(_BLOCK_BYTES, log_end - offset))
            if whole := data.rfind(b"\n") + 1:
                data, end = data[:whole], offset + whole
            elif len(data) == _BLOCK_BYTES:
                end = offset + len(data) - _OVERLAP_BYTES
            else:
                end = offset if log is logs[-1] else log_end
            yield _Block(log.attempt, offset, data, end)
            offset = end


def _search(block: _Block, wanted: str) -> tuple[int, list[LogMatch]]:
    """How many lines match, and the last of them."""
    text = plain(block.data.decode(errors="replace"))
    if wanted not in (folded := text.casefold()):
        return 0, []
    places = [place for place, line in enumerate(folded.split("\n")) if wanted in line]
    lines, lengths = text.split("\n"), [0, *accumulate(map(len, block.data.split(b"\n")))]
    return len(places), [
        {"attempt": block.attempt, "offset": block.start + lengths[at] + at, "text": _excerpt(lines[at], wanted)}
        for at in places[-MOST_MATCHES:]
    ]


def _excerpt(line: str, wanted: str) -> str:
    """Of a line that was rewritten, as a progress bar's is, the last state that matches."""
    state = next((each for each in reversed(line.split("\r")) if wanted in each.casefold()), line)
    start = max(0, state.casefold().find(wanted) - _CONTEXT_CHARACTERS)
    end = start + len(wanted) + 2 * _CONTEXT_CHARACTERS
    return f"{'…' if start else ''}{state[start:end]}{'…' if end < len(state) else ''}"
