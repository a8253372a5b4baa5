"""The commands that look after a server: checks, the disk, backups, and a service."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker.cli.output import answer, count, json_option, plain, print_json, print_table, result, say, size
from stoker.client import Client
from stoker.runtime.folders import Home

if TYPE_CHECKING:
    from stoker.api.usage import DiskItem

app = click.Group()

_LISTED = 20
_VERDICT_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


@app.command()
@click.option("--rebuild", is_flag=True, help="Instead, replace a lost or damaged database from the runs' folders.")
@json_option
def doctor(rebuild: bool, as_json: bool) -> None:
    """Check this machine: the driver, PyTorch, the disk, the database and the settings. A problem gives status 1."""
    if rebuild:
        _rebuild(as_json)
        return
    from stoker.upkeep.doctor import examine

    findings = examine(Home())
    if as_json:
        print_json([asdict(each) for each in findings])
    else:
        rows = ([each.subject, plain(each.verdict, _VERDICT_STYLES[each.verdict]), each.message] for each in findings)
        print_table(["", "", ""], rows)
    raise SystemExit(int(any(each.verdict == "problem" for each in findings)))


def _rebuild(as_json: bool) -> None:
    from stoker.upkeep.rebuild import rebuild

    if (rebuilt := rebuild(Home())) is None:
        answer({"rebuilt": False}, "Nothing is wrong with the database, so it stays as it is.", as_json)
        return
    amounts = {"run": rebuilt.runs, "sweep": rebuilt.sweeps, "dataset": rebuilt.datasets, "account": rebuilt.accounts}
    lines = [f"Rebuilt the database, with {', '.join(count(amount, noun) for noun, amount in amounts.items())}."]
    lines += [f"The old one is now {rebuilt.set_aside}."] if rebuilt.set_aside else []
    answer({"rebuilt": True, **asdict(rebuilt)}, "\n".join([*lines, *rebuilt.losses]), as_json)


@app.command()
@json_option
def disk(as_json: bool) -> None:
    """Show which runs and datasets take the server's disk."""
    use = Client().disk()
    if as_json:
        print_json(use)
        return
    _print_items(use["runs"], use["datasets"])
    totals = {
        "runs": sum(each["bytes"] for each in use["runs"]),
        "datasets": sum(each["bytes"] for each in use["datasets"]),
    }
    totals |= {"curves": use["database"], "uploads": use["uploads"], "other": use["other"], "free": use["free"]}
    result("   ".join(f"{name} {size(amount)}" for name, amount in totals.items()), "bold")
    if spare := sum(each["spare"] for each in use["runs"] + use["datasets"]):
        say(f"{size(spare)} is spare, and `stoker clean` frees it.", "dim")


@app.command()
@click.option("--days", type=click.FloatRange(min=0), default=7, show_default=True, help="Leave what is younger.")
@click.option("--yes", is_flag=True, help="Delete. Without it, only list.")
@json_option
def clean(days: float, yes: bool, as_json: bool) -> None:
    """Free your finished runs' checkpoints but the best, and replaced dataset versions that no run has used."""
    cleaning = Client().clean(days, delete=yes)
    if as_json:
        print_json(cleaning)
    elif not (cleaning["runs"] or cleaning["datasets"]):
        result(f"Nothing older than {days:g} days is spare. `stoker rm` and `stoker data rm` remove things whole.")
    else:
        _print_items(cleaning["runs"], cleaning["datasets"])
        result(f"Freed {size(cleaning['bytes'])}." if yes else f"With --yes, this frees {size(cleaning['bytes'])}.")


def _print_items(runs: list[DiskItem], datasets: list[DiskItem]) -> None:
    for title, items in (("RUN", runs), ("DATASET", datasets)):
        rows = [
            [each["id"], each["name"], each["user"], size(each["bytes"]), size(each["spare"] or None)] for each in items
        ]
        if rows:
            print_table([title, "NAME", "USER", "SIZE", "SPARE"], rows[:_LISTED], right=["SIZE", "SPARE"])
            result(f"and {len(rows) - _LISTED:,} more, which --json lists\n" if len(rows) > _LISTED else "", "dim")


@app.command()
@click.argument("folder", type=click.Path(path_type=Path), help="A new or empty folder.")
@json_option
def backup(folder: Path, as_json: bool) -> None:
    """Copy all that this machine's server holds, as of one moment. It may be running."""
    from stoker.cli.progress import bytes_bar
    from stoker.upkeep.backup import back_up

    with bytes_bar("copying") as on_progress:
        files, total = back_up(Home(), folder, on_progress)
    message = (
        f"Backed up {count(files, 'file')} ({size(total)}) to {folder}. It holds the server's token: keep it private."
    )
    answer({"path": str(folder.resolve()), "files": files, "bytes": total}, message, as_json)


@app.command()
@click.argument("folder", type=click.Path(path_type=Path), help="One that `stoker backup` wrote.")
@json_option
def restore(folder: Path, as_json: bool) -> None:
    """Check a backup and copy it into STOKER_HOME, which must be new or empty."""
    from stoker.cli.progress import bytes_bar
    from stoker.upkeep.backup import restore

    home = Home()
    with bytes_bar("copying") as on_progress:
        files, total = restore(folder, home, on_progress)
    message = f"Restored {count(files, 'file')} to {home.path}. Runs go on when its server starts."
    message += " A command that had never saved a checkpoint waits, as failed, for `stoker resume`."
    answer({"path": str(home.path), "files": files, "bytes": total}, message, as_json)


@app.command()
@click.option("--user", "for_user", is_flag=True, help="For `systemctl --user`, which needs no root.")
@json_option
def service(for_user: bool, as_json: bool) -> None:
    """Print a systemd unit for this server, under which a restart leaves runs alive."""
    from stoker.upkeep.service import unit

    text = unit(Home(), for_user=for_user)
    if as_json:
        print_json({"unit": text})
    else:
        print(text, end="")
