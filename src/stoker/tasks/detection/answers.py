"""A prediction as a row of a table."""

from collections.abc import Mapping
from typing import Any

# What a file that cannot be read gets.
NO_ANSWER: dict[str, Any] = {"boxes": [], "counts": {}, "areas": {}}


def shown(answer: Mapping[str, Any]) -> dict[str, str]:
    return {"objects": ", ".join(f"{count:,} {name}" for name, count in answer["counts"].items() if count) or "none"}


def in_full(answer: Mapping[str, Any]) -> list[tuple[str, float]]:
    """For each class, its boxes and the sum of their areas in pixels."""
    return [(f"{kind}({name})", answer[f"{kind}s"][name]) for name in answer["counts"] for kind in ("count", "area")]
