"""A prediction as a row of a table."""

from collections.abc import Mapping
from typing import Any

# What a file that cannot be read gets.
NO_ANSWER: dict[str, Any] = {"labels": [], "probabilities": {}}


def shown(answer: Mapping[str, Any]) -> dict[str, str]:
    chances = answer["probabilities"]
    others = sorted(chances.keys() - set(answer["labels"]), key=lambda name: (-chances[name], name))

    def listed(names: list[str]) -> str:
        return ", ".join(f"{name} {chances[name]:.1%}" for name in names)

    return {"labels": listed(answer["labels"]) or "(none)", "next": listed(others[:2])}


def in_full(answer: Mapping[str, Any]) -> list[tuple[str, str | float]]:
    each = [(f"p({name})", float(f"{chance:.6g}")) for name, chance in answer["probabilities"].items()]
    return [("labels", "|".join(answer["labels"])), *each]
