"""`stoker shell`: a turn on the hardware, in the user's own terminal."""

from __future__ import annotations

import getpass
import os
import shutil
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import click

from stoker.api.states import ACTIVE
from stoker.cli.output import INTERRUPTED, duration, json_option, print_json, say
from stoker.client import Client
from stoker.runtime.errors import StokerError
from stoker.runtime.variables import SHELL_VARIABLE
from stoker.spec.words import is_override

if TYPE_CHECKING:
    from stoker.launch.shell.link import Grant
    from stoker.launch.shell.session import Session

app = click.Group()

_ASK_EVERY = 1.0


@app.command()
@click.argument(
    "words", nargs=-1, metavar="[KEY=VALUE]... [-- COMMAND...]", help="Settings, then a program instead of your shell."
)
@json_option
def shell(words: Sequence[str], as_json: bool) -> None:
    """Wait for a GPU, and open your shell with it in this folder. Only on the server's own machine."""
    from stoker.launch.shell.session import Session

    if within := os.environ.get(SHELL_VARIABLE):
        raise StokerError(f"You are in shell {within} already. Leave it with `exit` before you ask for another.")
    settings = list(takewhile(is_override, words))
    command = words[len(settings) :]
    arguments = command or [os.environ.get("SHELL") or "/bin/sh"]
    if not shutil.which(arguments[0]):
        raise StokerError(f"There is no program {arguments[0]!r}. Check the name, and that it is executable.")
    spec, client = _spec(settings, arguments, has_command=bool(command)), Client()
    session = Session(arguments, is_prompt=not command and os.isatty(0), output=2 if as_json else 1)
    client.call("POST", "/shells", json={"id": session.id, "key": session.key, "spec": spec, "user": getpass.getuser()})
    status = _use(client, session, grant, has_command=bool(command)) if (grant := _await_turn(client, session)) else 1
    if as_json:
        print_json(client.wait(session.id))
    raise SystemExit(status)


def _use(client: Client, session: Session, grant: Grant, *, has_command: bool) -> int:
    """Returns the exit status."""
    held = f"GPU {', '.join(grant.gpus)}" if grant.gpus else "the CPU"
    limit = f" for up to {duration(grant.time_limit)}" if grant.time_limit else ""
    say(f"Shell {session.id} has {held}{limit}, until {'the program ends' if has_command else 'you exit'}.", "bold")
    ending = session.run()
    status = 128 - ending.code if ending.code and ending.code < 0 else ending.code or 0
    if ending.cause == "exited":
        say(f"Shell {session.id} has ended.", "dim")
        return status
    if ending.cause != "hung_up":
        say(f"Shell {session.id} has ended. {client.wait(session.id)['reason']}", "yellow")
    return status or 1


def _spec(settings: Sequence[str], arguments: Sequence[str], *, has_command: bool) -> dict[str, Any]:
    from stoker.spec.run import Spec
    from stoker.spec.sweep import fold_comma_lists
    from stoker.spec.text import apply_overrides, parse_overrides

    values = apply_overrides({} if has_command else {"name": "shell"}, parse_overrides(settings))
    if "command" in values:
        raise StokerError("Name the program after the settings, as in `stoker shell -- jupyter lab`.")
    return Spec.parse(fold_comma_lists(values | {"command": list(arguments)})).dump()


def _await_turn(client: Client, session: Session) -> Grant | None:
    """None if it was cancelled from elsewhere."""
    told = None
    try:
        while not (grant := session.await_grant(_ASK_EVERY)):
            run = client.call("GET", f"/runs/{session.id}")
            if run["state"] not in ACTIVE:
                say(f"Shell {session.id} did not open. {run['reason']}", "red")
                return None
            if run["place"] and told != (
                news := f"Shell {session.id} is number {run['place']} in line. {run['reason']}"
            ):
                say(news if told else f"{news} Ctrl-C withdraws it.")
                told = news
    except KeyboardInterrupt:
        client.cancel(session.id)
        say(f"Shell {session.id} is withdrawn.")
        raise SystemExit(INTERRUPTED) from None
    return grant
