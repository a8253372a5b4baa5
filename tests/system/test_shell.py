"""`stoker shell` on real terminals, with one simulated GPU."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import termios

import pytest

from stoker.cli import run_text
from stoker.launch.shell.link import address_of, new_socket, receive, send
from stoker.runtime.errors import ConflictError, ForbiddenError, StokerError
from tests.lab import Lab, is_alive, until
from tests.simulated_gpu import SimulatedGpus

# It leaves the session, drops its variables, and ignores all that it can.
DAEMON = "(trap '' HUP TERM; env -i setsid sleep 600 & echo daemon=$!.)"
WITH_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"


class Terminal:
    def __init__(self, lab, *words):
        self.screen, self.device = os.openpty()
        command = [sys.executable, "-c", WITH_TERMINAL, "-m", "stoker", "shell", *words]
        variables = lab.env | {"SHELL": "/bin/bash", "HOME": str(lab.work), "MINE": "kept"}
        self.process = subprocess.Popen(command, env=variables, cwd=lab.work, stdin=self.device)
        self.unread = ""

    def type(self, text):
        os.write(self.screen, text.encode())

    def shows(self, pattern):
        while not (match := re.search(pattern, self.unread)):
            assert select.select([self.screen], [], [], 60)[0], self.unread
            self.unread += os.read(self.screen, 4096).decode(errors="replace")
        self.unread = self.unread[match.end() :]
        return match[match.lastindex or 0]

    def opens(self):
        return self.shows(r"Shell (\w+) has GPU 0")

    def start_daemon(self):
        self.type(f"{DAEMON}\n")
        return int(self.shows(r"daemon=(\d+)\."))

    def hang_up(self):
        for descriptor in (self.screen, self.device):
            os.close(descriptor)
        self.screen = None


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    return SimulatedGpus(tmp_path_factory.mktemp("gpus"), count=1)


@pytest.fixture(scope="module")
def lab(tmp_path_factory, gpus):
    lab = Lab(tmp_path_factory.mktemp("lab"), {**gpus.variables, "CUDA_VISIBLE_DEVICES": "0"}).start()
    yield lab
    lab.close()
    assert "Traceback" not in lab.server_log, lab.server_log


@pytest.fixture
def shell(lab):
    opened = []
    yield lambda *words: opened.append(Terminal(lab, *words)) or opened[-1]
    for terminal in opened:
        terminal.process.kill()
        terminal.process.wait()
        if terminal.screen:
            terminal.hang_up()


def test_a_shell_has_its_gpu_folder_and_terminal_until_it_exits_even_through_a_restart(lab, shell):
    first = shell("time_limit=2:00:00")
    run = first.opens()
    first.type('echo "got=$CUDA_VISIBLE_DEVICES,$MINE" > here; sh -c "echo up=$((1+1)); exec sleep 600"\n')
    first.shows("up=2")
    first.type("\x1a")
    first.shows("Stopped")
    daemon = first.start_daemon()
    assert (lab.work / "here").read_text() == "got=0,kept\n"
    assert lab.client.top()["machines"][0]["gpus"][0]["runs"] == [run]
    assert run_text.progress(lab.client.show(run)) == "shell"
    with pytest.raises(ConflictError, match="cannot be paused"):
        lab.client.pause(run)

    withdrawn, killed, second = shell(), shell(), shell("--", "sh", "-c", "echo up; exec sleep 600")
    waiting = [
        each.shows(r"Shell (\w+) is number \d in line. Waiting for 1 GPU") for each in (withdrawn, killed, second)
    ]
    with new_socket() as stranger:
        stranger.connect(address_of(waiting[2]))
        send(stranger, {"key": "wrong"})
        assert receive(stranger) is None
    withdrawn.type("\x03")
    assert withdrawn.process.wait(60) == 130
    killed.process.kill()
    lab.stop(signal.SIGKILL)
    lab.start()
    assert [lab.ends(each, "cancelled")["attempts"] for each in waiting[:2]] == [0, 0]

    # Bash refuses the first, for the stopped job.
    first.type("exit 3\nexit 3\n")
    assert first.process.wait(60) == 3
    assert not is_alive(daemon)
    assert (ended := lab.ends(run))["gpu_hours"] > 0 and ended["diagnosis"] is None
    assert lab.client.call("GET", "/usage/users")[0]["gpu_hours"] > 0
    second.shows("up\r")
    second.type("\x03")
    assert second.process.wait(60) == 130
    lab.ends(waiting[2], "cancelled")
    with pytest.raises(ConflictError, match="needs its user"):
        lab.client.resume(waiting[2])


@pytest.mark.parametrize("how", ["hang-up", "kill", "cancel"])
def test_nothing_is_left_when_the_gpu_is_given_back(lab, shell, how):
    terminal = shell()
    run, daemon = terminal.opens(), terminal.start_daemon()
    {"hang-up": terminal.hang_up, "kill": terminal.process.kill, "cancel": lambda: lab.client.cancel(run)}[how]()
    ended = lab.until(run, lambda each: each["state"] != "running")
    assert not is_alive(daemon)
    # On a hang-up, bash may be the first to notice.
    assert ended["state"] == "cancelled" or (how, ended["state"]) == ("hang-up", "finished")
    assert ended["attempts"] == 1


def test_a_killed_keeper_leaves_nothing_either(lab, shell):
    terminal = shell("--", "sh", "-c", "sleep 600 & echo child=$!.; wait")
    run, child = terminal.opens(), int(terminal.shows(r"child=(\d+)\."))
    os.kill(lab.until(run, lambda each: each["pids"])["pids"][0], signal.SIGKILL)
    lab.ends(run, "cancelled")
    until(lambda: not is_alive(child))


def test_the_time_limit_warns_ends_what_will_not_stop_and_leaves_the_terminal_usable(lab, shell):
    terminal = shell("time_limit=0:02", "stop_grace=0.2s", "--", "sh", "-c", "stty -echo; trap '' TERM; sleep 600")
    terminal.shows("reaches its time_limit in")
    terminal.shows("has ended. It reached its time_limit")
    assert termios.tcgetattr(terminal.screen)[3] & termios.ECHO
    assert terminal.process.wait(60) == 128 + signal.SIGKILL


def test_piped_input_and_the_status_pass_through_and_python_keeps_to_its_gpu(lab):
    picks = "import os; os.environ['CUDA_VISIBLE_DEVICES'] = '5'; print(os.environ['CUDA_VISIBLE_DEVICES'])"
    done = lab.cli("shell", "name=piped", typed=f'python -c "{picks}"; exit 7\n', status=7, env={"SHELL": "/bin/sh"})
    assert done.stdout == "0\n"
    assert lab.ends("piped", "failed")["reason"] == "It exited with status 7."
    assert lab.client.diff("piped", "piped")
    with pytest.raises(StokerError, match="was a shell"):
        lab.client.rerun("piped")


def test_a_run_submitted_from_a_shell_does_not_take_the_shells_thread_count(lab, monkeypatch):
    monkeypatch.delitem(lab.env, "OMP_NUM_THREADS")
    line = "echo $OMP_NUM_THREADS; python -m stoker run -d --json resources.gpus=0 -- true"
    threads, queued = lab.cli("shell", "--", "sh", "-c", line).stdout.splitlines()
    assert threads == "1" and "OMP_NUM_THREADS" not in json.loads(queued)["variables"]["settings"]


def test_a_shell_is_held_to_its_memory(lab):
    grows = "import time; held = b'x' * (200 << 20); time.sleep(600)"
    run = lab.json("shell", "resources.memory=100M", "--", "python", "-uc", f"print('own'); {grows}", status=137)
    assert run["shell"] and "memory limit" in run["reason"]


def test_guests_other_machines_and_idle_keys_are_refused(lab):
    request = {"id": "abcdefgh", "key": "k", "spec": {"command": "bash"}}
    with pytest.raises(ForbiddenError, match="a guest may not"):
        lab.account("guest", "guest").call("POST", "/shells", json=request)
    # As from another machine, no keeper is to be found.
    with pytest.raises(StokerError, match="only on the server's own machine"):
        lab.client.call("POST", "/shells", json=request)
    assert "max_restarts: has no effect on a shell" in lab.cli("shell", "max_restarts=1", status=2).stderr
