"""Parsing Python's syntax in a process that has threads."""

import ast
import threading
from typing import Any

# Python 3.11 keeps one count of a parse's depth for all threads, and raises SystemError when two overlap.
_PARSING = threading.Lock()


def parse(source: bytes) -> ast.Module:
    """As `ast.parse`."""
    with _PARSING:
        return ast.parse(source)


def literal(text: str) -> Any:
    """As `ast.literal_eval`."""
    with _PARSING:
        return ast.literal_eval(text)
