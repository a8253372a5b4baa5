"""A prediction as a row of a table."""

from collections.abc import Mapping
from typing import Any

# What a file that cannot be read gets.
NO_ANSWER: dict[str, Any] = {"mask": None, "counts": {}, "areas": {}}


def shown(answer: Mapping[str, Any]) -> dict[str, str]:
    whole = sum(answer["areas"].values())
    largest = sorted(answer["areas"].items(), key=lambda each: -each[1])[:4]
    return {"areas": ", ".join(f"{name} {area / whole:.1%}" for name, area in largest if area), "mask": answer["mask"]}


def in_full(answer: Mapping[str, Any]) -> list[tuple[str, int]]:
    """For each class, its separate regions and its pixels."""
    return [(f"{kind}({name})", answer[f"{kind}s"][name]) for name in answer["areas"] for kind in ("count", "area")]
