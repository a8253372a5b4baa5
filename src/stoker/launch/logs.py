"""Reads a run's log: the output of all its attempts, end to end."""

import re
from pathlib import Path
from typing import NamedTuple

from stoker.launch.part_logs import gather
from stoker.runtime.files import size_now
from stoker.runtime.folders import RunFolder

_TAIL_BYTES = 2**18
_TAIL_LINES = 30
_TRACEBACK_LINES = 150
_TAIL_LINE_WIDTH = 2000
# Colours and cursor moves; titles and links; character sets and other short codes.
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*\a?|[ -/]*[0-~])")


class Stretch(NamedTuple):
    data: bytes
    start: int
    log_size: int


class AttemptLog(NamedTuple):
    attempt: int
    path: Path
    size: int


def attempt_logs(folder: RunFolder) -> list[AttemptLog]:
    """Oldest first."""
    attempts = {number: folder.attempt(number) for number in folder.attempt_numbers()}
    for attempt in attempts.values():
        gather(attempt)
    return [AttemptLog(number, attempt.log, size_now(attempt.log)) for number, attempt in attempts.items()]


def read_stretch(folder: RunFolder, offset: int, most: int) -> Stretch:
    """A negative offset counts from the end."""
    logs = attempt_logs(folder)
    total = sum(log.size for log in logs)
    start = max(0, total + offset) if offset < 0 else min(offset, total)
    data, skip = b"", start
    for _, path, size in logs:
        if skip < size and len(data) < most:
            with path.open("rb") as file:
                file.seek(skip)
                data += file.read(min(size - skip, most - len(data)))
        skip = max(0, skip - size)
    return Stretch(data, start, total)


def plain(text: str) -> str:
    """Without the codes that only a terminal understands."""
    return _TERMINAL_CODES.sub("", text).replace("\0", "")


def last_lines(folder: RunFolder) -> list[str]:
    """The end of the last attempt's output, as plain text."""
    length = min(_TAIL_BYTES, next((log.size for log in reversed(attempt_logs(folder)) if log.size), 0))
    text = plain(read_stretch(folder, -length, length).data.decode(errors="replace"))
    # A progress bar rewrites its line, and only its last state is worth showing.
    return [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]


def log_tail(folder: RunFolder) -> str:
    """The last attempt's last lines, after its traceback if that lies further back."""
    lines = [line[-_TAIL_LINE_WIDTH:] for line in last_lines(folder)]
    tracebacks = [place for place, line in enumerate(lines) if "Traceback (most recent call last)" in line]
    # The first of several is often the cause: a chained error's, or a rank's before its launcher's.
    near = [place for place in tracebacks if len(lines) - place <= _TRACEBACK_LINES]
    if near or not tracebacks:
        return "\n".join(lines[max(0, min([*near, len(lines) - _TAIL_LINES])) :])
    first = tracebacks[-1]
    return "\n".join([*lines[first : first + _TRACEBACK_LINES - _TAIL_LINES], "...", *lines[-_TAIL_LINES:]])
