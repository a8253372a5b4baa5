"""Results go to stdout, as text or as one JSON value. Everything else goes to stderr.

Rich is loaded by the first text that is printed, so help, completion, JSON and a server start without it.
"""

from __future__ import annotations

import json
import math
import re
import sys
import time
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

force_option = click.option("--force", "-f", is_flag=True, help="Overwrite files that exist.")
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON value on stdout, and all else on stderr."
)
project_option = click.option("--project", help="Only runs in this project.")
tag_option = click.option("--tag", "tags", multiple=True, help="Only runs with this tag. May be repeated.")
filter_option = click.option(
    "--filter", "terms", multiple=True, help="Words and tests, as in 'resnet val/accuracy>0.9 tag=paper'."
)
run_argument = click.argument("run", metavar="RUN", help="A run's id, the start of it, or its name.")

# The exit status after Ctrl-C.
INTERRUPTED = 130
DASH = "\N{EN DASH}"
STATE_STYLES = {"running": "cyan", "finished": "green", "failed": "red", "paused": "yellow", "cancelled": "dim"}
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@cache
def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    # Markup is off, so that users' text stays text. A pipe has no width to fold lines at.
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if is_terminal else 10_000)


def harmless(value: object) -> str:
    """Text that cannot move the cursor or recolour the terminal."""
    return _UNSAFE.sub("\N{REPLACEMENT CHARACTER}", str(value))


def plain(value: object, style: str = "") -> Text:
    from rich.text import Text

    return Text(harmless(value), style)


def say(message: object, style: str = "") -> None:
    console(stderr=True).print(plain(message, style), soft_wrap=True)


def result(message: object, style: str = "") -> None:
    console().print(plain(message, style), soft_wrap=True)


def print_lines(lines: Iterable[tuple[str, str]]) -> None:
    """Each with its style. `result` would take a second for ten thousand."""
    from rich.segment import Segment, Segments

    segments = []
    for line, style in lines:
        (text := plain(line)).expand_tabs(console().tab_size)
        segments += [Segment(text.plain, console().get_style(style) if style else None), Segment.line()]
    console().print(Segments(segments), soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()) -> None:
    from stoker.cli.grid import Grid

    console().print(Grid(headers, rows, right=right))


def print_json(value: Any) -> None:
    try:
        text = json.dumps(value, allow_nan=False)
    except ValueError:
        text = json.dumps(_spell_non_finite(value))
    print(text, flush=True)


def answer(value: Any, message: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        result(message)


def _spell_non_finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, dict):
        return {key: _spell_non_finite(item) for key, item in value.items()}
    return [_spell_non_finite(item) for item in value] if isinstance(value, list) else value


def number(value: float | str | None) -> str:
    if value is None:
        return DASH
    value = float(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def size(count: float | None) -> str:
    if count is None:
        return DASH
    power = min(4, int(math.log(max(count, 1), 1024)))
    return f"{count / 1024**power:.{1 if power > 1 else 0}f} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"


def metric(name: str, value: float | str | None) -> str:
    return (
        size(float(value))
        if value is not None and re.fullmatch(r"(cpu|gpu)/(.+/)?(memory|disk_free)", name)
        else number(value)
    )


def duration(seconds: float | None) -> str:
    if seconds is None:
        return DASH
    minutes, seconds = divmod(round(max(0, seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def ago(moment: float) -> str:
    return f"{duration(time.time() - moment).split()[0]} ago"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
