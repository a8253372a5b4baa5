"""Adds arguments to a command's script, which may be one of several in a shell's line."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePath

from stoker.runtime.errors import StokerError

CHECKPOINT = "{checkpoint}"
RESUME_ARGS = "{resume_args}"

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
# A comment, or one command of a line: quoted text, a substitution, a redirection, or anything but an operator.
_PIECE = re.compile(
    r"""\s*#.*|((?:'[^']*'|"(?:\\.|[^"\\])*"|\\[\s\S]|\$\([^()]*\)|[<>]&|&>|(?!\s+#)[^;&|()\n'"\\])+)"""
)
_SETS_UP = re.compile(r"\s*(source|\.|cd|export|echo|mkdir|set|trap|pip|cp|tee)\s")
_IS_A_SCRIPT = re.compile(r"\b(python[\d.]*|torchrun|accelerate|deepspeed)\s|\.(py|sh)\b")


def with_resume_args(words: Sequence[str], extra: Sequence[str]) -> list[str]:
    """In the place of `{resume_args}`, or else as `extended` adds them."""
    if not any(RESUME_ARGS in word for word in words):
        return extended(words, extra)
    each = (extra if word == RESUME_ARGS else [word.replace(RESUME_ARGS, shlex.join(extra))] for word in words)
    return [word for part in each for word in part]


def extended(words: Sequence[str], extra: Sequence[str]) -> list[str]:
    """After the last argument. In `bash -c LINE`, after that of the line's training script.

    Raises:
        StokerError: If a shell's line has several commands that could be meant.
    """
    at = shell_line(words)
    if at is None or not extra:
        return [*words, *extra]
    line = words[at]
    if re.search(r"\$(@|\*|\{@)", line):
        # The first word after the line is the shell's own name.
        return [*words, *([] if words[at + 1 :] else [words[0]]), *extra]
    commands = [found for found in _PIECE.finditer(line) if (found[1] or "").strip() and not _SETS_UP.match(found[1])]
    for sign in (_IS_A_SCRIPT, re.compile("train|finetune")):
        commands = [each for each in commands if sign.search(each[0])] or commands
    if len(commands) != 1:
        raise StokerError(
            f"It is not clear which command of {line!r} is to get {shlex.join(extra)}. "
            f'Mark the place in the line: with {RESUME_ARGS} for resume_args, or else with "$@".'
        )
    end = commands[0].start() + len(commands[0][0].rstrip())
    return [*words[:at], f"{line[:end]} {shlex.join(extra)}{line[end:]}", *words[at + 1 :]]


def shell_line(words: Sequence[str]) -> int | None:
    """The place of LINE in a command such as `bash -c LINE`. None for any other command."""
    shell = next((at for at, word in enumerate(words) if PurePath(word).name in _SHELLS), len(words))
    for at in range(shell + 1, len(words) - 1):
        if re.fullmatch(r"-[a-z]*c[a-z]*", words[at]):
            return at + 1
        if not words[at].startswith("-") and not re.fullmatch(r"-[a-z]*o", words[at - 1]):
            break
    return None
