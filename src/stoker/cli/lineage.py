"""The commands that repeat, fork and compare runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import run_text
from stoker.cli.output import DASH, json_option, print_json, print_lines, print_table, result, run_argument, say
from stoker.cli.submission import detach_option, go_on, secrets_option
from stoker.client import Client
from stoker.runtime.redaction import HIDDEN
from stoker.spec.words import is_override

if TYPE_CHECKING:
    from stoker.api.lineage import RunDiff
    from stoker.client.runs import Detail

app = click.Group()

_changes_argument = click.argument(
    "words",
    nargs=-1,
    metavar="[KEY=VALUE]... [-- ARGUMENT...]",
    help="Settings to change, then words to add to a command.",
)
_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@app.command()
@run_argument
@_changes_argument
@secrets_option
@detach_option
@json_option
def rerun(run: str, words: Sequence[str], secrets: Sequence[str], detach: bool, as_json: bool) -> None:
    """Queue a run again with the same code, data, seed and settings, whatever its folder holds now."""
    _queue(Client.rerun, run, words, secrets, detach=detach, as_json=as_json)


@app.command()
@click.argument("run", metavar="RUN[@STEP]", help="A run, for its last checkpoint; RUN@best; or RUN@STEP.")
@_changes_argument
@secrets_option
@detach_option
@json_option
def fork(run: str, words: Sequence[str], secrets: Sequence[str], detach: bool, as_json: bool) -> None:
    """Go on from a checkpoint in a new run, with the optimizer's state. More epochs lengthen a finished run."""
    _queue(Client.fork, run, words, secrets, detach=detach, as_json=as_json)


@app.command()
@click.argument("runs", nargs=2, metavar="RUN RUN", help="Ids or names.")
@json_option
def diff(runs: tuple[str, str], as_json: bool) -> None:
    """Show how two runs differ in settings, code and packages."""
    found = Client().diff(*runs)
    if as_json:
        print_json(found)
    else:
        _print_diff(found)


def _queue(
    call: Callable[..., Detail], run: str, words: Sequence[str], secrets: Sequence[str], *, detach: bool, as_json: bool
) -> None:
    # Click drops the `--`, and Hydra's arguments after it look like settings.
    after = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    settings = list(takewhile(is_override, words[: max(0, len(words) - after)]))
    client = Client()
    queued = call(client, run, typed=settings, arguments=words[len(settings) :], secrets=secrets)
    if queued["kind"] != "sweep" and (lineage := queued["lineage"]):
        say(run_text.lineage(lineage), "dim")
    go_on(client, queued, detach=detach, as_json=as_json)


def _print_diff(found: RunDiff) -> None:
    parts = {"setting": found["settings"], "environment": found["environment"], "package": found["packages"]}
    for title, pairs in parts.items():
        if pairs:
            print_table([title, *found["runs"]], ([key, *(_value(key, each) for each in pairs[key])] for key in pairs))
            result("")
    for file in found["code"]:
        lines = file["patch"].splitlines() or [f"{file['path']} was {file['change']}."]
        print_lines(
            (line, "bold" if line.startswith(("+++ ", "--- ")) else _LINE_STYLES.get(line[:1], "")) for line in lines
        )
    for note in found["notes"]:
        say(note, "dim")
    if not (found["code"] or any(parts.values())):
        result("No differences." if found["notes"] else "They have the same settings, code and packages.")


def _value(key: str, value: Any) -> str:
    return DASH if value is None else HIDDEN if key.startswith("env.") else run_text.as_typed(value)
