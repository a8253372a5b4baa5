"""Starting, submitting code, and reading and looking after many runs or one long one."""

import subprocess
from pathlib import Path

from benchmarks.features.bench import Bench
from tests.lab import until

CODE_FILES, SWEEP_RUNS, RUNS, STEPS = 400, 5, 100, 10_000
# What a plain script does to list runs, and to read a run's points.
ROWS = "import os, sqlite3\nrows = sqlite3.connect(os.environ['STOKER_HOME'] + '/stoker.db').execute('{}')\n"
LIST = ROWS + "print(json.dumps([[json.loads(spec), json.loads(summary)] for spec, summary in rows]))"
POINTS = (
    "import random\nsteps = range({})\npoints = [[*steps], [random.random() for _ in steps], [*map(float, steps)]]\n"
)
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
    for step in range(1, {0} + 1):
        run.log({{f"train/{{name}}": random.random() for name in "abcde"}}, step=step)
        print(f"step {{step}}", "." * 200)
        if step % 100 == 0:
            (run.output / f"sample {{step}}.txt").write_text("." * 10_000)
    with run.checkpoint(step) as folder:
        (folder / "weights").write_bytes(os.urandom(2000 * step))
"""
UPLOAD = """
import pathlib, stoker.client.uploads
files = {str(path): path for path in pathlib.Path("project/package").rglob("*.py")}
stoker.client.uploads.upload(stoker.Client(), files)
"""


def start(bench: Bench) -> None:
    nothing = bench.python("")
    bench.stoker("ls")()
    bench.compare("--help", bench.stoker("--help"), nothing, rounds=5)
    for line in ("stoker sh", "stoker train data optimizer."):
        bench.compare(f"Tab: {line}", bench.stoker("completion", "bash", "--line", line), nothing, rounds=5)
    bench.compare("Client().ls()", bench.python("import stoker; stoker.Client().ls()"), nothing, rounds=5)
    bench.compare("shell -- true", bench.stoker("shell", "--", "true"), bench.shell("true"), rounds=2)
    bench.compare("doctor", bench.stoker("doctor"), bench.python("import torch"))
    bench.lab.stop()
    libraries = bench.python("import fastapi, uvicorn, sqlalchemy.orm, numpy")
    bench.compare("starting the server", lambda: bench.lab.start().client.ls(), libraries)


def code(bench: Bench) -> None:
    project, source = bench.lab.work / "project", Path(__file__).read_text()
    for number in range(CODE_FILES * bench.scale):
        file = f"project/package/part{number // 200}/module{number // 20}/file{number}.py"
        bench.lab.write(file, f"{source}\n# {number}\n")
    bench.lab.write("project/.gitignore", "".join(f"*.kind{number}\nbuild{number}/\n" for number in range(50)))
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm Start"
    subprocess.run(commit, shell=True, cwd=project, check=True)
    # A run has a copy to work in, and one that stays as it was submitted, which its reruns and a sweep's runs share.
    copy = "cp -a project/package $(mktemp -dp .) && sync -f ."
    submit, again = bench.shell(f"git -C project status && {copy} && {copy}"), bench.shell(copy)
    bench.compare("run -- true", bench.stoker("run", "name=first", "--", "true", cwd=project), submit)
    bench.lab.write("project/package/part0/module0/file0.py", "# Edited.\n")
    bench.compare("  after an edit", bench.stoker("run", "name=second", "--", "true", cwd=project), submit)
    bench.compare("rerun", bench.stoker("rerun", "first", "name=third"), again)
    bench.compare("diff", bench.stoker("diff", "first", "second"), bench.shell("set -- tmp.*; diff -r $1 $2 | cat"))
    sweep = bench.stoker("run", "seed=1,2,3", "--", "echo", "{seed}", cwd=project)
    bench.compare("a sweep of 3", sweep, lambda: (submit(), again(), again()))
    bench.compare("upload", bench.python(UPLOAD), bench.shell("tar c project/package | tar x -C $(mktemp -dp .)"))


def many_runs(bench: Bench) -> None:
    lab, count, home = bench.lab, RUNS * bench.scale, bench.lab.home.path
    bench.python(SHORT_RUNS.format(count))()
    until(lambda: len(lab.client.ls(states=["finished"])) == count, every=0.5)
    listed = bench.python(LIST.format("SELECT spec, summary FROM runs"))
    for words in ("ls", "ls --all", "ls --json", "ls --filter val/loss<9", "table --filter val/loss>=0", "top"):
        bench.compare(words, bench.stoker(*words.split()), listed, rounds=2)
    bench.compare("use by user", bench.route("/usage/users"), bench.route("/datasets"), rounds=50)
    bench.compare("disk", bench.stoker("disk"), bench.shell(f"du -s {home}"))
    bench.compare("clean", bench.stoker("clean", "--days", 0, "--yes"), bench.shell(f"du -s {home}"))
    copy = bench.shell(f"cp -a {home}/runs $(mktemp -dp .) && find {home}/runs -type f -exec sha256sum {{}} + && sync")
    bench.compare("backup", bench.stoker("backup", "backup"), copy)
    restored = {"STOKER_HOME": str(lab.work / "restored")}
    bench.compare("restore", bench.stoker("restore", "backup", env=restored), copy)
    (lab.work / "restored/stoker.db").unlink()
    read = bench.python(f"import sqlalchemy.orm, os; os.system('find {home}/runs -type f -exec cat {{}} + >/dev/null')")
    bench.compare("doctor --rebuild", bench.stoker("doctor", "--rebuild", env=restored), read)
    going = [run["id"] for run in lab.client.ls(limit=count // 10)]
    bench.compare("rm: a tenth", bench.stoker("rm", *going), bench.shell(f"cd restored/runs; rm -r {' '.join(going)}"))

    (empty := lab.work / "empty").mkdir()
    seeds = range(SWEEP_RUNS * bench.scale)
    sweep = bench.stoker("run", "name=seeds", f"seed={str([*seeds])[1:-1]}", "--", "echo", "{seed}", cwd=empty)
    bench.compare("a sweep's turnover", sweep, lambda: [bench.shell("true")() for _ in seeds])
    bench.compare("show: sweep", bench.stoker("show", "seeds"), bench.python(""), rounds=3)


def long_run(bench: Bench) -> None:
    lab, steps = bench.lab, STEPS * bench.scale
    run = lab.ends(lab.script(LONG_RUN.format(steps)))["id"]
    folder, nothing, points = lab.home.run(run).path, bench.python(""), POINTS.format(steps)
    for command in ("show", "hardware"):
        bench.compare(command, bench.stoker(command, run), nothing, rounds=3)
    bench.compare("logs", bench.stoker("logs", run), bench.shell(f"cat {folder}/attempts/1/output.log"))
    bench.compare("metrics", bench.stoker("metrics", run), bench.python(points + "[min(points[1]) for _ in 'abcde']"))
    as_json = bench.python(points + "print(json.dumps([points] * 5))")
    bench.compare("metrics --json", bench.stoker("metrics", run, "--json"), as_json)
    bench.compare("Client().metrics()", lambda: lab.client.metrics(run), as_json)
    as_csv = bench.python(points + "import csv; csv.writer(open('plain.csv', 'w')).writerows([*zip(*points)] * 5)")
    bench.compare("metrics --csv", bench.stoker("metrics", run, "--csv", "points.csv"), as_csv)
    bench.compare("metrics --tensorboard", bench.stoker("metrics", run, "--tensorboard", "events"), as_csv)
    copy = bench.shell(f"cp -a {folder} $(mktemp -dp .)")
    bench.compare("get", bench.stoker("get", run), copy)
    (empty := lab.work / "empty").mkdir()
    bench.compare("fork", bench.stoker("fork", run, "--detach", cwd=empty), copy)
    lab.client.wait(lab.client.ls(limit=1)[0]["id"])
    bench.python(LONG_RUN.format(steps), STOKER_HOME=str(lab.work / "laptop"))()
    (offline,) = (lab.work / "laptop/runs").glob("[!.]*")
    bench.compare("push", bench.stoker("push", offline), bench.shell(f"tar c {offline} | tar x -C $(mktemp -dp .)"))
