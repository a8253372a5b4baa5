"""The target of generation. It has no labels to read, since each answer is part of its conversation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from stoker.datasets import labels

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from stoker.api.blocks import Block

_NOUNS = {"chat": "conversations", "completion": "prompts and completions", "text": "plain text"}


class Target(labels.Target):
    task, noun = "generation", "answers"

    def __init__(self, form: str) -> None:
        self.form, self.names = form, []

    @property
    def summary(self) -> str:
        return _NOUNS[self.form]

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["form"])

    def dump(self) -> dict[str, Any]:
        return {"task": self.task, "form": self.form}

    def encode(self, labels: list[str]) -> NDArray[Any]:
        return np.array(labels, np.str_)

    def caption(self, encoded: Any) -> str:
        return str(encoded)

    def translate(self, other: Self, encoded: NDArray[Any]) -> NDArray[Any]:
        return encoded

    def blocks(self, counts: labels.Counts) -> list[Block]:
        """There are no classes to count."""
        return []
