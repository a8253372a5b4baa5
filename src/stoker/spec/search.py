"""What a sweep varies, and how it chooses."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from stoker.spec.base import KeyProblem, Positive, Section, SpecError, Whole

MAX_RUNS = 1000

Point = dict[str, Any]
Runs = Annotated[Whole, Field(ge=1, le=MAX_RUNS)]
Bound = Annotated[int, Field(strict=True, gt=-(2**53), lt=2**53)] | Annotated[float, Field(allow_inf_nan=False)]


class Range(Section):
    min: Bound
    max: Bound
    log: bool | None = None
    """Spread values evenly over their orders of magnitude."""
    integer: bool | None = None
    """Whole numbers only. Default: as the key requires, or as min and max are written."""
    step: Positive | None = None
    """Only multiples of this above min."""
    count: Annotated[Runs, Field(ge=2)] | None = None
    """Only this many evenly spread values."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min >= self.max:
            raise KeyProblem("max", f"expected more than min ({self.min}), but found {self.max}")
        if self.log and self.min <= 0:
            raise KeyProblem("min", f"a log range starts above 0, but found {self.min}")
        if self.step and (self.log or self.count):
            raise KeyProblem("step", "cannot be combined with log or count")
        if self.integer and not all(float(each).is_integer() for each in (self.min, self.max, self.step or 1)):
            raise KeyProblem("integer", "needs whole numbers for min, max and step")
        return self

    @property
    def size(self) -> int | None:
        """How many values it holds; None for all that lie between its ends."""
        step = self.step or (1 if self.integer and not self.log else None)
        return self.count or (step and math.floor((self.max - self.min) / step + 1e-9) + 1) or None

    def values(self) -> list[float]:
        assert self.size
        if self.log:
            spread = [self.min * (self.max / self.min) ** (index / (self.size - 1)) for index in range(self.size)]
        else:
            step = (self.max - self.min) / (self.size - 1) if self.count else self.step or 1
            spread = [self.min + index * step for index in range(self.size)]
        return list(dict.fromkeys(round(value) if self.integer else float(f"{value:.12g}") for value in spread))


class SearchSpec(Section):
    space: dict[str, Range | list[Any]]
    """For each dotted key, a list of choices or a range such as {min: 1e-4, max: 1e-1, log: true}."""
    method: Literal["grid", "random", "tpe"] | None = None
    """Default: grid for lists alone, and tpe with a range or a number of runs."""
    runs: Runs | None = None
    """How many runs random and tpe make. Default: 20."""
    early_stop: Literal["asha", "none"] | None = None
    """asha stops runs that are behind after a sixteenth and after a quarter of their length."""
    max_parallel: Runs | None = None
    """The most runs that wait or train at once."""

    @field_validator("space", mode="before")
    @classmethod
    def _dotted(cls, space: Any) -> Any:
        if not isinstance(space, Mapping) or not space:
            raise ValueError(f"expected keys to vary, such as optimizer.lr: [0.1, 0.01], but found {space!r:.80}")
        return dict(_dimensions(space, ""))

    @model_validator(mode="after")
    def _varies(self) -> Self:
        if all(isinstance(each, list) and len(each) == 1 for each in self.space.values()):
            raise KeyProblem("space", "would vary nothing, since every key has one value. Give at least two")
        if self.method == "grid" and self.runs:
            raise KeyProblem("runs", "has no effect on a grid, which makes one run for each combination")
        return self

    def grid_size(self) -> int:
        for key, each in self.space.items():
            if isinstance(each, Range) and not each.size:
                raise SpecError.at(f"search.space.{key}", "a grid needs a list, or a range with a count or a step.")
        size = math.prod(len(each) if isinstance(each, list) else each.size or 0 for each in self.space.values())
        if size > MAX_RUNS:
            raise SpecError.at(
                "search.space",
                f"this grid has {size:,} runs, and the limit is {MAX_RUNS:,}. Give fewer values, or use method: tpe.",
            )
        return sum(1 for _ in combinations(self.space))


def combinations(space: Mapping[str, Range | list[Any]]) -> Iterator[Point]:
    values = [each if isinstance(each, list) else each.values() for each in space.values()]
    return (dict(zip(space, chosen, strict=True)) for chosen in itertools.product(*values))


def identity(value: Any) -> str:
    """Equal for equal settings. Unlike ==, it tells true from 1."""
    return json.dumps(value, sort_keys=True)


def _dimensions(space: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Range | list[Any]]]:
    for name, value in space.items():
        key = f"{prefix}{name}"
        if isinstance(value, Range):
            yield key, value
        elif isinstance(value, Mapping) and value.keys() & {"min", "max"}:
            try:
                yield key, Range.parse(value)
            except SpecError as error:
                first = error.problems[0]
                raise KeyProblem(f"{key}.{first.field.split('.')[0]}", first.message) from None
        elif isinstance(value, Mapping) and value:
            yield from _dimensions(value, f"{key}.")
        elif not isinstance(value, list | tuple) or not value:
            raise KeyProblem(key, f"expected a list of choices, or min and max, but found {value!r:.80}")
        elif len(set(map(identity, value))) < len(value):
            raise KeyProblem(key, f"a value is given twice in {value!r:.80}")
        else:
            yield key, list(value)
