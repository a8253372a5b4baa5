"""Learning-rate schedules. The function that previews a schedule is the one that trains."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stoker.spec.base import Count, KeyProblem, Number, Positive, Section

ScheduleName = Literal["fixed", "step", "multistep", "exp", "inv", "poly", "sigmoid", "linear", "cosine", "halving"]
Percent = Annotated[Number, Field(ge=0, le=100)]

# For each schedule: its keys with their defaults, and the factor on the rate at `p` percent of the run.
_SCHEDULES: dict[str, tuple[dict[str, Any], Callable[..., float]]] = {
    "fixed": ({}, lambda p, epoch: 1.0),
    "step": ({"every": 33, "gamma": 0.1}, lambda p, epoch, every, gamma: gamma ** math.floor(p / every)),
    "multistep": ({"at": [50, 85], "gamma": 0.5}, lambda p, epoch, at, gamma: gamma ** sum(x <= p for x in at)),
    "exp": ({"gamma": 0.95}, lambda p, epoch, gamma: gamma**p),
    "inv": ({"gamma": 0.1, "power": 0.5}, lambda p, epoch, gamma, power: (1 + gamma * p) ** -power),
    "poly": ({"power": 3}, lambda p, epoch, power: (1 - p / 100) ** power),
    "sigmoid": ({"at": 50, "gamma": 0.1}, lambda p, epoch, at, gamma: 1 / (1 + math.exp(min(700, gamma * (p - at))))),
    "linear": ({}, lambda p, epoch: 1 - p / 100),
    "cosine": ({}, lambda p, epoch: (1 + math.cos(math.pi * p / 100)) / 2),
    "halving": ({"start": 6}, lambda p, epoch, start: 0.5 ** max(0, epoch - start + 1)),
}


class ScheduleSpec(Section):
    name: ScheduleName | None = None
    """The shape of the learning rate over the run."""
    warmup: Percent | None = None
    """The percent of the run over which the rate climbs from zero."""
    every: Annotated[Percent, Field(gt=0)] | None = None
    """For step: the percent of the run between drops."""
    at: list[Percent] | None = None
    """For multistep: the percents at which the rate drops. For sigmoid: the one at which it is halved."""
    gamma: Positive | None = None
    """The size of each drop, or the steepness."""
    power: Positive | None = None
    """For inv and poly."""
    start: Count | None = None
    """For halving: the first epoch at half the rate."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(value.get("at"), int | float):
            return {**value, "at": [value["at"]]}
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keys_have_effect(self) -> Self:
        for key in sorted(self.dump().keys() - {"name", "warmup"}):
            takers = [name for name, (defaults, _) in _SCHEDULES.items() if key in defaults]
            if self.name not in takers:
                raise KeyProblem(key, f"has an effect only when schedule.name is {' or '.join(takers)}")
        if self.name == "sigmoid" and self.at is not None and len(self.at) != 1:
            raise KeyProblem("at", f"sigmoid takes one percent, but found {self.at}")
        if self.name in ("step", "multistep", "exp") and (self.gamma or 0) > 1:
            raise KeyProblem("gamma", f"expected at most 1, since the rate is multiplied by it, but found {self.gamma}")
        return self

    def completed(self) -> Self:
        name = self.name or "fixed"
        return self.parse({"name": name, "warmup": 0, **_SCHEDULES[name][0], **self.dump()})

    @property
    def needs_length(self) -> bool:
        return bool(self.warmup) or self.name not in (None, "fixed", "halving")

    def curve(self, total_steps: int | None) -> Callable[[int, int], float]:
        """The factor on the rate, as a function of the update and the epoch, both counted from 1."""
        keys = self.completed().dump()
        name, warmup = keys.pop("name"), keys.pop("warmup")
        if name == "sigmoid":
            (keys["at"],) = keys["at"]
        shape = _SCHEDULES[name][1]

        def factor(step: int, epoch: int) -> float:
            if total_steps is None:
                return shape(0, epoch, **keys)
            climb = min(1.0, 100 * step / (warmup * total_steps)) if warmup else 1.0
            return climb * shape(100 * (step - 1) / total_steps, epoch, **keys)

        return factor
