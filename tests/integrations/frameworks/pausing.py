"""Two ways to interrupt a framework: through the queue, and at every chance within this process."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import stoker
from stoker.runtime.journal import read_journal
from tests.lab import REPOSITORY, until


def largest_difference(weights, others):
    return max(float(np.abs(np.asarray(a) - np.asarray(b)).max()) for a, b in zip(weights, others, strict=True))


def final_weights(detail):
    (path,) = Path(detail["folder"], "output").glob("model.*")
    return list((torch.load(path) if path.suffix == ".pt" else np.load(path)).values())


def pause_under_queue(lab, command, steps, **spec):
    """`command` starts held.py. Returns the run when it has finished."""
    shutil.copy(Path(__file__).with_name("held.py"), lab.work)
    run = lab.submit(command=[*command, *map(str, steps)], max_restarts=0, **spec)
    for number in range(1, len(steps) + 1):
        sign = f"held in attempt {number}"
        lab.until(run, lambda each, sign=sign: sign in lab.client.logs(run) or each["ended"], timeout=280)
        assert sign in lab.client.logs(run), lab.client.logs(run)
        lab.client.pause(run)
        paused = lab.ends(run, "paused")
        assert not list(Path(paused["folder"], "output").iterdir()), "the script went on after the pause"
        lab.client.resume(run)
    return lab.ends(run)


def check_example(lab, name, pause_at, python=sys.executable, env=None):
    """Runs it with no server, then under the queue with pauses. Weights and curves must be the same."""
    shutil.copy(REPOSITORY / "examples" / name / "train.py", lab.work)
    variables = lab.env | {"PYTHONPATH": str(REPOSITORY / "src")} | (env or {})
    done = subprocess.run([python, "train.py"], cwd=lab.work, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    lab.start()
    undisturbed = lab.client.show(until(lambda: lab.client.ls(states=["finished"]))[0]["id"])
    run = pause_under_queue(lab, ["python", "held.py", "train.py"], pause_at, python=python, env=env)
    difference = largest_difference(final_weights(run), final_weights(undisturbed))
    print(f"{name}: largest weight difference {difference}")
    assert difference == 0
    assert lab.curves(run["id"]) == lab.curves(undisturbed["id"])
    assert (run["step"], run["total_steps"], run["attempts"]) == (80, 80, len(pause_at) + 1)
    return run, undisturbed


def difference_on_two_ranks(lab, pause_at):
    """Between train.py run by torchrun with a pause, and without."""
    weights = []
    for steps in ([], [pause_at]):
        with socket.create_server(("127.0.0.1", 0)) as server:
            rendezvous = ["--master-addr=127.0.0.1", f"--master-port={server.getsockname()[1]}"]
        command = ["python", "-m", "torch.distributed.run", "--nproc-per-node=2", *rendezvous, "held.py", "train.py"]
        weights.append(final_weights(pause_under_queue(lab, command, steps, env={"GLOO_SOCKET_IFNAME": "lo"})))
    return largest_difference(*weights)


def phases(lab, run):
    """The names and numbers of the phases that have hardware figures."""
    windows = [window for window in lab.client.hardware(run["id"]) if window["name"] not in ("run", "steps")]
    assert all(window["usage"]["cpu/memory"]["peak"] > 0 for window in windows)
    return {(window["name"], window["number"]) for window in windows}


def undisturbed(train):
    with stoker.init() as run:
        return train(), run


def paused_at_every_step(train):
    """Each attempt is stopped as soon as it has made one step. Returns the last one's result, and its run."""
    run_id = None
    for _ in range(100):
        with stoker.init(resume=run_id) as run:
            run_id, first = run.id, run.step
            with mock.patch.object(run, "should_stop", lambda run=run, first=first: run.step > first):
                try:
                    return train(), run
                except SystemExit as ending:
                    assert ending.code == 0
    raise AssertionError("it never finished")


def points(run, name):
    """The steps and values of one curve, over all attempts."""
    folder = run.attempt.run
    records = (
        record for number in folder.attempt_numbers() for record, _ in read_journal(folder.attempt(number).journal)
    )
    flat = [number for record in records for number in record.get("series", {}).get(name, ())]
    return list(zip(flat[::3], flat[2::3], strict=True))


def check_lengthening(train):
    """`train` takes `epochs`, of four steps each. Returns how far a run that got a third late ends from its twin."""
    _, run = undisturbed(lambda: train(epochs=2))
    with stoker.init(resume=run.id) as longer:
        weights = train(epochs=3)
    expected, alone = undisturbed(lambda: train(epochs=3))
    assert longer.step == alone.step == 12
    return largest_difference(weights, expected)


def why_inexact(run):
    """What its last attempt reported."""
    return "".join(each["because"] for each, _ in read_journal(run.attempt.journal) if each["kind"] == "resumed")


class Jittered(torch.utils.data.Dataset):
    """Draws random numbers as it loads, as augmentation does."""

    def __init__(self, size=16):
        self.points = torch.randn(size, 2)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        return self.points[index] + 0.1 * torch.randn(2), int(self.points[index, 0] > 0)


def small_network():
    return torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Dropout(0.3), torch.nn.Linear(8, 2))


def shuffled_loader(workers=0, own_generator=False, persistent=False):
    generator = torch.Generator().manual_seed(2) if own_generator else None
    options = {"num_workers": workers, "persistent_workers": persistent, "generator": generator}
    return torch.utils.data.DataLoader(Jittered(), 4, shuffle=True, **options)
