"""Learning-rate schedules. The function that previews a schedule is the one that trains."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stoker.spec.base import Count, KeyProblem, NonNegative, Number, Positive, Section, SpecError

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
# These fall to zero, and are stretched to end on min_lr. The others stop falling when they reach it.
_END_AT_ZERO = ("poly", "linear", "cosine")


def _percent_or_steps(value: Any) -> float | str:
    text = str(value).strip().lower()
    if steps := re.fullmatch(r"(\d{1,12}) *steps?", text):
        return f"{int(steps[1])} steps"
    with suppress(ValueError):
        if 0 <= (percent := float(text.removesuffix("%"))) <= 100:
            return percent
    raise ValueError(f"expected a percent up to 100, such as 5, or steps, such as '500 steps', but found {value!r:.80}")


class ScheduleSpec(Section):
    name: ScheduleName | None = None
    """The shape of the learning rate over the run."""
    warmup: Annotated[float | str, BeforeValidator(_percent_or_steps)] | None = None
    """How long the rate climbs from zero: a percent of the run, or steps, as in 500 steps."""
    min_lr: NonNegative | None = None
    """The learning rate that the schedule falls to. Default: 0."""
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

    @classmethod
    def hint(cls, key: str) -> str:
        return " Write schedule.warmup='500 steps'." if key in ("warmup_steps", "warmup_iters") else super().hint(key)

    @model_validator(mode="after")
    def _keys_have_effect(self) -> Self:
        if self.min_lr and self.name == "fixed":
            raise KeyProblem("min_lr", "has no effect on a fixed rate. Give a schedule that falls, such as cosine")
        for key in sorted(self.dump().keys() - {"name", "warmup", "min_lr"}):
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
        return bool(isinstance(self.warmup, float) and self.warmup) or self.name not in (None, "fixed", "halving")

    @property
    def warmup_steps(self) -> int | None:
        """If it was given in steps."""
        return int(self.warmup.split()[0]) if isinstance(self.warmup, str) else None

    def floor(self, base_rate: float) -> float:
        """`min_lr` as a factor on the rate."""
        if self.min_lr and self.min_lr > base_rate:
            raise SpecError.at(
                "schedule.min_lr",
                f"{self.min_lr:g} is above the learning rate, {base_rate:g}. Lower it, or raise optimizer.lr.",
            )
        return self.min_lr / base_rate if self.min_lr else 0.0

    def curve(self, total_steps: int | None, base_rate: float = 1.0) -> Callable[[int, int], float]:
        """The factor on `base_rate`, as a function of the update and the epoch, both counted from 1."""
        keys = self.completed().dump()
        name, warmup, _ = keys.pop("name"), keys.pop("warmup"), keys.pop("min_lr", None)
        if name == "sigmoid":
            (keys["at"],) = keys["at"]
        shape, floor = _SCHEDULES[name][1], self.floor(base_rate)
        # In hundredths of a step.
        climb = warmup * (total_steps or 0) if self.warmup_steps is None else 100 * self.warmup_steps

        def factor(step: int, epoch: int) -> float:
            fall = shape(100 * (step - 1) / total_steps if total_steps else 0, epoch, **keys)
            fall = floor + (1 - floor) * fall if name in _END_AT_ZERO else max(floor, fall)
            return min(1.0, 100 * step / climb) * fall if climb else fall

        return factor
