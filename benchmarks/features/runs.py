"""Starting, and reading and looking after many runs or one long one."""

import csv
import json
import os
import random
import sqlite3
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.features.bench import Bench
from benchmarks.features.screens import Screen, button, chart
from tests.lab import until

RUNS, STEPS, METRICS = 100, 10_000, 5
ROW = 'table[aria-label="Runs"] tbody tr'
SHORT_RUNS = """
import stoker
for number in range({}):
    with stoker.init(params={{"lr": number % 20, "seed": number // 20}}) as run:
        for step in (1, 2):
            run.log({{"train/loss": 1 / step, "val/loss": number / step}}, step=step)
            with run.checkpoint(step) as folder:
                (folder / "weights").write_bytes(b"w" * 20_000)
"""
LONG_RUN = """
import os, random, stoker
with stoker.init() as run:
    for step in range(run.step + 1, {0} + 1):
        run.log({{f"train/{{name}}": random.random() for name in "abcde"}}, step=step)
        print(f"step {{step}}", "." * 200)
        if step % 100 == 0:
            (run.output / f"sample {{step}}.txt").write_text("." * 10_000)
        if step == {0}:
            with run.checkpoint(step) as folder:
                (folder / "weights").write_bytes(os.urandom(2000 * step))
"""


def as_json(answer: object) -> None:
    """What any answer goes through on its way."""
    json.loads(json.dumps(answer))


def start(bench: Bench) -> None:
    bench.time("Help", rounds=5, terminal="--help")
    bench.time("Complete a key with Tab", rounds=5, terminal="completion bash --line 'stoker train data optimizer.'")
    bench.time("Open a shell", rounds=3, terminal="shell -- true")
    bench.time("The doctor", bench.python("import torch"), terminal="doctor")
    libraries = bench.python("import fastapi, uvicorn, sqlalchemy.orm, numpy")
    bench.time("Start the server", libraries, before=bench.lab.stop, terminal=lambda: bench.lab.start().client.ls())


def many_runs(bench: Bench) -> None:
    lab, client, home, total = bench.lab, bench.client, bench.lab.home, RUNS * bench.scales[0]
    bench.python(SHORT_RUNS.format(total))()
    until(lambda: len(client.ls(states=["finished"])) == total, every=0.5)
    listed = client.ls()

    def read_rows() -> None:
        with closing(sqlite3.connect(home.database)) as database:
            [list(map(json.loads, row)) for row in database.execute("SELECT spec, summary FROM runs")]

    read = partial(bench.time, rounds=3)
    read(
        f"List {RUNS} runs",
        lambda: (read_rows(), as_json(listed)),
        terminal="ls --all",
        python=client.ls,
        http="/runs",
        web=Screen("/runs", ROW),
    )
    read(
        "Filter them",
        read_rows,
        terminal="ls --filter val/loss<9",
        python=lambda: client.ls(filter="val/loss<9"),
        http="/runs?filter=val/loss<9",
        web=Screen("/runs?filter=val/loss<9", ROW),
    )
    read(
        "Their table",
        read_rows,
        terminal="table --filter val/loss>=0",
        python=client.table,
        http="/table",
        web=Screen("/runs?table=1", 'table[aria-label="Groups"] tbody tr'),
    )
    read("The machines", terminal="top", python=client.top, http="/overview", web=Screen("/machines", ".device"))
    du = bench.shell(f"du -s {home.path}")
    bench.time("Disk use", du, terminal="disk", python=client.disk, http="/usage/disk")
    bench.time("Clean", du, terminal="clean --days 0 --yes")
    copy = bench.shell(f"cp -a {home.runs} $(mktemp -dp .) && find {home.runs} -type f -exec sha256sum {{}} + && sync")
    elsewhere = partial(bench.stoker, STOKER_HOME=str(lab.work / "restored"))
    bench.time("Back up", copy, terminal="backup backup")
    bench.time("Restore", copy, terminal=lambda: elsewhere("restore backup"))
    bench.time(
        "Rebuild the database",
        bench.python(f"import sqlalchemy.orm, os; os.system('find {home.runs} -type f -exec cat {{}} + >/dev/null')"),
        before=(lab.work / "restored/stoker.db").unlink,
        terminal=lambda: elsewhere("doctor --rebuild"),
    )
    _removal(bench)


def _removal(bench: Bench) -> None:
    """Each interface removes the runs of another rate."""
    client, rates, going = bench.client, count(), list[str]()

    def choose() -> None:
        chosen = f"params.lr={next(rates)}"
        going[:], screen.path = [run["id"] for run in client.ls(filter=chosen)], f"/runs?filter={chosen}"

    steps = "thead [type=checkbox]", button("Delete"), '[role=dialog] button:has-text("Delete")'
    screen = Screen("", "main:not(:has(tbody tr, .selection))", steps)
    choose()
    bench.shell(f"mkdir copies && cd {bench.lab.home.runs} && cp -a {' '.join(going)} $OLDPWD/copies")()
    bench.time(
        "Remove a twentieth",
        bench.shell("rm -r copies"),
        before=choose,
        terminal=lambda: bench.stoker(f"rm {' '.join(going)}"),
        python=lambda: client.rm(going),
        http=lambda: bench.http.post("/removals", names=going),
        web=screen,
    )


def long_run(bench: Bench) -> None:
    lab, client, http, steps = bench.lab, bench.client, bench.http, STEPS * bench.scales[0]
    run = lab.ends(lab.script(LONG_RUN.format(steps)))["id"]
    folder, folders = lab.home.run(run), map("got{}".format, count())
    columns = [list(range(steps)), *([random.random() for _ in range(steps)] for _ in "ab")]

    def write_rows() -> None:
        with Path("plain.csv").open("w") as file:
            csv.writer(file).writerows(row for _ in range(METRICS) for row in zip(*columns, strict=True))

    bench.time(
        "Show a run",
        rounds=3,
        terminal=f"show {run}",
        python=lambda: client.show(run),
        http=f"/runs/{run}",
        web=Screen(f"/runs/{run}/details", "[role=tabpanel] .panel"),
    )
    bench.time(
        "Its hardware",
        rounds=3,
        terminal=f"hardware {run}",
        python=lambda: client.hardware(run),
        http=f"/runs/{run}/hardware",
        web=Screen(f"/runs/{run}/hardware", "[role=tabpanel] :is(canvas, tbody tr, h2)"),
    )
    bench.time(
        "Its log of 2 MB",
        bench.shell(f"cat {folder.attempt(1).log}"),
        terminal=f"logs {run}",
        python=lambda: client.logs(run),
        http=f"/runs/{run}/log.txt",
        web=Screen(f"/runs/{run}/log", "pre.log"),
    )
    bench.time(
        f"Its {METRICS * STEPS:,} points, summed up or drawn",
        lambda: [(min(columns[1]), max(columns[1])) for _ in range(METRICS)],
        terminal=f"metrics {run}",
        http=f"/runs/{run}/metric-summaries",
        web=Screen(f"/runs/{run}", chart(steps)),
    )
    bench.time(
        "The same as JSON",
        partial(as_json, [columns] * METRICS),
        terminal=f"metrics {run} --json",
        python=lambda: client.metrics(run),
        http=f"/runs/{run}/metrics",
    )
    bench.time(
        "The same as CSV",
        write_rows,
        terminal=f"metrics {run} --csv points.csv",
        python=lambda: client.metrics_to_csv(run, "points.csv"),
        http=f"/runs/{run}/metrics.csv",
    )
    bench.time(
        "The same for TensorBoard",
        write_rows,
        terminal=f"metrics {run} --tensorboard events",
        python=lambda: client.metrics_to_tensorboard(run, "events"),
        http=f"/runs/{run}/metrics.tfevents",
    )
    bench.time(
        "Get its 100 files and 20 MB of weights",
        bench.shell(f"tar c -C {folder.path} output checkpoints | tar x -C $(mktemp -dp .)"),
        terminal=f"get {run}",
        python=lambda: client.get(run, next(folders)),
        http=f"/runs/{run}/files.tar",
    )
    (empty := lab.work / "empty").mkdir()
    os.chdir(empty)
    bench.time(
        "Fork it, to the fork's end",
        bench.python(f"import os; os.system('cp -a {folder.checkpoints} $(mktemp -dp .) && sync -f .')"),
        terminal=f"fork {run}",
        python=lambda: client.wait(client.fork(run)["id"]),
        http=lambda: http.finish("runs", http.post(f"/runs/{run}/fork")["id"]),
        web=Screen(f"/runs/{run}", ":has(> h1)", (button("Fork"), button("Queue it")), "fork.*finished"),
    )
    bench.python(LONG_RUN.format(steps), STOKER_HOME=str(lab.work / "laptop"))()
    (offline,) = (lab.work / "laptop/runs").glob("[!.]*")
    bench.time(
        "Push such a run",
        bench.shell(f"tar c -C {offline} . | tar x -C $(mktemp -dp .)"),
        # An upload that the server has is not sent again.
        before=(offline / "run.json").touch,
        terminal=f"push {offline}",
        python=lambda: client.push(offline),
    )
