"""A spec's own `metrics`, matched so that no pattern can hold the supervisor up."""

import re
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress

_MOST_SECONDS = 0.5


class Patterns:
    """For the main thread only: `re` lets nothing but a signal's handler interrupt it."""

    def __init__(self, patterns: Mapping[str, str], tell: Callable[[str], None]) -> None:
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}
        self._tell = tell
        self.unmatched = set(patterns)
        signal.signal(signal.SIGVTALRM, _give_up)

    def search(self, text: str) -> tuple[dict[str, float], int | None]:
        """The values in a line, and the step if a group named `step` gives it."""
        values, step = {}, None
        for name, pattern in list(self._patterns.items()):
            if not (found := self._search(name, text)):
                continue
            groups = [number for number in range(1, pattern.groups + 1) if number != pattern.groupindex.get("step")]
            wanted = ["value"] if "value" in pattern.groupindex else groups
            with suppress(ValueError, StopIteration):
                values[name] = _number(next(filter(None, map(found.group, wanted))))
                self.unmatched.discard(name)
                step = int(found.groupdict().get("step") or "")
        return values, step

    def _search(self, name: str, text: str) -> re.Match[str] | None:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS)
            try:
                return self._patterns[name].search(text)
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        except TimeoutError:
            del self._patterns[name]
            self.unmatched.discard(name)
            self._tell(f"metrics.{name} took too long on one line, so it is no longer used. Avoid nested repeats.")
            return None


def _number(text: str) -> float:
    r"""A group such as `(\S+)` takes the punctuation after a number too."""
    text = text.strip(" '\"").rstrip(",;.%)]}|'\"")
    part, _, whole = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text).partition("/")
    return float(part) / (float(whole or 1) or float("nan"))


def _give_up(*_: object) -> None:
    raise TimeoutError
