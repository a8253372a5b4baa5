"""Following a run to its end."""

from __future__ import annotations

from contextlib import suppress
from textwrap import indent
from typing import TYPE_CHECKING

from rich.text import Text

from stoker.api.states import ACTIVE
from stoker.cli import run_text, sweeps
from stoker.cli.output import INTERRUPTED, STATE_STYLES, console, duration, metric, plain, print_json, result, say
from stoker.cli.progress import progress_bar
from stoker.client import Client
from stoker.runtime.errors import NotFoundError

if TYPE_CHECKING:
    from stoker.api.runs import RunDetail

# Following shows output as it comes; `stoker logs` has what a flood leaves out.
_MOST_OUTPUT_BEHIND = 2**18


def follow(client: Client, run_id: str, *, as_json: bool, from_start: bool) -> None:
    """Ends the command, with the run's exit status. `from_start` also shows its settings and output."""
    try:
        with progress_bar() as update:
            teller, told = _Teller(client), set[str]()
            for run in client.watch(run_id):
                run_id = run["id"]
                if run["kind"] == "sweep":
                    if from_start:
                        sweeps.tell_ended(run, told)
                    update("sweep", run["done"], run["total"], sweeps.best(run))
                    continue
                if from_start:
                    teller.tell(run)
                update(*_status(client, run))
    except KeyboardInterrupt:
        say(f"{run_id} goes on. `stoker wait {run_id}` follows it again, and `stoker cancel {run_id}` stops it.")
        if as_json:
            print_json(client.show(run_id))
        raise SystemExit(INTERRUPTED) from None
    if run["kind"] == "sweep":
        if as_json:
            print_json(run)
        else:
            sweeps.print_sweep(run)
    else:
        _report(client, run, as_json=as_json, log_was_shown=from_start and run["kind"] != "data")
    raise SystemExit(1 if run["state"] in ("failed", "cancelled") else 0)


class _Teller:
    """Says each new thing about a run once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._said: set[str] = set()
        self._offset = 0
        self._line = ""

    def tell(self, run: RunDetail) -> None:
        news = self._about_settings(run)
        if run["kind"] == "data":
            news += self._about_data(run) + [notice["message"] for notice in run["notices"]]
            news += [
                f"At step {each['step']:,}, {each['name']}:\n{indent(each['text'], '  ')}" for each in run["texts"]
            ]
        else:
            self._echo_output(run)
        retried = run["history"][:-1] if run["state"] != "queued" else run["history"]
        news += [f"Attempt {each['number']} ended. {each['outcome']}" for each in retried if each["outcome"]]
        for line in news:
            if line not in self._said:
                self._said.add(line)
                console(stderr=True).print(plain(line, "dim"))

    def _about_settings(self, run: RunDetail) -> list[str]:
        """Stoker's loop has made its automatic choices once it has named its device."""
        device = run["history"][0]["device"] if run["history"] and run["kind"] != "command" else None
        if "settings" in self._said or not (device or run["kind"] == "command"):
            return []
        self._said.add("settings")
        return [" ".join(run_text.settings(run["spec"])) + (f"  on {device}" if device else "")]

    def _about_data(self, run: RunDetail) -> list[str]:
        if "data" in self._said or not run["attempts"]:
            return []
        self._said.add("data")
        from stoker.cli.data import overview

        return overview(self._client.data_show(run["dataset"] or ""))

    def _echo_output(self, run: RunDetail) -> None:
        part = next(self._client.log_parts(run["id"], self._offset))
        if part["size"] - part["start"] > _MOST_OUTPUT_BEHIND:
            say(f"(Some output is left out here. `stoker logs {run['id']}` has it all.)", "dim")
            part, self._line = next(self._client.log_parts(run["id"], -_MOST_OUTPUT_BEHIND // 16)), ""
        self._offset = part["end"]
        *lines, self._line = (self._line + part["text"]).split("\n")
        self._line = self._line[-_MOST_OUTPUT_BEHIND:]
        if self._line and run["state"] not in ACTIVE:
            lines.append(self._line)
        if lines:
            console(stderr=True).print(Text.from_ansi("\n".join(line.rstrip("\r") for line in lines)), soft_wrap=True)


def _status(client: Client, run: RunDetail) -> tuple[str, int, int | None, str]:
    if run["state"] != "running":
        with suppress(NotFoundError):
            if run["dataset"] and not run["attempts"] and (job_id := client.data_show(run["dataset"])["job"]):
                job = client.call("GET", f"/jobs/{job_id}")
                return "importing", job["done"], job["total"], "images" if job["total"] else ""
        return run_text.state(run).plain, 0, None, run["reason"] or ""
    left = f"{duration(run['seconds_left'])} left  " if run["seconds_left"] is not None else ""
    step = f"step {run['step']:,}  " if run["step"] and not run["total_steps"] else ""
    return (
        run["phase"] or "running",
        run["step"],
        run["total_steps"],
        run["reason"] or f"{step}{left}{run_text.headline(run, 3)}",
    )


def _report(client: Client, run: RunDetail, *, as_json: bool, log_was_shown: bool) -> None:
    is_bad = run["state"] in ("failed", "cancelled")
    tell = say if as_json or is_bad else result
    tail, reason = run["log_tail"], run["reason"] or ""
    # A mistake that Stoker has put into words needs no log beside it.
    if tail and not log_was_shown and not tail.endswith(f"stoker: {reason}"):
        say(f"The end of its log:\n{tail}", "dim")
    seconds = sum((attempt["ended"] or attempt["began"]) - attempt["began"] for attempt in run["history"])
    steps = f" at step {run['step']:,}" if run["step"] else ""
    reason = "" if reason in ("Paused.", "Cancelled.") else reason
    tell(
        f"Run {run['id']} {run_text.state(run).plain}{steps} after {duration(seconds)}. {reason}".strip(),
        STATE_STYLES[run["state"]],
    )
    if run["children"]:
        say(f"That was its first training. The later ones are runs of their own: {', '.join(run['children'])}.")
    if run["unused"]:
        say(run_text.unused(run["unused"]), "yellow")
    if run["state"] == "finished":
        tested = [name for name in run["summary"] if name.startswith("test/")][:4]
        scores = "  ".join(f"{name} {metric(name, run['summary'][name])}" for name in tested)
        if scores := scores or run_text.headline(run, 3):
            tell(scores, "bold")
        if run["verdict"]:
            tell(run["verdict"], "bold")
        for warning in run["warnings"]:
            tell(warning, "yellow")
        if run["diagnosis"] and run["diagnosis"]["bottleneck"] != "compute" and seconds > 60:
            say(f"{run['diagnosis']['evidence']} {run['diagnosis']['advice']}")
        if run["kind"] == "data":
            is_text = client.call("GET", "/models/offers", params={"run": run["id"]})["input"] == "text"
            given = "--text TEXT" if is_text else "PHOTO"
            say(
                f"Try it with `stoker predict {run['id']} {given}`, or take it away with `stoker export {run['id']}`. "
                f"`stoker report {run['id']}` writes up the result.",
                "dim",
            )
    if as_json:
        print_json(run)
