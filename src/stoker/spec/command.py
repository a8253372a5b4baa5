"""A command line, turned into arguments with no shell."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

_SHELL_OPERATORS = {"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"}
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def _check(value: Any) -> Any:
    if isinstance(value, list):
        return _check(shlex.join(map(str, value)))
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"expected a command line, but found {value!r}")
    try:
        words = shlex.split(value)
    except ValueError:
        raise ValueError(f"a quote is left open in {value!r}") from None
    if not words:
        raise ValueError("expected a command line, but it is empty")
    for operator in _SHELL_OPERATORS.intersection(words, value.split()):
        raise ValueError(
            f"no shell runs this line, so {operator!r} would be an argument. Use: bash -c {shlex.quote(value)}"
        )
    if re.match(r"\w+=", words[0]):
        raise ValueError(f"no shell runs this line, so {words[0]!r} sets nothing. Put the variable under env")
    return value


CommandLine = Annotated[str, BeforeValidator(_check)]


def arguments(line: str, params: Mapping[str, Any]) -> list[str]:
    """Split first and fill after, so that a param's value is always part of one argument."""

    def fill(match: re.Match[str]) -> str:
        value = params.get(match[1], match[0])
        return value if isinstance(value, str) else json.dumps(value)

    return [_PLACEHOLDER.sub(fill, word) for word in shlex.split(line)]
