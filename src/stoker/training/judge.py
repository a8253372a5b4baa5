"""Keeps track of the best validation so far, and of how long ago it was."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from stoker.runtime.errors import StokerError, did_you_mean
from stoker.runtime.run import as_cost
from stoker.spec.best import BestSpec


@dataclass
class Judge:
    best: BestSpec
    # False when Stoker chose the metric: a trial that reports no loss then simply has no best.
    required: bool
    lowest: float = math.inf
    since_best: int = 0

    def judge(self, values: Mapping[str, float]) -> float | None:
        """The cost of a new best; None for any other result."""
        if self.best.metric not in values:
            if self.required:
                name = self.best.metric or "val/loss"
                raise StokerError(
                    f"best.metric: this run does not report {name!r}.{did_you_mean(name, values)} "
                    f"It reports {', '.join(list(values)[:20])}."
                )
            return None
        cost = as_cost(values[self.best.metric or ""], self.best.goal)
        if cost is None or cost >= self.lowest:
            self.since_best += 1
            return None
        self.lowest, self.since_best = cost, 0
        return cost

    @property
    def reason_to_stop(self) -> str | None:
        if self.best.patience and self.since_best >= self.best.patience:
            return f"Stopped early: {self.best.metric} did not improve in {self.best.patience} validations."
        return None
