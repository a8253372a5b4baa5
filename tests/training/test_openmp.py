import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch

from stoker.launch.site import with_site
from stoker.runtime import openmp
from tests.lab import until


def has_thread(name):
    return any(thread.name == name for thread in threading.enumerate())


def count_threads():
    return len(list(Path("/proc/self/task").iterdir()))


@pytest.fixture
def ended(monkeypatch):
    for name in openmp.TUNING:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", str(max(2, len(os.sched_getaffinity(0)))))
    yield (event := threading.Event())
    event.set()
    until(lambda: not has_thread("stoker-openmp") and not has_thread("stoker-idle-team"))


def test_an_idle_team_is_kept_while_others_use_the_cores_and_the_working_team_stays_as_it_was(ended, monkeypatch):
    cores_of_others = [1]
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(openmp, "_seconds_of_others", lambda _: cores_of_others[0] * time.monotonic())
    before, working = count_threads(), torch.get_num_threads()
    openmp.spin_only_when_alone(ended)
    until(lambda: has_thread("stoker-idle-team") and (count_threads() >= before + 4))
    assert torch.get_num_threads() == working
    with_team, cores_of_others[0] = count_threads(), 0
    until(lambda: not has_thread("stoker-idle-team") and count_threads() <= with_team - 3)


def test_the_time_of_other_processes_is_read_from_the_kernel():
    cores = os.sched_getaffinity(0)
    before = openmp._seconds_of_others(cores)
    os.system("i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done")
    assert openmp._seconds_of_others(cores) > before + 0.02


@pytest.mark.parametrize("setting", ["OMP_WAIT_POLICY=ACTIVE", "GOMP_SPINCOUNT=5", "OMP_NUM_THREADS=1"])
def test_nothing_is_watched_for_one_thread_or_against_the_users_settings(ended, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    openmp.spin_only_when_alone(ended)
    assert not has_thread("stoker-openmp")


def test_a_command_is_watched_once_it_loads_pytorch(ended, tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/nn.py").touch()
    source = "import threading; print(threading.active_count()); import torch.nn; print(*threading.enumerate())"
    (tmp_path / "torch/__init__.py").touch()
    variables = os.environ | with_site({"PYTHONPATH": str(tmp_path)})
    before, after = subprocess.check_output([sys.executable, "-c", source], env=variables, text=True).splitlines()
    assert before == "1" and "stoker-openmp" in after
