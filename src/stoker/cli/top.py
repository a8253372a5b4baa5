"""`stoker top`, and taking hardware out of service."""

import time
from contextlib import suppress

import click

from stoker.cli.output import answer, console, json_option, print_json
from stoker.client import Client

app = click.Group()

target_argument = click.argument("target", help="A GPU's index or UUID, or a machine's name.")


@app.command()
@json_option
def top(as_json: bool) -> None:
    """Watch machines, GPUs, who is on them and the queue. Ctrl-C leaves."""
    from stoker.cli.top_screen import new_history, render

    client, history = Client(), new_history()
    if as_json:
        print_json(client.top())
    elif not console().is_terminal:
        console().print(render(client.top(), history))
    else:
        from rich.live import Live

        with suppress(KeyboardInterrupt), Live(console=console(), screen=True, auto_refresh=False) as live:
            while True:
                live.update(render(client.top(), history), refresh=True)
                time.sleep(1)


@app.command()
@target_argument
@json_option
def drain(target: str, as_json: bool) -> None:
    """Keep new runs off a GPU or a machine. Those on it go on."""
    drained = Client().drain(target)
    answer(drained, f"{drained['target']} takes no new runs until `stoker undrain {target}`.", as_json)


@app.command()
@target_argument
@json_option
def undrain(target: str, as_json: bool) -> None:
    """Let runs back onto a GPU or a machine."""
    undrained = Client().undrain(target)
    answer(undrained, f"{undrained['target']} takes runs again.", as_json)
