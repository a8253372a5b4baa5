"""A fold of a cross-validation is a dataset version with other splits. Its id is the version's and a suffix.

So is that of a version, or a fold, in which one run has moved some inputs to other splits.
"""

from __future__ import annotations

import re
from typing import NamedTuple


class Fold(NamedTuple):
    """The part that is held out, from 1, and how many there are."""

    number: int
    total: int


def fold_id(dataset: str, fold: Fold | None) -> str:
    return f"{dataset}~{fold.number}of{fold.total}" if fold else dataset


def moved_id(dataset: str, run: str | None) -> str:
    return f"{dataset}~for-{run}" if run else dataset


def parse_moved_id(text: str) -> tuple[str, str | None]:
    match = re.fullmatch(r"(.+)~for-([a-z0-9-]+)", text)
    return (match[1], match[2]) if match else (text, None)


def parse_fold_id(text: str) -> tuple[str, Fold | None]:
    text = parse_moved_id(text)[0]
    match = re.fullmatch(r"(.+)~([1-9]\d{0,2})of([1-9]\d{0,2})", text)
    return (match[1], Fold(int(match[2]), int(match[3]))) if match else (text, None)
