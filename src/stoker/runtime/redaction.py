"""Keeps the values of secrets out of what a run records."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from stoker.runtime.variables import looks_secret

HIDDEN = "(hidden)"
# Names the variables of a run's environment whose values must not be recorded.
SECRETS_VARIABLE = "STOKER_SECRETS"

# Hiding every `1` or `true` would leave a log unreadable.
_SHORTEST = 6


def secret_texts(variables: Mapping[str, str]) -> list[str]:
    """The ways in which a program may print the secrets of this environment, the longest first."""
    texts: set[str] = set()
    for name in variables.get(SECRETS_VARIABLE, "").split():
        value = variables.get(name, "").strip()
        if len(value) >= _SHORTEST or (len(value) > 2 and looks_secret(name, value)):
            lines = [line for line in map(str.strip, value.splitlines()) if len(line) >= 2 * _SHORTEST]
            texts.update([value, repr(value)[1:-1], json.dumps(value)[1:-1], *lines])
    return sorted(texts, key=len, reverse=True)


# Taken at import, since a careful program removes a secret from its environment once it has read it.
_OWN = secret_texts(os.environ)


def masked(value: Any, secrets: list[str] = _OWN) -> Any:
    """`value` with secrets, by default this process's, hidden in all the text that it holds."""
    if isinstance(value, str):
        for text in secrets:
            value = value.replace(text, HIDDEN)
    elif isinstance(value, dict):
        return {key: masked(each, secrets) for key, each in value.items()}
    elif isinstance(value, list):
        return [masked(each, secrets) for each in value]
    return value


class StreamMask:
    """Hides secrets in output that arrives in pieces, cut anywhere."""

    def __init__(self, texts: list[str]) -> None:
        self._secrets = [os.fsencode(text) for text in texts]
        self.held = b""

    def take(self, data: bytes) -> bytes:
        """What may be shown now. An end that could be the start of a secret is `held` until more has come."""
        data = self.held + data
        for secret in self._secrets:
            data = data.replace(secret, HIDDEN.encode())
        cut = min((_start_of_part(data, secret) for secret in self._secrets), default=len(data))
        self.held = data[cut:]
        return data[:cut]


def _start_of_part(data: bytes, secret: bytes) -> int:
    at = data.find(secret[:1], max(0, len(data) - len(secret)))
    while at >= 0 and not secret.startswith(data[at:]):
        at = data.find(secret[:1], at + 1)
    return at if at >= 0 else len(data)
