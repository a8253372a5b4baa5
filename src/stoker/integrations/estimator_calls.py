"""A script's calls of `Estimator.train`. A resume passes through them all again, and `steps` counts from each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Call(NamedTuple):
    first_step: int
    steps: int | None
    max_steps: int | None

    @property
    def last_step(self) -> int | None:
        return self.max_steps if self.steps is None else self.first_step + self.steps


class Calls:
    """`saved` is the state of the checkpoint that the attempt goes on from. The release's holds no calls."""

    def __init__(self, saved: Mapping[str, Any] | None) -> None:
        self.made: list[Call] = []
        # Those up to the checkpoint that this attempt has yet to come to.
        self.ahead = [Call(*each) for each in saved.get("calls", [(0, None, None)])] if saved else []
        self._last_is_done = bool(saved and saved["done"])

    def begin(self, call: Call) -> bool:
        """Note a call, as made at the checkpoint's step if any are `ahead`. Returns whether it has steps to make."""
        while self._was_left_out(call):
            self.made.append(self.ahead.pop(0))
        step, is_over = call.first_step, False
        if self.ahead:
            earlier = self.ahead.pop(0)
            call = call._replace(first_step=earlier.first_step)
            # A fork may ask more of the last one.
            is_over = bool(self.ahead) or (self._last_is_done and call == earlier)
        self.made.append(call)
        return not is_over and (call.last_step is None or step < call.last_step)

    def _was_left_out(self, call: Call) -> bool:
        """The Estimator tells no hook of a call whose `max_steps` its `model_dir` has reached."""
        if not self.ahead or self.ahead[0].max_steps in (None, call.max_steps):
            return False
        if len(self.ahead) > 1:
            return self.ahead[0].max_steps == self.ahead[1].first_step
        return self._last_is_done and self.ahead[0].max_steps == call.first_step
