import ast
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import stoker.hardware
from stoker.hardware.machine import MachineReader
from stoker.hardware.metrics import EnergyMeter, flatten
from stoker.hardware.samples import GpuProcess, GpuReading, GpuSample, in_use_by_others
from stoker.hardware.tree import SHORTEST_SPAN, TreeReader, TreeSample
from stoker.runtime.cores import usable_cores

MIB = 2**20
OURS, THEIRS = 10, 20


def sample(**readings):
    return GpuSample({"GPU-a": GpuReading("GPU-a", 3, 0, **readings)})


@pytest.mark.parametrize(
    ("used", "processes", "our_pids", "expected"),
    [
        pytest.param(400, [], [], False, id="idle"),
        pytest.param(2500, [GpuProcess(THEIRS, 2200 * MIB, computes=False)], [], False, id="large desktop"),
        pytest.param(600, [GpuProcess(THEIRS, 250 * MIB)], [], False, id="remote desktop"),
        pytest.param(4000, [GpuProcess(THEIRS, 3800 * MIB)], [], True, id="training"),
        pytest.param(4000, [GpuProcess(OURS, 3800 * MIB)], [OURS], False, id="ours"),
        pytest.param(4000, [GpuProcess(OURS, MIB), GpuProcess(THEIRS, 3800 * MIB)], [OURS], True, id="both"),
        pytest.param(9000, [GpuProcess(THEIRS, None)], [], True, id="size unknown"),
        pytest.param(2900, [GpuProcess(THEIRS, None)], [], False, id="size unknown, a desktop's"),
        pytest.param(2900, [], [], False, id="WSL2"),
        pytest.param(1500, [GpuProcess(THEIRS, 900 * MIB, also_draws=True)], [], False, id="browser"),
        pytest.param(9000, [GpuProcess(THEIRS, 8800 * MIB, also_draws=True)], [], True, id="simulator"),
        pytest.param(4000, [], [], True, id="container"),
        pytest.param(4000, [], [OURS], False, id="container, ours"),
        pytest.param(4000, [GpuProcess(THEIRS, 3800 * MIB, visible=False)], [], True, id="host's pids"),
        pytest.param(4000, [GpuProcess(THEIRS, 3800 * MIB, visible=False)], [OURS], False, id="host's pids, ours"),
        pytest.param(4000, None, [], True, id="no list"),
    ],
)
def test_use_by_others(used, processes, our_pids, expected):
    gpu = GpuReading("GPU-a", 0, 0, memory_used=used * MIB, processes=processes and tuple(processes))
    assert in_use_by_others(gpu, our_pids) is expected


def test_a_small_process_counts_when_it_keeps_the_gpu_busy():
    gpu = GpuReading("GPU-a", 0, 0, utilization=90, memory_used=400 * MIB, processes=(GpuProcess(THEIRS, 400 * MIB),))
    assert in_use_by_others(gpu)
    assert in_use_by_others(GpuReading("GPU-a", 0, 0)) is None


@pytest.mark.parametrize(
    ("used", "utilization", "drives_desktop", "expected"),
    [(2, 35, False, False), (2, 90, False, True), (6, 3, False, True), (6, 3, True, False), (12, 3, True, True)],
)
def test_a_hidden_job_is_told_from_a_desktop(used, utilization, drives_desktop, expected):
    memory = {"memory_used": used * 2**30, "memory_total": 24 * 2**30}
    gpu = GpuReading("GPU-a", 0, 0, utilization=utilization, processes=(), drives_desktop=drives_desktop, **memory)
    assert in_use_by_others(gpu) is expected


def test_the_instances_of_one_gpu_count_its_energy_once():
    meter = EnergyMeter()
    for now in (0, 1):
        meter.add(GpuSample({name: GpuReading(name, 0, 0, energy=50 * now, parent="GPU-a") for name in "xy"}), now)
    assert meter.joules == 50


def test_flatten_keeps_zero_and_leaves_out_the_unknown():
    gpus = sample(utilization=0, memory_used=7, temperature=50, throttling=("heat",))
    assert flatten(gpus, TreeSample(frozenset(), None, 9)) == {
        "gpu/0/utilization": 0,
        "gpu/0/memory": 7,
        "gpu/0/temperature": 50,
        "gpu/0/throttled": 1,
        "cpu/memory": 9,
    }


@pytest.mark.parametrize(
    ("readings", "joules"),
    [
        pytest.param([(1000, 1), (1300, 1), (1500, 1)], 500, id="counter"),
        pytest.param([(None, 100), (None, 200), (None, 200)], 700, id="power"),
        pytest.param([(1000, 100), (5, 100), (55, 100)], 250, id="restart"),
        pytest.param([(1000, None), (5, None)], 5, id="restart without power"),
        pytest.param([(1000, 1), (None, None), (1400, 1)], 400, id="gap"),
        pytest.param([(1000, 100), (None, 100), (1400, 100), (1450, 100)], 450, id="counter comes and goes"),
        pytest.param([(None, None), (None, None)], None, id="unknown"),
        pytest.param([(1000, 100)], None, id="one reading"),
    ],
)
def test_energy(readings, joules):
    meter = EnergyMeter()
    for position, (energy, power) in enumerate(readings):
        meter.add(sample(energy=energy, power=power), now=2 * position)
    assert meter.joules == joules


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("3:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cores_honour_affinity_and_quota(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores


def test_machine(tmp_path):
    reader = MachineReader(tmp_path)
    until = time.process_time() + 0.1
    while time.process_time() < until:
        pass
    machine = reader.read()
    assert 0 < machine.cpu_percent <= 100
    assert 0 < machine.memory_used < machine.memory_total
    assert 0 < machine.disk_free <= machine.disk_total
    assert MachineReader(tmp_path / "gone").read().disk_free is None


@pytest.fixture(params=["as the kernel allows", "by asking every process"])
def finding_children(request, monkeypatch):
    if request.param == "by asking every process":
        monkeypatch.setattr(stoker.hardware.tree, "_KERNEL_LISTS_CHILDREN", False)


def test_a_tree_keeps_a_threads_child_after_its_parent_ends(start, finding_children):
    root = start(None)
    orphan = root("""
        import subprocess
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor()
        pool.submit(subprocess.Popen, ["sleep", "60"]).result().pid
    """)
    try:
        reader = TreeReader(root.process.pid)
        root.exit()
        assert reader.read().pids == {orphan}
    finally:
        os.kill(orphan, signal.SIGKILL)


def test_a_tree_follows_descendants_and_counts_those_too_brief_to_see(start, finding_children):
    root = start(None)
    root("None")
    whole, below = TreeReader(root.process.pid), TreeReader(root.process.pid, include_root=False)
    assert below.read() == TreeSample(frozenset(), None, None)
    holder = "import os, sys; data = b'x' * 100 * 2**20; print(os.getpid(), flush=True); sys.stdin.read()"
    grandchild = root(f"""
        import subprocess
        command = ["sh", "-c", '"$0" "$@"; true', sys.executable, "-c", {holder!r}]
        shell = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        int(shell.stdout.readline())
    """)
    time.sleep(SHORTEST_SPAN)
    seen, all_seen = below.read(), whole.read()
    assert seen.pids == {root("shell.pid"), grandchild}
    assert all_seen.pids == seen.pids | {root.process.pid}
    assert 100 * MIB < seen.memory < all_seen.memory
    began = time.monotonic()
    below.read()
    root("subprocess.call([sys.executable, '-c', 'import time\\nwhile time.process_time() < 0.3: pass'])")
    assert below.read().cpu_percent / 100 * (time.monotonic() - began) == pytest.approx(0.3, rel=0.5)
    root("shell.communicate()")
    root.exit()
    assert whole.read() == TreeSample(frozenset(), None, None)


def test_the_package_is_light_enough_for_users_environments():
    code = (
        "import sys, stoker.hardware; print([name for name in ('pydantic', 'numpy', 'torch') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    for source in Path(stoker.hardware.__file__).parent.glob("*.py"):
        ast.parse(source.read_text(), feature_version=(3, 9))
