"""When something that happens every so often is due."""

import math
from collections.abc import Callable

from stoker.spec.units import parse_interval


class Cadence:
    def __init__(self, text: str | None, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.interval = parse_interval(text or "never")
        self._periods = 0
        self._since = clock()

    def is_due(self, step: int, epochs: float) -> bool:
        return self._periods_at(step, epochs) > self._periods

    def restart(self, step: int, epochs: float) -> None:
        self._since = self._clock()
        self._periods = self._periods_at(step, epochs)

    def _periods_at(self, step: int, epochs: float) -> int:
        if self.interval is None:
            return 0
        elapsed = {"steps": step, "epochs": epochs, "seconds": self._clock() - self._since}[self.interval.unit]
        # 0.3 / 0.1 falls just short of 3.
        return math.floor(elapsed / self.interval.amount + 1e-9)
