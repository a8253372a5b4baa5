"""Shapes that several answers share."""

import math
from typing import Annotated, Literal

from pydantic import PlainSerializer
from typing_extensions import TypedDict

NonFinite = Literal["NaN", "Infinity", "-Infinity"]


def _spell(value: float) -> float | NonFinite:
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


# JSON has no NaN or infinity, so those travel as strings.
Value = Annotated[float, PlainSerializer(_spell, when_used="json")]


class FieldProblem(TypedDict):
    field: str
    message: str


class Refusal(TypedDict):
    """The body of every 4xx answer."""

    message: str
    problems: list[FieldProblem]


class ServerInfo(TypedDict):
    version: str
    pid: int
    home: str


class Link(TypedDict):
    path: str
