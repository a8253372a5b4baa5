"""All commands as one program, with one way of reporting a mistake."""

import atexit
import gc
import os
import sys
from io import TextIOWrapper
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
from stoker.runtime.files import is_disk_full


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
    # Or one name that a terminal's encoding lacks would end every listing.
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="replace")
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
    except OSError as error:
        if not is_disk_full(error):
            raise
        say(f"Could not write {error.filename or 'the output'} ({error.strerror}). Free some space.", "red")
        # Python would try again as it exits, and report that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2)


def _refuse(message: str) -> None:
    if "--json" in takewhile("--".__ne__, sys.argv):
        print_json({"error": message})
    sys.exit(2)
