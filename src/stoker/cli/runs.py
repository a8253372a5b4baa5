"""The commands that read runs."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from stoker.cli import run_text, sweeps
from stoker.cli.output import (
    STATE_STYLES,
    answer,
    count,
    duration,
    filter_option,
    force_option,
    json_option,
    metric,
    print_json,
    print_table,
    project_option,
    result,
    run_argument,
    say,
    tag_option,
)
from stoker.client import Client
from stoker.runtime.checkpoints import split_checkpoint
from stoker.runtime.errors import StokerError

app = click.Group()

_LISTED = 40


@app.command()
@click.option(
    "--state",
    multiple=True,
    type=click.Choice(["queued", *STATE_STYLES]),
    help="Only runs in this state. May be repeated.",
)
@project_option
@tag_option
@filter_option
@click.option("--all", "-a", "everything", is_flag=True, help=f"Not just the newest {_LISTED}. --json always has all.")
@json_option
def ls(state: Sequence[str], terms: Sequence[str], everything: bool, as_json: bool, **labels: Any) -> None:
    """List runs, newest first."""
    is_cut = not (everything or as_json)
    limit = _LISTED + 1 if is_cut else None
    runs = Client().ls(states=state or None, limit=limit, filter=" ".join(terms) or None, **labels)
    if as_json:
        print_json(runs)
    elif runs:
        run_text.print_runs(runs[:_LISTED] if is_cut else runs)
        if is_cut and len(runs) > _LISTED:
            say("There are older runs too: `stoker ls --all`.", "dim")
    else:
        is_narrowed = state or terms or any(labels.values())
        say("No run matches." if is_narrowed else "No runs yet. Try `stoker demo`, or `stoker train FOLDER`.")


@app.command()
@run_argument
@json_option
def show(run: str, as_json: bool) -> None:
    """Show a run's state, attempts, settings, diagnosis and latest values, or a sweep's runs."""
    detail = Client().show(run)
    if as_json:
        print_json(detail)
    elif detail["kind"] == "sweep":
        sweeps.print_sweep(detail)
    else:
        run_text.print_run(detail)


@app.command()
@run_argument
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run stops.")
@json_option
def logs(run: str, follow: bool, as_json: bool) -> None:
    """Print a run's output, from all of its attempts."""
    client = Client()
    offset, texts = 0, []
    for detail in client.watch(run) if follow else [client.show(run)]:
        for part in client.log_parts(detail["id"], offset):
            offset = part["end"]
            if as_json:
                texts.append(part["text"])
            else:
                sys.stdout.buffer.write(part["text"].encode())
                sys.stdout.flush()
    if as_json:
        print_json({"id": detail["id"], "text": "".join(texts)})


@app.command()
@run_argument
@click.argument("names", nargs=-1, metavar="[NAME]...", help="Only these metrics.")
@click.option("--csv", type=click.Path(path_type=Path), metavar="FILE", help="Write every point to a CSV file.")
@click.option("--tensorboard", type=click.Path(path_type=Path), metavar="DIR", help="Write an event file into DIR/ID.")
@force_option
@json_option
def metrics(
    run: str, names: Sequence[str], csv: Path | None, tensorboard: Path | None, force: bool, as_json: bool
) -> None:
    """Summarize a run's or a sweep's metrics, or export them. With --json, print every point."""
    if csv or tensorboard:
        client = Client()
        files = [str(client.metrics_to_csv(run, csv, names, force=force))] if csv else []
        files += [str(client.metrics_to_tensorboard(run, tensorboard, names))] if tensorboard else []
        answer({"files": files}, f"Wrote {' and '.join(files)}", as_json)
        return
    client = Client()
    named = client.show(run)
    if as_json:
        found = client.metrics(run, names)
    else:
        kind = "sweeps" if named["kind"] == "sweep" else "runs"
        found = client.call("GET", f"/{kind}/{named['id']}/metric-summaries", params={"name": names})
    by_run = found if named["kind"] == "sweep" else {named["id"]: found}
    if missing := [name for name in names if not any(name in curves for curves in by_run.values())]:
        if named["kind"] != "sweep" and missing[0] in named["summary"]:
            raise StokerError(f"{run} printed {missing[0]} once, so it is no curve. `stoker show {run}` has its value.")
        raise StokerError(f"{run} has no metric {missing[0]!r}. `stoker metrics {run}` lists them.")
    if as_json:
        print_json(found)
        return
    figures = ["POINTS", "STEP", "LAST", "LOWEST", "HIGHEST"]
    if named["kind"] == "sweep":
        headers = ["RUN", "SETTINGS", "METRIC", *figures]
        rows = [
            [member["run"], sweeps.values_text(member["values"]), *_summed_up(name, summary)]
            for member in named["members"]
            for name, summary in by_run.get(member["run"], {}).items()
            if names or not name.startswith(("cpu/", "gpu/"))
        ]
    else:
        headers, rows = ["METRIC", *figures], [_summed_up(*each) for each in by_run[named["id"]].items()]
    if rows:
        print_table(headers, rows, right=figures)
    else:
        say(f"{run} has no metrics yet.")


def _summed_up(name: str, summary: Mapping[str, Any]) -> list[str]:
    values = (metric(name, summary[key]) for key in ("value", "lowest", "highest"))
    return [name, f"{summary['points']:,}", f"{summary['step']:,}", *values]


@app.command()
@run_argument
@click.option("--steps", type=click.IntRange(min=1), help="Show windows of this many steps, not epochs.")
@json_option
def hardware(run: str, steps: int | None, as_json: bool) -> None:
    """Show the mean and peak of what a run used: in all, and in each epoch, validation or window of steps."""
    windows = Client().hardware(run, steps)
    if as_json:
        print_json(windows)
        return
    if not windows:
        say(f"Run {run} has no hardware readings yet.")
        return
    by_steps = bool(steps) or all(window["name"] in ("run", "steps") for window in windows)
    names = [
        name
        for name in windows[0]["usage"]
        if name.endswith(("utilization", "memory", "percent", "power")) and "machine" not in name
    ]
    rows = (
        [
            f"{'window' if window['name'] == 'steps' else window['name']} {window['number'] or ''}",
            f"{window['first_step']:,}-{window['last_step']:,}",
            duration(window["ended"] - window["began"]),
            *(
                f"{metric(name, window['usage'][name]['mean'])} / {metric(name, window['usage'][name]['peak'])}"
                for name in names
            ),
        ]
        for window in windows
        if window["name"] == "run" or (window["name"] == "steps") == by_steps
    )
    print_table(["MEAN / PEAK", "STEPS", "TIME", *names], rows, right=["STEPS", "TIME", *names])


@app.command()
@run_argument
@json_option
def wait(run: str, as_json: bool) -> None:
    """Wait until a run is neither queued nor running."""
    from stoker.cli.live_view import follow

    follow(Client(), run, as_json=as_json, from_start=False)


@app.command()
@run_argument
@click.option("--output", "-o", type=click.Path(path_type=Path), help="The folder to write. Default: the run's id.")
@force_option
@json_option
def get(run: str, output: Path | None, force: bool, as_json: bool) -> None:
    """Fetch what a run wrote, its log and its best checkpoint (or RUN@last, RUN@STEP)."""
    from stoker.cli.progress import progress_bar

    client = Client()
    folder = (output or Path(client.show(split_checkpoint(run)[0])["id"])).resolve()
    fetched = 0
    with progress_bar() as update:

        def advance(size: int, total: int) -> None:
            nonlocal fetched
            fetched += size
            update("fetching", fetched, total, "bytes")

        files = client.get(run, folder, advance, force=force)
    if as_json:
        print_json({"path": str(folder), "files": [str(path.relative_to(folder)) for path in files]})
    else:
        result(f"Fetched {count(len(files), 'file')} into {folder}")
