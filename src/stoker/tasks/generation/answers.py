"""A prediction as a row of a table."""

from collections.abc import Mapping
from typing import Any

# What an input that cannot be read gets.
NO_ANSWER: dict[str, Any] = {"answer": ""}


def shown(answer: Mapping[str, Any]) -> dict[str, str]:
    return {"answer": answer["answer"] + " \N{HORIZONTAL ELLIPSIS}" * bool(answer.get("unfinished"))}


def in_full(answer: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [("answer", answer["answer"])]
