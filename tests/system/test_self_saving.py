"""Commands that know nothing of Stoker, and save and resume in their own way."""

import shlex
import sys

import pytest

from stoker.spec.base import SpecError
from stoker.spec.extra_arguments import with_resume_args
from stoker.spec.run import Spec
from stoker.spec.text import parse_overrides
from tests.lab import until

# Like nanoGPT, it writes over one file. It waits at step 25 of its first attempt, or dies as it is told.
TRAIN = """
import argparse, os, pickle, signal, sys, time
parser = argparse.ArgumentParser()
for name in ("resume", "handle", "die", "out"):
    parser.add_argument(f"--{name}")
args = parser.parse_args()
is_first, asked = not os.path.exists("began"), []
open("began", "w").close()
if args.handle:
    signal.signal(signal.SIGUSR1, signal.SIG_IGN if args.handle == "ignore" else lambda *_: asked.append(1))
path = f"{args.out or 'out'}/ckpt.pt"
os.makedirs(os.path.dirname(path), exist_ok=True)
open(f"{args.out or 'out'}/log.txt", "a").write("began")
state = pickle.load(open(args.resume, "rb")) if args.resume else {"iter_num": 0, "weight": 1}
print("from", state["iter_num"])
def save(share=1):
    with open(path, "wb") as file:
        file.write((content := pickle.dumps(state))[: int(share * len(content))])
while state["iter_num"] < 40:
    state = {"iter_num": (step := state["iter_num"] + 1), "weight": (state["weight"] * 31 + step) % 1009}
    print(f"iter {step}: loss {state['weight'] / 1000}")
    if is_first and args.die == str(step):
        if step > 10:
            while not os.path.exists("die"):
                time.sleep(0.02)
            save(0.5)
        os.kill(os.getpid(), signal.SIGKILL)
    if step % 10 == 0:
        save()
    while is_first and step == 25 and not asked:
        time.sleep(0.02)
    if asked and args.handle == "save":
        time.sleep(0.3)
        save()
        sys.exit(0)
print("weight", state["weight"])
"""
KEYS = {"checkpoints": "out", "resume_args": "--resume {checkpoint}"}


def submit(lab, line="", wrap="{}", **spec):
    lab.write("train.py", TRAIN)
    return lab.submit(command=wrap.format(f"python train.py {line}"), **KEYS | spec)


def at_its_wait(lab, run):
    return lab.until(run, lambda each: [one["step"] for one in each["checkpoints"][-1:]] == [20])


def starts(lab, run):
    """Of a run that has ended on the weight of an uninterrupted one: the step that each attempt began from."""
    lab.ends(run)
    lines, weight = lab.client.logs(run).splitlines(), 1
    for step in range(1, 41):
        weight = (weight * 31 + step) % 1009
    assert lines.count(f"weight {weight}") == 1
    assert lab.client.metrics(run)["loss"]["step"] == list(range(1, 41))
    return [int(line.split()[1]) for line in lines if line.startswith("from ")]


def test_the_signal_reaches_the_script_behind_a_shell_which_goes_no_further(shared_lab):
    lab = shared_lab
    run = submit(lab, "--handle save", "bash -c '{} 2>&1 | cat && echo published'", stop_signal="USR1")
    at_its_wait(lab, run)
    lab.client.pause(run)
    assert lab.ends(run, "paused")["checkpoints"][-1]["step"] == 25
    assert "published" not in lab.client.logs(run)
    lab.client.resume(run)
    assert starts(lab, run) == [0, 25]
    assert "published" in lab.client.logs(run) and not lab.home.run(run).earlier.joinpath("attempt-1/work/out").exists()


@pytest.mark.parametrize(
    ("line", "spec"),
    [
        ("", {}),
        ("", {"stop_signal": "SIGUSR1"}),
        ("--handle ignore", {"stop_signal": 10, "stop_grace": "0.3 seconds"}),
        ("", {"checkpoints": None, "resume_args": ["--resume", "out/ckpt.pt"]}),
    ],
    ids=["no signal", "dies of it", "ignores it", "no checkpoints key"],
)
def test_a_script_that_does_not_answer_goes_on_from_its_last_save(shared_lab, line, spec):
    run = submit(shared_lab, line, **spec)
    at_its_wait(shared_lab, run)
    shared_lab.client.pause(run)
    shared_lab.ends(run, "paused")
    shared_lab.client.resume(run)
    assert starts(shared_lab, run) == [0, 20]


def test_a_save_that_was_cut_short_gives_way_to_the_one_before(shared_lab):
    lab = shared_lab
    run = submit(lab, "--die 20", checkpoints="out/ckpt.pt")
    lab.until(run, lambda each: each["checkpoint"])
    (lab.home.run(run).code / "die").touch()
    assert starts(lab, run) == [0, 10]
    assert lab.home.run(run).earlier.joinpath("attempt-1/set-aside/ckpt.pt").exists()


@pytest.mark.parametrize("is_linked", [False, True])
def test_neither_a_log_nor_an_earlier_runs_checkpoint_is_resumed_from(shared_lab, is_linked):
    theirs = shared_lab.write("out/ckpt.pt", "of another run")
    shared_lab.write(".gitignore", "out" if is_linked else "")
    run = submit(shared_lab, "--die 5", max_restarts=1)
    assert starts(shared_lab, run) == [0, 0]
    assert theirs.read_text() == "of another run"


def test_a_higher_priority_preempts_it_and_a_time_limit_pauses_it(shared_lab):
    lab = shared_lab
    everything = {"cpus": lab.client.top()["machines"][0]["cores"]}
    run = submit(lab, resources=everything)
    at_its_wait(lab, run)
    # A fork has a checkpoint from its start, however slow that is.
    limited = lab.client.fork(run, priority=5, time_limit="0.5 seconds")["id"]
    assert "time_limit" in lab.ends(limited, "paused")["reason"]
    assert starts(lab, run) == [0, 20]
    assert "Preempted" in lab.client.show(run)["history"][0]["outcome"]


def test_a_script_that_asks_whether_to_stop_gets_no_signal(shared_lab):
    lab = shared_lab
    source = TRAIN.replace(
        "args = parser", "import stoker\nrun = stoker.init()\nassert not run.restored\nargs = parser"
    )
    lab.write("train.py", source.replace("not asked:", "not asked:\n        asked += [1] * run.should_stop()"))
    run = lab.submit(command="python train.py --handle save", **KEYS)
    at_its_wait(lab, run)
    until(lambda: lab.home.run(run).attempt(1).flag("heartbeat").exists())
    lab.client.pause(run)
    lab.ends(run, "paused")
    lab.client.resume(run)
    assert starts(lab, run) == [0, 25]


def test_a_pause_waits_for_the_first_save(shared_lab):
    source = """
        import os, time
        print("ready")
        while not os.path.exists("save"):
            time.sleep(0.02)
        open("state.json", "w").write("{}")
        time.sleep(600)
    """
    run = shared_lab.script(source, checkpoints="state.json")
    until(lambda: "ready" in shared_lab.client.logs(run))
    assert "has not saved a checkpoint yet" in shared_lab.client.pause(run)["reason"]
    (shared_lab.home.run(run).code / "save").touch()
    shared_lab.ends(run, "paused")


@pytest.mark.parametrize(
    ("command", "resumed"),
    [
        ("torchrun --nproc-per-node 2 a.py", "torchrun --nproc-per-node 2 a.py -r 'x y'"),
        ("python a.py {resume_args} data", "python a.py -r 'x y' data"),
        ("bash run.sh -c 1", "bash run.sh -c 1 -r 'x y'"),
        ("bash -c 'python a.py \"$@\"'", "bash -c 'python a.py \"$@\"' bash -r 'x y'"),
        *(
            (
                shlex.join(["bash", "-lc", line.replace("@", "")]),
                shlex.join(["bash", "-lc", line.replace("@", " -r 'x y'")]),
            )
            for line in (
                "cd sub && python a.py 'b; c'@ # d && e",
                "source env.sh; python a.py 2>&1@ | tee log",
                "python prepare.py && (python train.py --n $(nproc)@) && python evaluate.py",
            )
        ),
    ],
)
def test_resume_args_go_to_the_script(command, resumed):
    assert with_resume_args(shlex.split(command), ["-r", "x y"]) == shlex.split(resumed)


@pytest.mark.parametrize(
    ("spec", "told"),
    [
        ({"command": "bash -c 'python a.py && python b.py'", "resume_args": "-r"}, "{resume_args}"),
        ({"command": "a", "resume_args": "-r {checkpoint}"}, "Say where it saves"),
        ({"command": "a", "stop_signal": "KILL"}, "SIGUSR1"),
        ({"trial": "a.py:A", "checkpoints": "out", "python": sys.executable}, "is for a command"),
    ],
)
def test_keys_that_cannot_work_are_refused(spec, told):
    with pytest.raises(SpecError, match=told):
        Spec.parse(spec)


def test_lists_are_taken_on_the_command_line_and_for_one_place():
    typed = parse_overrides(["resume_args=[--from, 007, {checkpoint}]"])
    spec = Spec.parse({"command": "train", "checkpoints": ["out"], **typed})
    assert (shlex.split(spec.resume_args), spec.checkpoints) == (["--from", "007", "{checkpoint}"], "out")


def test_a_place_in_which_nothing_is_saved_is_pointed_out(shared_lab):
    (notice,) = shared_lab.ends(shared_lab.submit(command="touch model.pt", checkpoints="out"))["notices"]
    assert "No whole checkpoint appeared in out" in notice["message"]


def test_saves_that_come_at_once_are_all_kept(shared_lab):
    source = "for step in (10, 20, 30, 40):\n    with open(f'ckpt-{step}.json', 'w') as file:\n        file.write('{}')"
    ended = shared_lab.ends(shared_lab.script(source, checkpoints="ckpt-*.json", keep_checkpoints=3))
    assert [each["step"] for each in ended["checkpoints"]] == [20, 30, 40]
