"""What all parts of a spec share: unknown keys are refused, and every problem is told in a user's words."""

import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from stoker.runtime.errors import StokerError, did_you_mean
from stoker.spec.limits import MAX_SPEC_BYTES, MAX_SPEC_DEPTH, MAX_SPEC_VALUES

# A key of a class, whose type may take several lines, and the text under it.
_DESCRIBED = re.compile(r'\n {4}(\w+): .*(?:\n {4}[ )\]].*)*\n {4}r?"""((?s:.*?))"""')


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, but found {str(value).lower()}")
    return value


Number = Annotated[float, BeforeValidator(_not_a_flag), Field(allow_inf_nan=False)]
Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Count = Annotated[Whole, Field(ge=1, le=10**12)]


@dataclass(frozen=True)
class Problem:
    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class SpecError(StokerError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def at(cls, field: str, message: str) -> Self:
        return cls([Problem(field, message)])


class KeyProblem(ValueError):
    """Raised by a section's validator to blame one of its keys."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Section(BaseModel):
    # Building validators on first use keeps commands that never read a spec quick to start.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: Any) -> Any:
        value = cls.expand(value)
        if isinstance(value, Mapping):
            for key in value:
                if key not in cls.model_fields:
                    raise KeyProblem(str(key), f"unknown key.{cls.hint(str(key))}")
        return value

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Turn a short form, such as `model: lenet`, into the mapping that it stands for."""
        return value

    @classmethod
    def hint(cls, key: str) -> str:
        return did_you_mean(key, cls.model_fields) or f" The keys here are {', '.join(cls.model_fields)}."

    @classmethod
    def descriptions(cls) -> dict[str, str]:
        """The text under each key. pydantic can collect these too, but then every start pays for reading the source."""
        texts: dict[str, str] = {}
        for each in (each for each in cls.__mro__[: -len(Section.__mro__)] if each.__annotations__):
            # Not with `ast`, which in Python 3.11 fails now and then beside other threads.
            body = inspect.getsource(sys.modules[each.__module__]).partition(f"\nclass {each.__name__}(")[2]
            texts |= {key: " ".join(text.split()) for key, text in _DESCRIBED.findall(re.split(r"\n\S", body)[0])}
        return texts

    @classmethod
    def parse(cls, value: Any) -> Self:
        require_small(value)
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise SpecError(map(describe_problem, error.errors())) from None

    def dump(self) -> dict[str, Any]:
        """Plain values that `parse` reads back to an equal section."""
        return self.model_dump(mode="json", exclude_none=True)


def require_within_limits(values: int, characters: int, depth: int) -> None:
    for found, most, what in (
        (values, MAX_SPEC_VALUES, f"{MAX_SPEC_VALUES:,} values"),
        (characters, MAX_SPEC_BYTES, f"{MAX_SPEC_BYTES >> 20} MB of text"),
        (depth, MAX_SPEC_DEPTH, f"{MAX_SPEC_DEPTH} levels"),
    ):
        if found > most:
            raise SpecError.at(
                "",
                f"The spec has more than {what}, which is the limit. An alias counts as all that it stands for. "
                "Keep bulky values in a file of their own.",
            )


def require_small(spec: Any) -> None:
    waiting, values, characters = [(spec, 1)], 1, 0
    while waiting:
        value, depth = waiting.pop()
        inner = (
            [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        )
        values, characters = values + len(inner), characters + (len(value) if isinstance(value, str) else 0)
        require_within_limits(values, characters, depth)
        if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise SpecError.at("", f"{value!r:.80} is not valid text. If it names a file, rename that.")
        waiting += ((each, depth + 1) for each in inner)


def describe_problem(error: ErrorDetails) -> Problem:
    path = [str(part) for part in error["loc"]]
    cause = error.get("ctx", {}).get("error")
    found = error["input"]
    if isinstance(cause, KeyProblem):
        path.append(cause.key)
    if isinstance(cause, ValueError):
        message = str(cause)
    elif error["type"] == "missing":
        message = "this key is required"
    elif error["type"] == "literal_error":
        expected = error["ctx"]["expected"]
        message = (
            f"expected {expected}, but found {found!r:.80}.{did_you_mean(str(found), expected.split(chr(39))[1::2])}"
        )
    elif error["type"] in ("model_type", "dict_type"):
        message = f"expected keys with values, but found {found!r:.80}"
    elif error["type"] == "too_long" and isinstance(found, str):
        message = f"expected up to {error['ctx']['max_length']} characters, but found {len(found):,}"
    else:
        rule = error["msg"].split(", unable to")[0].replace("Input should be", "expected")
        message = f"{rule[0].lower()}{rule[1:]}, but found {found!r:.80}"
    return Problem(".".join(path), message if message.endswith((".", "?")) else f"{message}.")
