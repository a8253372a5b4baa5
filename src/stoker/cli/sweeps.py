"""Sweeps in the terminal. `show`, `wait`, `pause`, `resume`, `cancel` and `rm` take them too."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker.api.states import ACTIVE
from stoker.cli import run_text
from stoker.cli.blocks import print_blocks
from stoker.cli.output import (
    STATE_STYLES,
    ago,
    answer,
    force_option,
    json_option,
    number,
    plain,
    print_json,
    print_table,
    result,
    say,
)
from stoker.client import Client
from stoker.client.connection import segment
from stoker.client.earlier_output import HELD_OUT, require_replaceable
from stoker.runtime.errors import StokerError
from stoker.runtime.redaction import HIDDEN
from stoker.runtime.variables import looks_secret
from stoker.tasks.registry import part

if TYPE_CHECKING:
    from stoker.api.sweeps import MemberView, SweepDetail, SweepView

app = click.Group()

_LISTED = 50


@app.command("sweeps")
@json_option
def list_sweeps(as_json: bool) -> None:
    """List sweeps, newest first."""
    sweeps = Client().sweeps()
    if as_json:
        print_json(sweeps)
    elif sweeps:
        rows = (
            [
                each["id"],
                each["name"],
                each["user"],
                plain(each["state"], STATE_STYLES[each["state"]]),
                f"{each['done']}/{each['total']}",
                ago(each["created"]),
                best(each),
            ]
            for each in sweeps
        )
        print_table(["ID", "NAME", "USER", "STATE", "RUNS", "CREATED", ""], rows)
    else:
        say("No sweeps yet. A comma list makes one: `stoker train FOLDER optimizer.lr=0.01,0.001`.")


@app.command()
@click.argument("sweep", help="A sweep's id or name.")
@click.argument(
    "more",
    nargs=-1,
    required=True,
    metavar="RUNS | KEY=VALUES...",
    help="How many more runs, or for a grid more values.",
)
@json_option
def extend(sweep: str, more: Sequence[str], as_json: bool) -> None:
    """Add runs to a sweep. It keeps what it has learned."""
    from stoker.spec.text import parse_choices

    runs = int(more[0]) if more[0].isdecimal() else None
    more = more[runs is not None :]
    extended = Client().extend(sweep, runs, parse_choices(more))
    answer(extended, f"Sweep {extended['id']} now has {extended['total']} runs in all.", as_json)


@app.command("held-out")
@click.argument("sweep", help="The id or name of a sweep that was started with data.folds.")
@click.option("--output", "-o", type=click.Path(path_type=Path), help="Write a .csv or .json file.")
@force_option
@json_option
def held_out(sweep: str, output: Path | None, force: bool, as_json: bool) -> None:
    """Give each input's answer in a cross-validation, from the fold that held it out."""
    client = Client()
    if output:
        if (kind := output.suffix.lower()[1:]) not in ("csv", "json") or output.is_dir():
            raise StokerError(f"--output: expected a file name that ends in .csv or .json, but found {output}.")
        require_replaceable(output, HELD_OUT, force=force)
        client.download(f"/sweeps/{segment(sweep)}/held-out", output, params={"format": kind})
        answer({"file": str(output)}, f"Wrote {output}.", as_json)
    elif as_json:
        print_json(client.held_out(sweep))
    else:
        answers = client.held_out(sweep)
        shown = [part(each["task"], "answers").shown(each) for each in answers]
        rows = (
            [each["path"], each["fold"], each["truth"], *cells.values()]
            for each, cells in zip(answers, shown, strict=True)
        )
        print_table(["INPUT", "FOLD", "TRUTH", *map(str.upper, shown[0])], rows)


def best(sweep: SweepView) -> str:
    if not sweep["best"]:
        return ""
    if sweep["best_of"] > 1:
        return f"best mean {sweep['metric']} {_mean(sweep['best_score'], sweep['best_std'])} of {sweep['best_of']} runs"
    return f"best {sweep['metric']} {number(sweep['best_score'])} ({sweep['best']})"


def tell_ended(sweep: SweepDetail, told: set[str]) -> None:
    for member in sweep["members"]:
        if member["state"] not in ACTIVE and member["run"] not in told:
            told.add(member["run"])
            outcome = _trouble(member) or f"{sweep['metric']} {number(member['score'])}"
            say(f"{member['run']}  {values_text(member['values'])}  {_state(member)}  {outcome}", "dim")


def print_sweep(sweep: SweepDetail) -> None:
    search = sweep["spec"]["search"]
    method = search["method"] + (" with asha" if search.get("early_stop") == "asha" else "")
    title = f"Sweep {sweep['id']} ({sweep['name']}, {method}) is {sweep['state']}"
    result(
        f"{title}: {sweep['done']} of {sweep['total']} runs done. {sweep['reason'] or ''}".strip(),
        STATE_STYLES[sweep["state"]],
    )
    if labels := [each for each in (sweep["project"], *sweep["tags"]) if each]:
        say(f"Filed under {', '.join(labels)}.", "dim")
    members = sorted(sweep["members"], key=lambda each: each["rank"])
    keys, metric = list(search["space"]), sweep["metric"] or "score"
    rows = (
        [
            plain(each["run"], "bold" if each["run"] == sweep["best"] else ""),
            *(_value(key, each["values"][key]) + (" (unused)" if key in each["unused"] else "") for key in keys),
            number(each["score"]),
            f"{each['step']:,}",
            plain(_state(each), "dim" if each["stopped_early"] else STATE_STYLES.get(each["state"], "")),
            "best" if each["run"] == sweep["best"] else _trouble(each),
        ]
        for each in members[:_LISTED]
    )
    print_table(["RUN", *keys, metric, "STEPS", "STATE", ""], rows, right=[metric, "STEPS"])
    if len(members) > _LISTED:
        say(f"These are the best {_LISTED} of {len(members)}. --json has them all.", "dim")
    if sweep["ranking"] and not (sweep["blocks"] and len(sweep["ranking"]) == 1):
        _print_ranking(sweep)
    if sweep["unused"]:
        result(run_text.unused(sweep["unused"]), "yellow")
    if sweep["blocks"]:
        print_blocks(sweep["blocks"])
        say(f"`stoker held-out {sweep['id']} -o answers.csv` writes every held-out answer.", "dim")
    elif len(sweep["importance"]) > 1:
        shown = ", ".join(f"{key} {share:.0%}" for key, share in sweep["importance"].items() if share)
        result(
            f"What mattered: {shown}." + " These runs show no effect of the rest." * (0 in sweep["importance"].values())
        )


def _print_ranking(sweep: SweepDetail) -> None:
    ranking, metric = sweep["ranking"][:_LISTED], f"mean {sweep['metric'] or 'score'}"
    rows = (
        [
            *(_value(key, value) for key, value in each["settings"].items()),
            _mean(each["mean"], each["std"]),
            f"{each['runs']} of {each['total']}",
            "best" if each is ranking[0] and each["runs"] and len(ranking) > 1 else "",
        ]
        for each in ranking
    )
    result("\nOf each finished run's best value:")
    print_table([*ranking[0]["settings"], metric, "RUNS", ""], rows, right=[metric, "RUNS"])
    if len({each["total"] - each["runs"] for each in ranking}) > 1:
        say("A setting that lacks a run comes after those that have all of theirs.", "dim")
    say(f"`stoker table {sweep['id']}` has the other metrics.", "dim")


def _mean(mean: float | None, std: float | None) -> str:
    return number(mean) + ("" if std is None else f" ± {std:.2g}" if std < 10 else f" ± {std:,.0f}")


def _state(member: MemberView) -> str:
    return "stopped early" if member["stopped_early"] else member["state"]


def _trouble(member: MemberView) -> str:
    return (
        (member["reason"] or "").split("\n")[0][:90] if member["score"] is None or member["state"] == "failed" else ""
    )


def values_text(values: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={_value(key, value)}" for key, value in values.items())


def _value(key: str, value: Any) -> str:
    if key == "env" or (key.startswith("env.") and looks_secret(key.removeprefix("env."), str(value))):
        return HIDDEN
    return value if isinstance(value, str) else f"{value:.4g}" if isinstance(value, float) else json.dumps(value)
