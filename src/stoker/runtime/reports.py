"""What a command's processes tell their supervisor's capture: lines of JSON, added to one file."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

# Names that file, on the machine of the first rank.
REPORTS_VARIABLE = "STOKER_REPORTS"
# How many first values show two curves to be the same, whatever they are called.
OPENING = 3
FILE = os.environ.get(REPORTS_VARIABLE)


def report(kind: str, **fields: Any) -> None:
    """Writes at once, so that it needs no thread, and loses nothing in a forked child or at a kill."""
    if FILE:
        with suppress(OSError):
            os.write(_descriptor(FILE), json.dumps({"kind": kind, **fields}).encode() + b"\n")


@cache
def _descriptor(file: str) -> int:
    return os.open(file, os.O_WRONLY | os.O_APPEND)


class Openings:
    """Reports the first values of each of `run.log`'s curves, so that capture makes no second curve of them."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._done: set[str] = set()

    def note(self, values: Mapping[str, float]) -> None:
        if FILE and not self._done.issuperset(values):
            report("own", values=(young := {name: values[name] for name in values.keys() - self._done}))
            self._counts.update(young.keys())
            self._done.update(name for name in young if self._counts[name] >= OPENING)
