"""The patterns that turn what a command prints into curves."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from stoker.runtime.limits import MAX_NAME_LENGTH


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
# The server only compiles one, which takes no time at this length.
Pattern = Annotated[str, Field(max_length=300), AfterValidator(_compiles)]
Patterns = Annotated[dict[Name, Pattern], Field(max_length=50)]
