"""Stoker's loop under the queue, with real processes and real signals."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.chaos.kills import kill, weights
from tests.lab import REPOSITORY, until

ONE_CORE = {"resources": {"cpus": 1}}
NOISY = {"trial": "trials.py:Noisy", "seed": 5, "epochs": 12, **ONE_CORE}


def submit(lab, **spec):
    shutil.copy(REPOSITORY / "tests/chaos/trials.py", lab.work)
    return lab.submit(**spec)


def chaos(lab, *faults, params=None, **spec):
    return submit(lab, trial="trials.py:Chaos", seed=1, params={"faults": faults, **(params or {})}, **ONE_CORE, **spec)


@pytest.fixture(scope="module")
def undisturbed(module_lab):
    run = submit(module_lab, **NOISY)
    return weights(module_lab.ends(run)), module_lab.curves(run)


def holding_at(lab, run, step):
    """The run, stopped dead soon after `step`, so that a slow test machine cannot let it finish meanwhile."""
    detail = lab.until(
        run, lambda each: each["step"] >= step and each["checkpoint"] and each["phase"] in ("training", "validation")
    )
    os.kill(detail["pids"][0], signal.SIGSTOP)
    return detail


def test_kills_a_pause_and_a_damaged_checkpoint_leave_weights_and_curves_the_same(shared_lab, undisturbed):
    lab = shared_lab
    run = submit(lab, **NOISY, loader_workers=2, params={"delay": 0.1, "slow_attempts": 3})
    assert kill(holding_at(lab, run, 8)["pids"][0])
    lab.until(run, lambda each: each["attempts"] == 2)
    assert kill(holding_at(lab, run, 25)["pids"][0], its_parent=True)
    lab.until(run, lambda each: each["attempts"] == 3 and each["step"] > 45 and each["phase"] == "training")
    lab.client.pause(run)
    newest = Path(lab.ends(run, "paused")["checkpoint"], "model.safetensors")
    newest.write_bytes(newest.read_bytes()[:-1] + b"?")
    lab.client.resume(run)
    detail = lab.ends(run)
    assert (weights(detail), lab.curves(run)) == undisturbed
    assert [attempt["exact"] for attempt in detail["history"]] == [None, True, True, True]
    assert "SIGKILL" in detail["history"][0]["outcome"] and "supervisor" in detail["history"][1]["outcome"]
    assert "damaged checkpoint" in detail["notices"][0]["message"]
    assert len(detail["checkpoints"]) <= 3


RECORD_SYNCS = """
import json, os

def fsync(descriptor, real=os.fsync):
    path = os.readlink(f"/proc/self/fd/{descriptor}")
    status = os.fstat(descriptor)
    state = os.listdir(path) if os.path.isdir(path) else status.st_size
    real(descriptor)
    with open(os.environ["SYNCS"], "a") as log:
        log.write(json.dumps([status.st_ino, state]) + "\\n")

os.fsync = fsync
"""


def test_after_a_power_cut_the_run_goes_on_from_what_was_synced(new_lab, tmp_path, undisturbed):
    (tmp_path / "sitecustomize.py").write_text(RECORD_SYNCS)
    lab = new_lab({"PYTHONPATH": str(tmp_path), "SYNCS": str(tmp_path / "syncs")}).start()
    run = submit(lab, **NOISY, max_restarts=0, checkpoint_every="10 steps", params={"delay": 0.05, "slow_attempts": 1})
    detail = holding_at(lab, run, 24)
    lab.stop(signal.SIGKILL)
    assert kill(detail["pids"][0], its_parent=True)

    synced = dict(json.loads(line) for line in (tmp_path / "syncs").read_text().splitlines())
    folder = lab.home.run(run)
    for path in sorted(folder.path.rglob("*"), reverse=True):
        # A folder that was never synced may have the number of a file that is gone.
        names = synced.get(path.parent.stat().st_ino)
        if folder.checkpoints in path.parents and not (isinstance(names, list) and path.name in names):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        elif path.is_file() and not path.is_symlink() and "__pycache__" not in path.parts:
            # A file that was never synced may have the number of a folder that is gone.
            size = synced.get(path.stat().st_ino)
            os.truncate(path, min(path.stat().st_size, size) if isinstance(size, int) else 0)
    with folder.attempt(1).journal.open("ab") as journal:
        journal.write(b'1234abcd {"kind":"poi' + b"\0" * 100)
    folder.attempt(1).processes_file.write_text(json.dumps({"boot": "an earlier one", "processes": []}))

    detail = lab.start().ends(run)
    assert (weights(detail), lab.curves(run)) == undisturbed
    assert "restarted" in detail["history"][0]["outcome"]
    assert detail["history"][1]["first_step"] >= 20 and not detail["notices"]


def test_failures_anywhere_are_retried_and_new_checkpoints_reset_the_count(shared_lab):
    run = chaos(
        shared_lab,
        {"do": "null_bytes", "step": 1},
        {"do": "raise", "in": "saving", "step": 6, "attempts": [1]},
        {"do": "raise", "in": "validation", "step": 10, "attempts": [2]},
        {"do": "leave", "step": 17, "attempts": [3]},
        max_restarts=1,
        params={"delay": 0.05},
    )
    detail = shared_lab.ends(run)
    causes = ["chaos in saving", "chaos in validation", "before training was complete", "Finished"]
    assert all(cause in attempt["outcome"] for cause, attempt in zip(causes, detail["history"], strict=True))
    curves = shared_lab.curves(run)
    assert (curves["train/loss"][0], curves["val/loss"][0]) == (list(range(1, 21)), [10, 20])
    assert "before\ufffd\ufffdafter" in shared_lab.client.logs(run)


def test_a_run_that_keeps_failing_gives_up_and_shows_why(shared_lab):
    detail = shared_lab.ends(chaos(shared_lab, params={"failure_rate": 1}, max_restarts=1), "failed")
    assert detail["attempts"] == 2
    assert "RuntimeError: chaos in training at step 1 (It failed 2 times in a row" in detail["reason"]
    assert "in misbehave" in detail["log_tail"]


def test_nan_fails_without_retry_and_with_all_checkpoints_damaged_a_resume_fails_too(shared_lab):
    detail = shared_lab.ends(run := chaos(shared_lab, {"do": "nan", "step": 6}), "failed")
    assert (detail["attempts"], [each["step"] for each in detail["checkpoints"]]) == (1, [2, 4])
    assert "NaN at step 6. Try a lower optimizer.lr" in detail["reason"]
    assert "Traceback" not in detail["log_tail"]
    for checkpoint in detail["checkpoints"]:
        Path(checkpoint["path"], "state.pt").write_bytes(b"")
    shared_lab.client.resume(run)
    detail = shared_lab.ends(run, "failed")
    assert (detail["attempts"], detail["step"]) == (2, 6)
    assert "Every checkpoint" in detail["reason"]


def test_a_hang_gets_a_stack_dump_and_a_retry(shared_lab):
    # Output counts as life, so a slow machine may take as long as it likes to load torch.
    shared_lab.write("sitecustomize.py", PRINT_UNTIL_TRAINING)
    run = chaos(
        shared_lab, {"do": "hang", "step": 5, "attempts": [1]}, hang_timeout="3 seconds", env={"PYTHONPATH": "."}
    )
    detail = shared_lab.ends(run)
    assert "hung" in detail["history"][0]["outcome"]
    assert "in hang_forever" in shared_lab.client.logs(run)
    assert shared_lab.curves(run)["train/loss"][0] == list(range(1, 21))


PRINT_UNTIL_TRAINING = """
import os, threading, time

def talk():
    journal = os.environ["STOKER_ATTEMPT"] + "/journal"
    while not (os.path.exists(journal) and b"train/loss" in open(journal, "rb").read()):
        print("loading")
        time.sleep(0.3)

if "STOKER_ATTEMPT" in os.environ:
    threading.Thread(target=talk, daemon=True).start()
"""


def test_a_pause_during_start_up_is_a_pause(shared_lab):
    shared_lab.write("slow.py", "import time\ntime.sleep(600)")
    run = shared_lab.submit(trial="slow.py:Never")
    shared_lab.until(run, lambda each: each["pids"])
    shared_lab.client.pause(run)
    assert shared_lab.ends(run, "paused")["step"] == 0


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_pauses_the_run_and_holds_the_queue(small_disk, new_lab, undisturbed):
    lab = new_lab(folder=small_disk).start()
    run = submit(lab, **NOISY, params={"delay": 0.1, "slow_attempts": 1})
    lab.until(run, lambda each: each["step"] > 10)
    held = lab.submit(command="true", after=run)
    with pytest.raises(OSError, match="No space"), (small_disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(2**20))
    assert "disk is full" in lab.ends(run, "paused")["reason"]
    lab.client.resume(run)
    assert "disk" in lab.until(run, lambda each: each["place"])["reason"]
    assert "is full" in until(lambda: lab.client.top()["hold"])
    (small_disk / "filler").unlink()
    assert (weights(lab.ends(run)), lab.curves(run)) == undisturbed
    lab.ends(held)


def test_a_run_whose_checkpoint_is_larger_than_the_free_space_stays_paused(small_disk, new_lab):
    lab = new_lab(folder=small_disk).start()
    saving = "import stoker\nwith stoker.init() as run, run.checkpoint(1) as folder:\n    "
    for how in (
        # As torch.save does, it leaves its file open and does not say what went wrong.
        "(file := open(folder / 'a', 'wb', 0)).write(bytes(10**8)); raise RuntimeError('unexpected pos')",
        "import numpy, safetensors.numpy as format; format.save_file({'a': numpy.ones(10**7)}, folder / 'a')",
    ):
        run = lab.script(saving + how)
        assert re.search(r"needs at least 6\d MB of free space", lab.ends(run, "paused")["reason"])
        until(lambda: not lab.client.top()["hold"])
        assert "stays paused" in lab.cli("resume", run, status=2).stderr
