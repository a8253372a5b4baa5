"""The commands that change runs."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from stoker.cli.output import answer, json_option, print_json, result, run_argument, say
from stoker.client import Client
from stoker.runtime.errors import StokerError

app = click.Group()

runs_argument = click.argument("runs", nargs=-1, required=True, metavar="RUN...", help="Ids or names.")


@app.command()
@runs_argument
@json_option
def pause(runs: Sequence[str], as_json: bool) -> None:
    """Have a run save a checkpoint and give up its place."""
    _steer(runs, Client.pause, as_json)


@app.command()
@runs_argument
@click.option("--workers", type=click.IntRange(min=1, max=256), help="Go on with this many workers or GPUs.")
@json_option
def resume(runs: Sequence[str], workers: int | None, as_json: bool) -> None:
    """Queue a paused, failed or cancelled run again. It goes on from its newest checkpoint."""
    if workers:
        client = Client()
        for run_id in _ids(client, runs):
            client.change(run_id, workers=workers)
    _steer(runs, Client.resume, as_json)


@app.command()
@runs_argument
@json_option
def cancel(runs: Sequence[str], as_json: bool) -> None:
    """Stop a run. Its curves and checkpoints stay."""
    _steer(runs, Client.cancel, as_json)


@app.command()
@runs_argument
@json_option
def rm(runs: Sequence[str], as_json: bool) -> None:
    """Delete runs with their checkpoints and output. If one is refused, all stay."""
    removed = Client().rm(list(runs))
    if as_json:
        print_json(removed if len(runs) > 1 else removed[0])
    else:
        result("\n".join(f"Removed {run['id']} ({run['name']})." for run in removed))


@app.command(context_settings={"ignore_unknown_options": True})
@run_argument
@click.argument("level", type=int, help="Higher goes first.")
@json_option
def priority(run: str, level: int, as_json: bool) -> None:
    """Change a run's priority."""
    changed = Client().priority(run, level)
    answer(changed, f"Run {changed['id']} now has priority {level}.", as_json)


@app.command()
@run_argument
@click.option("--name", help="A new name.")
@click.option("--project", help="A new project, or '' for none.")
@click.option("--notes", help="New notes, in the place of the old.")
@click.option("--tag", "add_tags", multiple=True, help="Add a tag. May be repeated.")
@click.option("--untag", "remove_tags", multiple=True, help="Remove a tag. May be repeated.")
@json_option
def edit(run: str, as_json: bool, **given: Any) -> None:
    """Change a run's name, project, notes or tags. A sweep's project and tags go to all its runs."""
    if not (changes := {key: value for key, value in given.items() if value not in (None, ())}):
        raise StokerError("Say what to change: --name, --project, --notes, --tag or --untag.")
    changed = Client().change(run, **changes)
    labels = f"Project: {changed['project'] or 'none'}. Tags: {', '.join(changed['tags']) or 'none'}."
    answer(changed, f"Changed {changed['id']} ({changed['name']}). {labels}", as_json)


def _ids(client: Client, names: Sequence[str]) -> list[str]:
    """Every name is checked before any run is changed."""
    return [client.show(name)["id"] for name in names]


def _steer(names: Sequence[str], action: Callable[[Client, str], Any], as_json: bool) -> None:
    client = Client()
    asked = [action(client, run_id) for run_id in _ids(client, names)]
    runs = [client.show(run["id"]) if action is Client.resume else _once_stopped(client, run["id"]) for run in asked]
    if as_json:
        print_json(runs if len(runs) > 1 else runs[0])
    for run in runs:
        reason = "" if run["reason"] in (None, "Paused.", "Cancelled.") else run["reason"]
        (say if as_json else result)(f"{run['id']} ({run['name']}) is {run['state']}. {reason}".strip())


def _once_stopped(client: Client, run_id: str) -> Any:
    from stoker.cli.progress import progress_bar

    with progress_bar() as update:
        for run in client.watch(run_id):
            if not run["stopping"]:
                break
            update("stopping", 0, None, run["reason"] or "")
    return run
