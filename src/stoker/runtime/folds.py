"""A fold of a cross-validation is a dataset version with other splits. Its id is the version's and a suffix."""

from __future__ import annotations

import re
from typing import NamedTuple


class Fold(NamedTuple):
    """The part that is held out, from 1, and how many there are."""

    number: int
    total: int


def fold_id(dataset: str, fold: Fold | None) -> str:
    return f"{dataset}~{fold.number}of{fold.total}" if fold else dataset


def parse_fold_id(text: str) -> tuple[str, Fold | None]:
    match = re.fullmatch(r"(.+)~([1-9]\d{0,2})of([1-9]\d{0,2})", text)
    return (match[1], Fold(int(match[2]), int(match[3]))) if match else (text, None)
