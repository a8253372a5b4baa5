"""The one line of a failed program's output that says what went wrong."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_WIDTH = 500
# A tracker's summary and a launcher's report follow a traceback. Much more, and the program had got over it.
_MOST_LINES_AFTER = 40
_LINES_SEARCHED = 10
# PyTorch's `[rank1]: `, torchrun's `[default1]:` with --tee, and mpirun's `[1,0]<stderr>:`.
_RANK = re.compile(r"(\[[a-z]+\d+\]: ?|\[\d+,\d+\]<std...>:)*")
# The margin of an exception group.
_MARGIN = re.compile(r" +[|+] ")
# The second ends a traceback that Rich has drawn.
_FRAME = re.compile(r' +File "(?:.*/)?(?P<file>.*)", line (?P<number>\d+)|╰─+╯')
_EXCEPTION = re.compile(r"(?:[\w<>]+\.)*(_*[A-Z]\w*|error|gaierror|timeout)(?::|$)")
_NOT_FATAL = ("Exception ignored", "Exception in thread")
# These only say that another process has failed.
_LAUNCHERS = ("ChildFailedError", "CalledProcessError", "ProcessExitedException")
_COMPLAINT = re.compile(
    r"\b(error|fatal|panic|panicked|failed|cannot|can't|not found|no such|no module|denied)\b|(?-i:Error|Exception):",
    re.IGNORECASE,
)


@dataclass
class _Raised:
    rank: str
    kind: str
    text: str
    place: int


def exception_line(lines: Sequence[str], status: int) -> str | None:
    """The Python exception that ended a program, whose output ends with `lines`. Of a chain, it is the last."""
    lines = _printed(lines)
    raised = list(_exceptions(lines))
    if not raised:
        return None
    is_launched = raised[-1].kind in _LAUNCHERS
    # Python leaves with 1, so another status comes from a program that went on, unless nothing follows.
    if not is_launched and len(lines) - raised[-1].place > (_MOST_LINES_AFTER if status == 1 else 2):
        return None
    own = [each for each in raised if each.kind not in _LAUNCHERS] or raised
    if own[-1].rank:
        # The rank that fails first takes the others with it.
        first = next(each.rank for each in own if each.rank)
        own = [each for each in own if each.rank == first]
    return own[-1].text[:_WIDTH]


def last_words(lines: Sequence[str]) -> str | None:
    """For any other program: the last of its final lines that reads like an error, or else the very last."""
    final = [line.strip()[:_WIDTH] for line in _printed(lines)[-_LINES_SEARCHED:]]
    return next((line for line in reversed(final) if _COMPLAINT.search(line)), final[-1] if final else None)


def _printed(lines: Sequence[str]) -> list[str]:
    """By the program, and not by its supervisor."""
    return [line for line in lines if line.strip() and not line.startswith("stoker: ")]


def _exceptions(lines: Sequence[str]) -> Iterator[_Raised]:
    # By rank, the innermost frame so far.
    in_traceback: dict[str, re.Match[str]] = {}
    is_fatal = True
    for place, whole in enumerate(lines):
        rank, line = _split(whole)
        if "Traceback (most recent call last)" in line:
            is_fatal = not (place and _split(lines[place - 1])[1].startswith(_NOT_FATAL))
        elif frame := _FRAME.match(line):
            in_traceback[rank] = frame
        elif rank in in_traceback and (exception := _EXCEPTION.match(line)):
            frame = in_traceback.pop(rank)
            if line == exception[0] and not line.endswith(":") and frame["file"]:
                # As from a plain `assert`, whose name alone says nothing.
                line = f"{line} at {frame['file']}:{frame['number']}"
            elif line.endswith(":") and place + 1 < len(lines):
                line = f"{line} {_split(lines[place + 1])[1].strip()}"
            if is_fatal:
                yield _Raised(rank, exception[1], line, place)


def _split(line: str) -> tuple[str, str]:
    rest = _RANK.sub("", line, count=1)
    margin = _MARGIN.match(rest)
    return line.removesuffix(rest).strip(), rest[margin.end() if margin else 0 :].rstrip()
