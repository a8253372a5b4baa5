"""What a label's cell says."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from stoker.datasets.names import composed

# Joins the cells of an input's label, none of which may hold it.
BETWEEN_COLUMNS = "\t"
WHOLE_NUMBER = re.compile(r"(\d{1,9})(?:\.0+)?")
# What spreadsheets and data frames write for a value that is not there.
NO_VALUE = re.compile(r"|nan|null|#?n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_SET = {"1", "true", "yes", "y", "x", "wahr", "vrai"}
_UNSET = {"0", "-1", "false", "no", "n", "", "falsch", "faux"}


@lru_cache(maxsize=4096)
def tidy(label: str) -> str:
    """Differences that nobody meant must not make a new class: kinds of space, wide digits, a spreadsheet's 3.0."""
    number = WHOLE_NUMBER.fullmatch(label.strip())
    return unicodedata.normalize("NFKC", number[1]) if number else " ".join(composed(label).split())


def flag(cell: str) -> bool | None:
    """Whether a cell of a one-hot column is set. None if it says something else."""
    word = _word(cell)
    return True if word in _SET else False if word in _UNSET else None


def are_flags(cells: Iterable[str]) -> bool:
    """With two ways to say no, as 0 beside -1 or beside an empty cell, one of them means something else."""
    distinct = set(map(_word, set(cells)))
    return None not in map(flag, distinct) and len(distinct & _UNSET) <= 1


def _word(cell: str) -> str:
    """NumPy saves a 1 as 1.000e+00."""
    return re.sub(r"(?<=\d)([.,]0*)?(e\+?0+)?$", "", cell.strip().casefold())
