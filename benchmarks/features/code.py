"""Submitting code, running it again, and sweeps."""

import os
import random
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.features.bench import Bench
from benchmarks.features.runs import as_json
from benchmarks.features.screens import Screen, button
from stoker.client.uploads import upload

FILES, SWEEP_RUNS, SWEEP_STEPS = 400, 5, 200
TRAINS = f'awk \'BEGIN {{ while (++s <= {SWEEP_STEPS}) print "step", s, "loss", {{seed}} + 1 / s }}\''


def submissions(bench: Bench) -> None:
    lab, client, http, (scale,) = bench.lab, bench.client, bench.http, bench.scales
    project, source, edits = lab.work / "project", Path(__file__).read_text(), count()
    for number in range(FILES * scale):
        file = f"project/package/part{number // 200}/module{number // 20}/file{number}.py"
        lab.write(file, f"{source}\n# {number}\n")
    lab.write("project/.gitignore", "".join(f"*.kind{number}\nbuild{number}/\n" for number in range(50)))
    bench.shell("cd project; git init -q; git add .; git -c user.name=a -c user.email=a@example.org commit -qm A")()
    os.chdir(project)
    parts, files = list(project.glob("package/*")), {str(path): path for path in Path("package").rglob("*.py")}

    def edit() -> None:
        lab.write("project/package/part0/module0/file0.py", f"# Edit {next(edits)}.\n")

    def post_run() -> None:
        code = {"upload": http.upload(project, parts), "root": str(project), "linked": {}}
        http.finish("runs", http.post("/runs", spec={"command": "true"}, code=code)["id"])

    first = client.wait(client.run("true", name="first")["id"])["id"]
    edit()
    second = client.wait(client.run("true")["id"])["id"]
    # A run has a copy to work in, and one that stays as it was submitted, which its reruns and a sweep's runs share.
    copy = "cp -a project/package $(mktemp -dp .) && sync -f ."
    bench.time(
        f"Run a command, with {FILES} files of code",
        bench.shell(f"git -C project status && {copy} && {copy}"),
        before=edit,
        terminal="run -- true",
        python=lambda: client.wait(client.run("true")["id"]),
        http=post_run,
        web=Screen(f"/new?clone={first}", "h1 + .state", (button("Start training"),), "finished"),
    )
    bench.time(
        "Rerun it",
        bench.shell(copy),
        terminal=f"rerun {first}",
        python=lambda: client.wait(client.rerun(first)["id"]),
        http=lambda: http.finish("runs", http.post(f"/runs/{first}/rerun")["id"]),
        web=Screen(f"/runs/{first}", ":has(> h1)", (button("Rerun"), button("Queue it")), "rerun.*finished"),
    )
    bench.time(
        "Diff two such runs",
        bench.shell("set -- tmp.*; diff -r $1 $2 | cat"),
        terminal=f"diff {first} {second}",
        python=lambda: client.diff(first, second),
        http=f"/runs/{first}/diff/{second}",
        web=Screen(f"/compare?run={first}&run={second}", '[aria-label$="file0.py"]'),
    )
    bench.time(
        "Upload those files",
        bench.shell("tar c project/package | tar x -C $(mktemp -dp .)"),
        python=lambda: upload(client, files),
        http=lambda: http.upload(project, parts),
    )


def sweep(bench: Bench) -> None:
    client, http, (scale,) = bench.client, bench.http, bench.scales
    seeds = list(range(SWEEP_RUNS * scale))
    typed = f"seed={','.join(map(str, seeds))}"
    one = client.wait(client.run(TRAINS, seed=0, best="loss")["id"])["id"]
    bench.time(
        f"A sweep of {SWEEP_RUNS} short commands",
        lambda: [bench.python(f"import os; os.system({TRAINS.replace('{seed}', '0')!r})")() for _ in seeds],
        terminal=f"rerun {one} {typed}",
        python=lambda: client.wait(client.rerun(one, typed=[typed])["id"]),
        http=lambda: http.finish("sweeps", http.post(f"/runs/{one}/rerun", typed=[typed])["id"]),
        web=Screen(
            f"/runs/{one}",
            "main:has([aria-label*=sweep]) h1 + .state",
            (button("Rerun"), ("[name=changes]", typed), button("Queue it")),
            "finished",
        ),
    )
    named = client.show(sweep := client.sweeps()[0]["id"])
    runs = named["runs"]
    bench.time(
        "Show it",
        partial(as_json, named),
        rounds=3,
        terminal=f"show {sweep}",
        python=lambda: client.show(sweep),
        http=f"/sweeps/{sweep}",
        web=Screen(f"/sweeps/{sweep}", "[aria-label*=sweep] tbody tr"),
    )
    points = [[list(range(SWEEP_STEPS)), *([random.random() for _ in range(SWEEP_STEPS)] for _ in "ab")] for _ in runs]
    bench.time(
        "Its runs' curves, to compare",
        partial(as_json, points),
        rounds=3,
        terminal=f"metrics {sweep} --json",
        python=lambda: client.metrics(sweep),
        http=f"/sweeps/{sweep}/metrics",
        web=Screen(f"/compare?run={'&run='.join(runs)}", '[aria-label*=" of "] canvas'),
    )
