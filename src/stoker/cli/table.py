"""The table for a paper."""

from collections.abc import Sequence
from typing import Any

import click

from stoker.cli.output import filter_option, json_option, print_json, project_option, say, tag_option
from stoker.client import Client

app = click.Group()


@app.command()
@click.argument("runs", nargs=-1, metavar="[SWEEP | RUN]...", help="Sweeps, runs, projects or tags. Default: all runs.")
@click.option("--by", multiple=True, metavar="KEY", help="Group by this key, over all others. May be repeated.")
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="Give only this metric. May be repeated.")
@click.option(
    "--value",
    default="last",
    show_default=True,
    help="Each run's last values, or those at its best step: best, min:METRIC or max:METRIC.",
)
@click.option(
    "--format", type=click.Choice(["md", "csv", "latex"]), default="md", help="md (the default), csv or latex."
)
@project_option
@tag_option
@filter_option
@json_option
def table(runs: Sequence[str], by: Sequence[str], terms: Sequence[str], as_json: bool, **options: Any) -> None:
    """Group runs by their settings, with each metric's mean and spread over seeds and folds."""
    keys = [key.strip() for each in by for key in each.split(",")]
    options |= {"format": None} if as_json else {}
    found = Client().whole_table(*runs, by=keys, filter=" ".join(terms), **options)
    if as_json:
        print_json([group["row"] for group in found["groups"]])
    elif found["groups"]:
        print(found["text"], end="", flush=True)
    # Beside the table, so that it can be redirected to a file as it is.
    for note in found["notes"] if found["groups"] else ["No run matches."]:
        if not (as_json and note.startswith("Without a column")):
            say(note, "dim")
