"""A prediction as a row of a table."""

from collections.abc import Mapping
from typing import Any

# What a file that cannot be read gets.
NO_ANSWER: dict[str, Any] = {"values": {}}


def shown(answer: Mapping[str, Any]) -> dict[str, str]:
    return {name: f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}" for name, value in in_full(answer)}


def in_full(answer: Mapping[str, Any]) -> list[tuple[str, float]]:
    """A table of answers has some columns of its own."""
    taken = ("path", "error", "unfamiliar")
    return [(f"value({name})" if name in taken else name, each) for name, each in answer["values"].items()]
