"""Quantities with units: `0.5 epochs`, `10 minutes`, `2:00:00`, `6GB`."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

_SECONDS = {"second": 1, "s": 1, "minute": 60, "min": 60, "m": 60, "hour": 3600, "h": 3600, "day": 86400, "d": 86400}
# GPUs are sold as "24 GB" and hold 24 GiB, so both spellings mean the binary unit.
_BYTES = {f"{letter}{end}": 1024**power for power, letter in enumerate("mgt", start=2) for end in ("", "b", "ib")}
# Slurm's forms. Only the first part may pass its usual range, as in 48:00:00.
_CLOCKS = (
    r"(?P<m>\d{1,9}):(?P<s>[0-5]?\d)",
    r"(?P<h>\d{1,9}):(?P<m>[0-5]?\d):(?P<s>[0-5]?\d)",
    r"(?P<d>\d{1,9})-(?P<h>[01]?\d|2[0-3])(:(?P<m>[0-5]?\d)(:(?P<s>[0-5]?\d))?)?",
    # And the way in which Stoker prints a time.
    r"((?P<d>\d{1,9})d *)?((?P<h>\d{1,9})h *)?((?P<m>\d{1,9})m *)?((?P<s>\d{1,9})s)?",
)


@dataclass(frozen=True)
class Interval:
    amount: float
    unit: Literal["epochs", "steps", "seconds"]


def _split(text: Any) -> tuple[float, str]:
    # A unit of one letter has no plural, or `500ms` would be 500 minutes.
    match = re.fullmatch(r"(\d{1,15}\.?\d*|\.\d+) *([a-z]$|[a-z]{2,}?)s?", str(text).strip().lower())
    return (float(match[1]), match[2]) if match and float(match[1]) > 0 else (0, "")


def _seconds(text: Any) -> float:
    """0 for what is no time."""
    for clock in _CLOCKS:
        if match := re.fullmatch(clock, str(text).strip().lower()):
            return sum(float(amount) * _SECONDS[unit] for unit, amount in match.groupdict("0").items())
    amount, unit = _split(text)
    return amount * _SECONDS.get(unit, 0)


def parse_interval(text: str) -> Interval | None:
    if text == "never":
        return None
    amount, unit = _split(text)
    if unit == "epoch":
        return Interval(amount, "epochs")
    if unit == "step" and amount.is_integer():
        return Interval(amount, "steps")
    if seconds := _seconds(text):
        return Interval(seconds, "seconds")
    raise ValueError(
        f"expected an interval such as '0.5 epochs', '200 steps', '10 minutes' or 'never', but found {text!r}"
    )


def parse_seconds(text: str | None) -> float | None:
    if text in (None, "never"):
        return None
    if seconds := _seconds(text):
        return seconds
    # Slurm would take it for minutes, and YAML 1.1 makes seconds of 2:00:00.
    hint = ". A number needs its unit, and in YAML 1.1 a time with colons needs quotes" if str(text).isdecimal() else ""
    raise ValueError(
        f"expected a time such as '30 seconds', '2 hours', '2:00:00', '1-12:00:00' or 'never', but found {text!r}{hint}"
    )


def parse_bytes(text: str | None) -> int | None:
    if text is None:
        return None
    amount, unit = _split(text)
    if unit not in _BYTES:
        raise ValueError(f"expected a size such as '6GB' or '500MB', but found {text!r}")
    return int(amount * _BYTES[unit])


def _accepted_by(parse: Any) -> BeforeValidator:
    def check(value: Any) -> Any:
        parse(value)
        return value

    return BeforeValidator(check)


# A spec keeps these as they were typed, so that it reads back the same.
IntervalText = Annotated[str, _accepted_by(parse_interval)]
DurationText = Annotated[str, _accepted_by(parse_seconds)]
SizeText = Annotated[str, _accepted_by(parse_bytes)]
