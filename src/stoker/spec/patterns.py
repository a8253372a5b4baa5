"""The patterns that turn what a command prints into curves."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from stoker.runtime.limits import MAX_NAME_LENGTH


def _finds_a_number(pattern: str) -> str:
    try:
        compiled = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if compiled.groups <= ("step" in compiled.groupindex):
        raise ValueError(rf"expected a group around the number, as in 'loss (\S+)', but found '{pattern}'")
    return pattern


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
# The server only compiles one, which takes no time at this length.
Pattern = Annotated[str, Field(max_length=300), AfterValidator(_finds_a_number)]
Patterns = Annotated[dict[Name, Pattern], Field(max_length=50)]
