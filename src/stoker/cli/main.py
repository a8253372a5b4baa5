"""All commands as one program, with one way of reporting a mistake."""

import atexit
import gc
import sys
from itertools import takewhile

import click

import stoker
from stoker.cli import (
    cluster,
    completion,
    data,
    lineage,
    login,
    models,
    people,
    run_actions,
    runs,
    secrets,
    server,
    shell,
    submission,
    sweeps,
    table,
    top,
    upkeep,
    webhook,
)
from stoker.cli.output import INTERRUPTED, print_json, say
from stoker.runtime.errors import StokerError


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(stoker.__version__, message="%(version)s")
def app() -> None:
    """A training server for the GPUs you already have. Start with `stoker demo`."""


for module in (
    submission,
    lineage,
    shell,
    runs,
    run_actions,
    sweeps,
    table,
    models,
    top,
    server,
    login,
    upkeep,
    completion,
):
    app.commands.update(module.app.commands)
app.commands.update(data=data.app, user=people.users, token=people.tokens, secret=secrets.app)
app.commands.update(webhook=webhook.app, cluster=cluster.app)


def main() -> None:
    # Python's last collection walks all that was imported, which takes a quarter of a short command.
    atexit.register(gc.freeze)
    # Libraries and long answers are many objects and no garbage. Collecting them is a quarter of a server's start.
    gc.set_threshold(200_000)
    try:
        app(prog_name="stoker", standalone_mode=False)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except click.ClickException as error:
        error.show()
        _refuse(error.format_message())
    except StokerError as error:
        say(error, "red")
        _refuse(str(error))


def _refuse(message: str) -> None:
    if "--json" in takewhile("--".__ne__, sys.argv):
        print_json({"error": message})
    sys.exit(2)
