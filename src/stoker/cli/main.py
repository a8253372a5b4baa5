"""All commands as one program, with one way of reporting a mistake."""

import sys
from itertools import takewhile
from typing import Annotated

import typer

import stoker
from stoker.cli import cluster, data, models, runs, server, steer, submit, sweeps, top
from stoker.cli.output import print_json, say
from stoker.runtime.errors import StokerError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (submit, runs, steer, sweeps, models, top, server):
    app.add_typer(module.app)
app.add_typer(data.app, name="data")
app.add_typer(cluster.app, name="cluster")


def _print_version(asked: bool) -> None:
    if asked:
        print(stoker.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A training server for the GPUs you already have. Start with `stoker demo`."""


def main() -> None:
    try:
        app(prog_name="stoker")
    except StokerError as error:
        say(error, "red")
        if "--json" in takewhile("--".__ne__, sys.argv):
            print_json({"error": str(error)})
        sys.exit(2)
