"""Tells a setting from the other words of a command line, without loading the spec."""

import re


def is_override(word: str) -> bool:
    """A path such as `./lr=0.1` is not one."""
    return bool(re.match(r"([A-Za-z_][\w.-]*|metrics\.[\w/@-]+)=", word))
