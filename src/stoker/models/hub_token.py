"""Whose token the Hugging Face hub is asked with."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

TOKEN = "HF_TOKEN"
_askers_token: ContextVar[str | None] = ContextVar("token", default=None)


@contextmanager
def using_token(token: str | None) -> Iterator[None]:
    """For a process that serves several people. A run or a job has its submitter's in its environment."""
    before = _askers_token.set(token)
    try:
        yield
    finally:
        _askers_token.reset(before)


def hub_token() -> str | bool:
    """Never the one that the server's account has stored, which is not the submitter's."""
    return (_askers_token.get() or os.environ.get(TOKEN, "")).strip() or False
