"""A spec's own `metrics`, matched so that no pattern can hold the supervisor up."""

import re
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress

_MOST_SECONDS = 0.5
_NUMBER = re.compile(r"(?<![\w.@])[-+]?(?:\d*\.?\d+(?:e[-+]?\d+)?|nan\b|inf\b)", re.I)
_COUNTER = re.compile(r"(?<![a-z])(step|iter|iteration|epoch|episode|batch)[\s:=#\[]{0,9}$", re.I)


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
        for name in list(self._patterns):
            if not (found := self._search(name, text)):
                continue
            with suppress(ValueError, IndexError):
                values[name] = _number(_value_in(found))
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


def _value_in(found: re.Match[str]) -> str:
    named, text = found.re.groupindex, found.string
    if "value" in named:
        return found["value"] or ""
    if not (groups := [number for number in range(1, found.re.groups + 1) if number != named.get("step")]):
        step = found.span("step") if "step" in named else None
        inside = [each[0] for each in _NUMBER.finditer(text, *found.span()) if each.span() != step]
        return inside[-1] if inside else _NUMBER.findall(text, found.end())[0]
    filled = [number for number in groups if found[number]]
    # As the second in `iter (\d+): loss (\S+)`.
    values = [number for number in filled if not _COUNTER.search(text, 0, found.start(number))]
    return found[(values or filled)[0]]


def _number(text: str) -> float:
    r"""A group such as `(\S+)` takes the punctuation after a number too."""
    text = text.strip(" '\"").rstrip(",;.%)]}|'\"")
    part, _, whole = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text).partition("/")
    return float(part) / (float(whole or 1) or float("nan"))


def _give_up(*_: object) -> None:
    raise TimeoutError
