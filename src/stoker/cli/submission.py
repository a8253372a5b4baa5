"""The commands that start runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import run_text
from stoker.cli.output import json_option, print_json, result, say
from stoker.cli.server import show_in_browser
from stoker.client import Client
from stoker.runtime.errors import StokerError
from stoker.runtime.variables import is_of_a_family
from stoker.spec.words import is_override

if TYPE_CHECKING:
    from stoker.client.runs import Detail

app = click.Group()

detach_option = click.option("--detach", "-d", is_flag=True, help="Return at once, without following the run.")
secrets_option = click.option(
    "-e", "secrets", multiple=True, metavar="NAME", help="Pass on this variable of yours, never shown. May be repeated."
)


@app.command()
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...", help="Settings, such as resources.gpus=0.")
@detach_option
@json_option
def demo(settings: Sequence[str], detach: bool, as_json: bool) -> None:
    """Train on digits that Stoker draws, and show the web UI. Needs no network."""
    client = Client()
    dataset = client.call("POST", "/demo/dataset")
    run = client.train({"name": "demo", "data": f"{dataset['name']}@{dataset['version']}"}, typed=settings)
    link = client.link(f"{'sweeps' if run['kind'] == 'sweep' else 'runs'}/{run['id']}")
    say(f"Watch it at {link}", "bold")
    say("The web UI stays up until `stoker shutdown`, and `stoker open` signs you in again.", "dim")
    if not as_json:
        show_in_browser(link)
    go_on(client, run, detach=detach, as_json=as_json)


@app.command()
@click.argument(
    "words",
    nargs=-1,
    required=True,
    metavar="SOURCE [KEY=VALUE]...",
    help="Images, a dataset's name, a spec file or file.py:Class, then settings.",
)
@secrets_option
@detach_option
@json_option
def train(words: Sequence[str], secrets: Sequence[str], detach: bool, as_json: bool) -> None:
    """Train on images or texts, or run a spec. A comma list, as in optimizer.lr=0.1,0.01, makes a sweep."""
    source = None if is_override(words[0]) else words[0]
    _submit(source, words[bool(source) :], secrets, detach=detach, as_json=as_json)


@app.command()
@click.argument(
    "words",
    nargs=-1,
    required=True,
    metavar="[KEY=VALUE]... -- COMMAND...",
    help="Settings, then the program and its arguments.",
)
@secrets_option
@detach_option
@json_option
def run(words: Sequence[str], secrets: Sequence[str], detach: bool, as_json: bool) -> None:
    """Queue any program, with a copy of the current folder."""
    settings = list(takewhile(is_override, words))
    if not (command := words[len(settings) :]):
        raise StokerError("Name the program after the settings, as in `stoker run priority=1 -- python train.py`.")
    _submit({"command": command}, settings, secrets, detach=detach, as_json=as_json)


@app.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...", help="Its id on this machine, or its folder.")
@json_option
def push(runs: Sequence[str], as_json: bool) -> None:
    """Send the server a run that stoker.init or stoker.fit recorded without it. A second push replaces the first."""
    from stoker.cli.progress import bytes_bar

    client = Client()
    with bytes_bar("uploading") as on_upload:
        pushed = [client.push(run, on_upload) for run in runs]
    if as_json:
        print_json(pushed if len(runs) > 1 else pushed[0])
    else:
        result("\n".join(f"Pushed {each['id']} ({each['name']}) to {client.url}." for each in pushed))


def _submit(
    spec: str | dict[str, Any] | None, settings: Sequence[str], secrets: Sequence[str], *, detach: bool, as_json: bool
) -> None:
    from stoker.cli.progress import bytes_bar

    client = Client()
    with bytes_bar("uploading") as on_upload:
        queued = client.train(spec, secrets=secrets, on_upload=on_upload, typed=settings)
    if queued["code"]:
        say(run_text.code(queued["code"]), "dim")
    if passed := run_text.variables(queued["variables"]):
        say(passed, "dim")
    if behind := _left_behind(client, queued):
        say(f"Not passed on: {', '.join(behind)}. Use -e NAME, or for all your runs `stoker secret set NAME`.", "dim")
    go_on(client, queued, detach=detach, as_json=as_json)


def _left_behind(client: Client, run: Detail) -> list[str]:
    """Variables that look like settings, and stayed for being secrets or for belonging to this machine."""
    given = {*run["variables"]["settings"], *run["variables"]["secrets"], *run["spec"].get("env", ())}
    names = {name for name in os.environ if is_of_a_family(name)} - given
    return sorted(names and names - {each["name"] for each in client.secret_ls()})


def go_on(client: Client, run: Detail, *, detach: bool, as_json: bool) -> None:
    from stoker.cli.live_view import follow

    what = f"a sweep of {run['total']} runs," if run["kind"] == "sweep" else "run"
    message = f"Queued {what} {run['id']} ({run['name']}). `stoker open {run['id']}` shows it live."
    if not detach:
        say(message)
        follow(client, run["id"], as_json=as_json, from_start=True)
    elif as_json:
        print_json(run)
    else:
        result(message)
