"""What `stoker top` draws."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from stoker.cli import run_text
from stoker.cli.grid import Grid
from stoker.cli.output import DASH, metric, plain, size

if TYPE_CHECKING:
    from stoker.api.machines import GpuView, MachineView, Overview
    from stoker.api.runs import RunView

History = defaultdict[str, deque[float | None]]

_LEVELS = "▁▂▃▄▅▆▇█"
_HISTORY = 16


def new_history() -> History:
    return defaultdict(lambda: deque(maxlen=_HISTORY))


def render(overview: Overview, history: History) -> RenderableType:
    runs = {run["id"]: run for run in overview["running"]}
    parts: list[RenderableType] = [plain(overview["hold"], "bold red")] if overview["hold"] else []
    for machine in overview["machines"]:
        parts.append(_machine_line(machine))
        if machine["gpus"]:
            rows = [_gpu_row(gpu, runs, history) for gpu in machine["gpus"]]
            parts.append(
                Grid(
                    ["GPU", "UTILIZATION", "MEMORY", "TEMP", "POWER", "USED BY"],
                    rows,
                    right=["MEMORY", "TEMP", "POWER"],
                )
            )
        parts += [*(plain(gap, "dim") for gap in machine["gaps"]), Text()]
    if runs:
        indices = {gpu["uuid"]: _label(gpu) for machine in overview["machines"] for gpu in machine["gpus"]}
        headers = ["RUNNING", "NAME", "USER", "GPU", "CPU", "MEMORY", "PROGRESS", ""]
        parts += [Grid(headers, (_run_row(run, indices) for run in runs.values()), right=["CPU", "MEMORY"]), Text()]
    if overview["queue"]:
        line = (
            [f"{run['place']:>2} {run['id']}", run["name"], run["user"], run["priority"], run["reason"]]
            for run in overview["queue"]
        )
        parts.append(
            Grid([f"WAITING ({overview['queued']:,})", "NAME", "USER", "PRIORITY", ""], line, right=["PRIORITY"])
        )
    if not (runs or overview["queued"] or any(gpu["job"] for each in overview["machines"] for gpu in each["gpus"])):
        parts.append(plain("Nothing is running or waiting.", "dim"))
    return Group(*parts)


def _machine_line(machine: MachineView) -> Text:
    return Text.assemble(
        plain(machine["name"], "bold"),
        plain("  drained", "yellow") if machine["drained"] else "",
        f"   CPU {_whole(machine['cpu_percent'], '%')} of {machine['cores']} cores",
        f"   memory {size(machine['memory_used'])} of {size(machine['memory_total'])}",
        f"   disk {size(machine['disk_free'])} free",
    )


def _gpu_row(gpu: GpuView, runs: dict[str, RunView], history: History) -> list[object]:
    past = history[gpu["uuid"]]
    past.append(gpu["utilization"])
    trace = "".join(" " if value is None else _LEVELS[min(7, int(value * 8 / 100))] for value in past)
    users = [plain(f"{run_id} ({runs[run_id]['user']})", "cyan") for run_id in gpu["runs"]]
    if job := gpu["job"]:
        share = f" {job['done'] / job['total']:.0%}" if job["total"] else ""
        users.append(plain(f"{job['kind']} job {job['id']}{share} ({job['user']})", "cyan"))
    if gpu["lost"]:
        users.append(plain(gpu["state"], "red"))
    marks = {"another program": gpu["foreign"], "drained": gpu["drained"]}
    users += [plain(mark, "yellow") for mark, is_so in marks.items() if is_so]
    slowed = [plain(f"slowed by {', '.join(gpu['throttling'])}", "red")] if gpu["throttling"] else []
    return [
        f"{_label(gpu)} {(gpu['name'] or '').removeprefix('NVIDIA ')}",
        Text.assemble(f"{_whole(gpu['utilization'], '%'):>4} ", (trace.rjust(_HISTORY), "green")),
        f"{size(gpu['memory_used']).removesuffix(' GB')} / {size(gpu['memory_total'])}",
        _whole(gpu["temperature"], "°C"),
        _whole(gpu["power"], " W"),
        Text(", ").join([*(users or [plain("free", "dim")]), *slowed]),
    ]


def _label(gpu: GpuView) -> str:
    return str(gpu["index"]) if gpu["instance"] is None else f"{gpu['index']}/{gpu['instance']}"


def _run_row(run: RunView, indices: dict[str, str]) -> list[object]:
    note: object = run["reason"] or run_text.headline(run, 1)
    if run["idle_gpu"]:
        note = plain("its GPU is idle", "bold yellow")
    elif run["diagnosis"] and run["diagnosis"]["bottleneck"] != "compute" and not run["reason"]:
        note = Text.assemble(plain(note), (f"  slowed by {run['diagnosis']['bottleneck']}", "yellow"))
    gpus = ",".join(indices.get(uuid, "?") for uuid in run["gpus"]) or DASH
    usage = (_whole(run["summary"].get("cpu/percent"), "%"), metric("cpu/memory", run["summary"].get("cpu/memory")))
    return [run["id"], run["name"], run["user"], gpus, *usage, run_text.progress(run) or run["phase"], note]


def _whole(value: float | None, unit: str) -> str:
    return DASH if value is None else f"{float(value):.0f}{unit}"
