"""A table that Stoker wrote may be written again. Any other may be someone's only copy of their labels."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stoker.runtime.errors import ConflictError

# How each kind of file begins, as CSV or as JSON.
PREDICTIONS = rb'path,.*,error(,unfamiliar)?\r?\n|\[\{(?=.*"(path|text)": )(?=.*"(task|probabilities|error)": )'
METRICS = rb"(run,state,(.*,)?)?metric,step,time,value\r?\n"
HELD_OUT = rb'path,(text,)?fold,run,|\[\s*\{(?=.*"fold": ?\d+, ?"run":)'
_LONGEST_LINE = 1 << 24


def is_replaceable(target: Path, kind: bytes) -> bool:
    """Whether it is no file, an empty one, or one of this kind."""
    if not os.path.isfile(target):  # noqa: PTH113 (Path.is_file raises where access is denied)
        return True
    with suppress(OSError), target.open("rb") as file:
        return not (line := file.readline(_LONGEST_LINE)) or bool(re.match(kind, line))
    return False


def require_replaceable(target: Path, kind: bytes, *, force: bool) -> None:
    if not (force or is_replaceable(target, kind)):
        raise ConflictError(
            f"{target} exists, and is no earlier output of this command. Name another, or overwrite it with --force."
        )


def require_no_input(target: Path, inputs: Iterable[str | Path]) -> None:
    for each in inputs:
        with suppress(OSError):
            if target.samefile(Path(each).expanduser()):
                raise ConflictError(f"The answers would replace {each}, which they are for. Name another --output.")
