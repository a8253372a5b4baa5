"""Stops that meet each other, slow saves, and signals from outside."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from stoker.runtime.exits import Exit
from stoker.store.copies import copy_database
from tests.lab import is_alive, until
from tests.system.scripts import counter, open_gate, waiter

LONG_EPOCHS = """
import os, sys, time, stoker
with stoker.init() as run:
    run.should_stop()
    print("epoch", flush=True)
    while not os.path.exists("end"):
        time.sleep(0.02)
    print("stop" if run.should_stop() else "go on")
"""
# Waits for a stop, then does what is put in.
AT_A_STOP = """
import time, stoker
def slowly(file, parts):
    for _ in range(parts):
        file.write(b"x")
        file.flush()
        time.sleep(0.05)
with stoker.init() as run:
    run.should_stop()
    print("ready", flush=True)
    while not run.should_stop():
        time.sleep(0.02)
    {}
"""
# Never calls `should_stop()`, and does what is put in at SIGTERM.
AT_SIGTERM = """
import itertools, signal, time
def slowly(file, parts):
    for _ in parts:
        file.write(b"x")
        time.sleep(0.05)
log = open("log.csv", "wb", 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready", flush=True)
signal.sigwait([signal.SIGTERM])
{}
print("saved")
"""


def says(lab, run, words):
    return lab.until(run, lambda each: each["pids"] and words in lab.client.logs(run))


def test_a_pause_that_is_taken_back_between_long_epochs_leaves_the_run_alone(shared_lab):
    lab = shared_lab
    run = lab.script(LONG_EPOCHS, stop_grace="2 seconds")
    says(lab, run, "epoch")
    lab.client.pause(run)
    # For the supervisor and the program to see it, and then for the grace period to pass.
    time.sleep(0.7)
    lab.client.resume(run)
    time.sleep(2)
    (lab.home.run(run).code / "end").touch()
    assert lab.ends(run)["attempts"] == 1
    assert lab.client.logs(run).split("\n")[1] == "go on"


def test_a_time_limit_ends_a_run_that_does_not_answer_a_pause(shared_lab):
    run = waiter(shared_lab, "never", time_limit="2 seconds")
    shared_lab.until(run, lambda each: each["pids"])
    shared_lab.client.pause(run)
    assert "time_limit" in shared_lab.ends(run, "failed")["reason"]


@pytest.mark.parametrize(
    ("then", "state", "words"),
    [
        ("with run.checkpoint(1) as folder: slowly(open(folder / 'state', 'wb'), 40)", "paused", "Paused."),
        ("slowly(open('own.pt', 'wb'), 40)", "paused", "Paused."),
        ("for n in range(20): open(f'{n}.pt', 'wb').close(); time.sleep(0.1)", "paused", "Paused."),
        ("while True: open('train.log', 'a').write('on'); time.sleep(0.1)", "failed", ""),
        ("with run.checkpoint(1) as folder: slowly(open(folder / 'state', 'wb'), 5); time.sleep(600)", "failed", ""),
        ("while True: slowly(open('train.log', 'ab'), 5); print('on'); run.log({'loss': 1})", "failed", ""),
        (
            "while True:\n        with run.checkpoint(1) as folder: slowly(open(folder / 'state', 'wb'), 2)",
            "failed",
            "",
        ),
    ],
    ids=["a checkpoint", "a file of its own", "shards", "a log", "a save that sticks", "no save", "saves without end"],
)
def test_only_a_save_that_is_making_progress_outlasts_the_grace_period(shared_lab, then, state, words):
    run = shared_lab.script(AT_A_STOP.format(then), stop_grace="0.7 seconds")
    says(shared_lab, run, "ready")
    shared_lab.client.pause(run)
    reason = shared_lab.ends(run, state)["reason"]
    assert (words or "It began to stop, but") in reason and "without answering" not in reason


@pytest.mark.parametrize(
    ("then", "is_saved"),
    [
        ("slowly(open('own.pt', 'wb', 0), range(40))", True),
        ("slowly(log, itertools.count())", False),
        ("for n in itertools.count(): slowly(open(f'{n}.png', 'wb', 0), range(4))", False),
    ],
    ids=["a save", "a log", "files without end"],
)
def test_a_save_at_sigterm_outlasts_the_grace_period(shared_lab, then, is_saved):
    run = shared_lab.script(AT_SIGTERM.format(then), stop_grace="0.7 seconds")
    says(shared_lab, run, "ready")
    shared_lab.client.cancel(run)
    shared_lab.ends(run, "cancelled")
    assert ("saved" in shared_lab.client.logs(run)) == is_saved


def test_a_run_says_that_it_has_been_stopped_by_a_signal_and_can_still_be_paused(shared_lab):
    lab = shared_lab
    run = counter(lab, gate="never")
    (pid,) = lab.until(run, lambda each: each["step"] and each["pids"])["pids"]
    os.kill(pid, signal.SIGSTOP)
    assert f"kill -CONT {pid}" in lab.until(run, lambda each: "SIGSTOP" in (each["reason"] or ""))["reason"]
    os.kill(pid, signal.SIGCONT)
    lab.until(run, lambda each: each["reason"] is None)
    os.kill(pid, signal.SIGSTOP)
    lab.until(run, lambda each: each["reason"])
    lab.client.pause(run)
    assert lab.ends(run, "paused")["reason"] == "Paused."


def test_a_program_that_is_killed_under_a_shell_says_so(shared_lab):
    run = shared_lab.submit(command=["bash", "-c", "sh -c 'kill -9 $$'; exit $?"])
    reason = shared_lab.ends(run, "failed")["reason"]
    assert "killed by the signal SIGKILL" in reason and "not the kernel for lack of memory" in reason


@pytest.mark.parametrize("part", ["", "attempts"])
def test_a_run_whose_folder_is_deleted_is_ended_and_says_why(shared_lab, part):
    lab = shared_lab
    # Only its supervisor can know of a process without the run's variables.
    run = lab.submit(command=["env", "-i", shutil.which("sleep"), "600"])
    (pid,) = lab.until(run, lambda each: each["pids"])["pids"]
    (lab.home.run(run).path / part).rename(lab.work / "moved")
    detail = lab.ends(run, "failed")
    assert "folder was deleted" in detail["reason"] and detail["attempts"] == 1
    until(lambda: not is_alive(pid))
    if not part:
        assert "is gone" in lab.cli("resume", run, status=2).stderr
    lab.client.rm(run)


def test_runs_and_server_end_when_the_home_is_deleted(lab):
    run = waiter(lab, "never")
    (pid,) = lab.until(run, lambda each: each["pids"])["pids"]
    until(lambda: shutil.rmtree(lab.home.path, ignore_errors=True) or not lab.home.path.exists())
    assert lab.server.wait(60) and "while its server ran" in lab.server_log
    until(lambda: not is_alive(pid))


def test_a_stopped_servers_database_is_one_file_that_can_be_copied_and_put_back(lab):
    lab.client.user_add("before", "a password")
    lab.stop()
    shutil.copy(lab.home.database, lab.work / "copy.db")
    lab.start()
    lab.client.user_add("after", "a password")
    lab.stop()
    shutil.copy(lab.work / "copy.db", lab.home.database)
    lab.start()
    assert [user["name"] for user in lab.client.user_ls()] == ["before"]


def test_a_run_saves_when_the_database_is_replaced_and_goes_on_under_the_one_put_in_its_place(lab):
    lab.client.drain(machine := lab.client.top()["machines"][0]["name"])
    run = counter(lab, gate="later")
    with closing(sqlite3.connect(lab.home.database)) as source:
        copy_database(source, lab.work / "old.db")
    lab.client.undrain(machine)
    (pid,) = lab.until(run, lambda each: each["step"] and each["pids"])["pids"]
    (lab.work / "old.db").replace(lab.home.database)
    assert lab.server.wait(60) and "was replaced" in lab.server_log and run in lab.server_log
    until(lambda: not is_alive(pid))
    assert "database was deleted or replaced" in until(lambda: Exit.read(lab.home.run(run).attempt(1))).detail
    with closing(sqlite3.connect(lab.home.path / "stoker.db.displaced")) as kept:
        assert kept.execute("SELECT state FROM runs").fetchall() == [("running",)]
    open_gate(lab, "later")
    lab.start().client.undrain(machine)
    assert lab.ends(run)["history"][-1]["first_step"] > 0


def test_a_run_outside_the_queue_is_asked_to_stop_when_its_folder_is_deleted(shared_lab):
    lab = shared_lab
    source = "import stoker, time\nwith stoker.init('alone') as run:\n    while not run.should_stop():\n        "
    command = [sys.executable, "-c", source + "run.log({'loss': 1}); time.sleep(0.05)"]
    with subprocess.Popen(command, env=lab.env, stderr=subprocess.PIPE, text=True) as program:
        (run,) = until(lambda: [each["id"] for each in lab.client.ls() if each["name"] == "alone" and each["step"]])
        lab.home.run(run).path.rename(lab.work / "moved")
        assert "is gone" in program.communicate()[1] and program.returncode == 0
    assert "nothing more is recorded" in lab.ends(run, "failed")["reason"]
