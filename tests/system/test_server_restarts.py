"""Training goes on, and is counted once, whatever becomes of the server."""

import json
import select
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest

from stoker.client import Client
from stoker.control.control import Control
from stoker.launch.launchers.local import LocalLauncher
from stoker.runtime.files import is_locked
from stoker.server.people.person import Person
from stoker.server.runs.intake import submit
from tests.lab import until
from tests.system.scripts import assert_each_step_once, counter, open_gate, waiter


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_runs_go_on_and_end_while_the_server_is_away(lab, how):
    going = counter(lab, gate="later")
    before = lab.until(going, lambda each: each["step"] and each["pids"])
    ending = waiter(lab, "meanwhile")
    queued = lab.script("open('starts', 'a').write('x')", after=ending)
    lab.until(ending, lambda each: each["pids"])
    lab.stop(how)
    assert lab.home.server_file.exists() == (how == signal.SIGKILL)
    open_gate(lab, "meanwhile")
    until(lab.home.run(ending).attempt(1).exit_file.exists)

    lab.start()
    assert lab.until(going, lambda each: each["step"] > before["step"] + 20)["pids"] == before["pids"]
    open_gate(lab, "later")
    assert [lab.ends(run)["attempts"] for run in (going, ending, queued)] == [1, 1, 1]
    assert (lab.home.run(queued).code / "starts").read_text() == "x"
    assert_each_step_once(lab, going)


def test_a_server_that_dies_between_deciding_and_launching_starts_the_run_once(new_lab):
    lab = new_lab()

    class DiesBeforeLaunching(LocalLauncher):
        def start(self, attempt, plan):
            raise SystemExit

    with closing(DiesBeforeLaunching(lab.home.create().path)) as launcher:
        control = Control(lab.home, launcher)
        run = submit(control, Person("any", "admin"), {"spec": {"command": "sh -c 'echo x >> starts'"}}).id
        with pytest.raises(SystemExit):
            control.tick(time.time())
    assert lab.start().ends(run)["attempts"] == 1
    assert (lab.home.run(run).code / "starts").read_text() == "x\n"


def test_a_command_that_follows_a_run_rides_out_a_restart(lab):
    lab.write("log.py", "import os, sys, time\nprint('up')\nwhile not os.path.exists(sys.argv[1]): time.sleep(0.02)")
    command = [sys.executable, "-m", "stoker", "run", "--json", "--", "python", "log.py", str(lab.work.parent / "back")]
    following = subprocess.Popen(
        command, env=lab.env, cwd=lab.work, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    until(lambda: following.stderr.readline() == "up\n", every=0)
    lab.cli("shutdown")
    lab.start()
    open_gate(lab, "back")
    assert json.loads(following.communicate()[0])["state"] == "finished"


def test_a_server_named_by_its_address_has_stopped_when_shutdown_returns(lab):
    lab.client.shutdown()
    assert not is_locked(lab.home.server_lock)


def test_a_client_sends_no_token_to_whoever_takes_the_port_of_its_stopped_server(new_lab, monkeypatch):
    lab = new_lab().start()
    monkeypatch.setenv("STOKER_HOME", str(lab.home.path))
    client = Client()
    client.shutdown()
    with socket.create_server(("127.0.0.1", urlsplit(lab.url).port)) as stranger, ThreadPoolExecutor() as pool:
        listing = pool.submit(client.ls)
        lab.start()
        assert not select.select([stranger], [], [], 0)[0]
        assert listing.result() == []


def test_twenty_commands_at_once_start_one_server(new_lab):
    lab = new_lab()
    command = [sys.executable, "-m", "stoker", "ls", "--json"]
    commands = [
        subprocess.Popen(command, env=lab.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        for _ in range(20)
    ]
    answers = [each.communicate() for each in commands]
    assert [printed for printed, _ in answers] == ["[]\n"] * 20
    assert sum("Started a server" in said for _, said in answers) == 1
    ours = [
        each.pid
        for each in psutil.process_iter(["environ"])
        if (each.info["environ"] or {}).get("STOKER_HOME") == str(lab.home.path)
    ]
    assert ours == [json.loads(lab.home.server_file.read_text())["pid"]]


def test_whose_turn_it_is_outlives_the_server(lab):
    def submit_as(user, command):
        return lab.client.call("POST", "/runs", json={"spec": {"command": command}, "user": user})["id"]

    lab.ends(submit_as("served", "sleep 0.5"))
    lab.client.drain(lab.client.top()["machines"][0]["name"])
    runs = [submit_as(user, "true") for user in ("served", "unserved")]
    lab.stop()
    lab.start()
    assert [lab.until(run, lambda each: each["place"])["place"] for run in runs] == [2, 1]
