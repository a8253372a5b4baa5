"""Errors that are shown as a message, never as a traceback."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches


class StokerError(Exception):
    """A problem that the user can fix. The message names the fix, and trying again unchanged would not help."""


class NotFoundError(StokerError):
    """The run, dataset or file that was named does not exist."""


class ConflictError(StokerError):
    """The request is well formed, but the thing it names is in the wrong state for it."""


class ForbiddenError(StokerError):
    """Whoever asks may not do this."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, with a leading space; empty when none is near."""
    nearest = get_close_matches(word, list(choices), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
