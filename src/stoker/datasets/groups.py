"""Finds the column of a table that says whose an input is."""

import re
from collections.abc import Container, Sequence

# As the value of `group`, it turns grouping off.
NO_GROUP = "none"

_NUMBER = "(id|ids|uid|uuid|identifier|no|nr|num|number|code|key|name|index|idx)"
_PLACE = "(study|clinical|collection|acquisition|imaging|recruitment|sampling|field)?(site|hospital|clinic|institution)"
# The narrowest first: a patient is at one site, and a few sites would make a poor split.
_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        "group",
        f"(anon|anonymous|anonymi[sz]ed|unique)?(patient|subject|participant|subj|donor)s?{_NUMBER}?",
        f"{_NUMBER}(patient|subject|participant)|(pat|pt|person|animal|mouse|case|group){_NUMBER}|usubjid|mrn",
        f"lesion{_NUMBER}",
        f"{_PLACE}s?{_NUMBER}?|(centre|center){_NUMBER}|{_NUMBER}site",
    )
]


def group_column(header: Sequence[str], asked: str | None, exclude: Container[int] = ()) -> int | None:
    """The place of the column that `asked` names, or without it of one that names a patient, a subject or a site.

    `exclude` are the places of columns that have another use, such as the labels'.
    """
    plain = [_plain(heading) for heading in header]
    if asked in header:
        return header.index(asked)
    if asked:
        return plain.index(_plain(asked)) if asked != NO_GROUP and _plain(asked) in filter(None, plain) else None
    found = (at for pattern in _HEADINGS for at, name in enumerate(plain) if pattern.fullmatch(name))
    return next((at for at in found if at not in exclude), None)


def noted(heading: str) -> str:
    """What to tell a user who did not ask for the column."""
    return f"Took the column '{heading}' as the group, which stays in one split. group={NO_GROUP} turns that off."


def _plain(heading: str) -> str:
    return re.sub(r"[\s_.#()/:-]", "", heading.casefold())
