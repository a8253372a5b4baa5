"""The commands that start runs."""

from __future__ import annotations

from itertools import takewhile
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli import describe
from stoker.cli.output import AsJson, print_json, result, say
from stoker.cli.server import show_in_browser
from stoker.client import Client
from stoker.runtime.errors import StokerError

if TYPE_CHECKING:
    from stoker.api.runs import RunDetail
    from stoker.client.runs import Detail

app = typer.Typer()

Detach = Annotated[bool, typer.Option("--detach", "-d", help="Return at once, without following the run.")]


@app.command()
def demo(detach: Detach = False, as_json: AsJson = False) -> None:
    """Train on real handwritten digits and show the page. Needs no network."""
    client = Client()
    run: RunDetail = client.call("POST", "/demo")
    link = client.link(f"runs/{run['id']}")
    say(f"Watch it at {link}", "bold")
    say("The page stays up until `stoker shutdown`, and `stoker open` signs you in again.", "dim")
    if not as_json:
        show_in_browser(link)
    _go_on(client, run, detach=detach, as_json=as_json)


@app.command()
def train(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE [KEY=VALUE]...",
            help="Images, a dataset's name, a spec file or file.py:Class, then settings.",
            show_default=False,
        ),
    ],
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Train on a folder of images, or run a spec. A comma list, as in optimizer.lr=0.1,0.01, makes a sweep."""
    from stoker.spec.text import is_override, parse_overrides

    source = None if is_override(words[0]) else words[0]
    overrides = parse_overrides(words[bool(source) :])
    client = Client()
    _go_on(client, client.train(source, **overrides), detach=detach, as_json=as_json)


@app.command()
def run(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[KEY=VALUE]... -- COMMAND...",
            help="Settings, then the program and its arguments.",
            show_default=False,
        ),
    ],
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Queue any program, with a copy of the current folder."""
    from stoker.spec.text import is_override, parse_overrides

    settings = list(takewhile(is_override, words))
    if not (command := words[len(settings) :]):
        raise StokerError("Name the program after the settings, as in `stoker run priority=1 -- python train.py`.")
    overrides = parse_overrides(settings)
    client = Client()
    _go_on(client, client.run(command, **overrides), detach=detach, as_json=as_json)


def _go_on(client: Client, run: Detail, *, detach: bool, as_json: bool) -> None:
    from stoker.cli.follow import follow

    if run["code"]:
        say(describe.code(run["code"]), "dim")
    what = f"a sweep of {run['total']} runs," if run["kind"] == "sweep" else "run"
    message = f"Queued {what} {run['id']} ({run['name']}). `stoker open {run['id']}` shows it live."
    if not detach:
        say(message)
        follow(client, run["id"], as_json=as_json, from_start=True)
    elif as_json:
        print_json(run)
    else:
        result(message)
