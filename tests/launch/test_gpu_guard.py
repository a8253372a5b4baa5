"""Commands on simulated GPUs. A small stand-in for torch says what a build and a driver would."""

import sys
from ctypes.util import find_library
from textwrap import dedent

import pytest

from stoker.launch.site.stoker_gpu_guard import confined
from stoker.runtime.errors import StokerError
from stoker.spec.deepspeed_launcher import split_gpu_count
from tests.lab import Lab
from tests.simulated_gpu import GIB, SimulatedGpus

TORCH = """
from types import SimpleNamespace as Names
__version__, version = "2.9.1", Names(cuda={cuda!r})
cuda = Names(
    is_available=lambda: {available},
    device_count=lambda: 1,
    get_device_capability=lambda gpu: (8, 6),
    get_arch_list=lambda: {kernels},
)
"""
BUILDS = {
    "fitting": TORCH.format(cuda="12.6", available=True, kernels=["sm_80", "sm_90"]),
    "cpu": TORCH.format(cuda=None, available=False, kernels=[]),
    "newer": TORCH.format(cuda="13.0", available=True, kernels=["sm_90", "compute_120"]),
}
SHOW = "import os; print(os.environ['CUDA_VISIBLE_DEVICES'], os.environ['CUDA_DEVICE_ORDER'])"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The server may use GPUs 2 and 1, and the instances of GPU 3."""
    folder = tmp_path_factory.mktemp("guard")
    gpus = SimulatedGpus(folder, count=4)
    instances = gpus.split(3, 5 * GIB, 10 * GIB)
    lab = Lab(folder, gpus.variables | {"CUDA_VISIBLE_DEVICES": "2,1,3"}).start()
    yield lab, instances
    lab.close()


@pytest.fixture
def lab(site):
    return site[0]


def python_with(tmp_path, **modules):
    """The settings of an environment that holds only these."""
    for name, source in modules.items():
        (tmp_path / f"{name}.py").write_text(source)
    return {"env": {"PYTHONPATH": str(tmp_path)}}


def output(lab, run):
    lab.ends(run)
    return lab.client.logs(run)


def test_a_command_gets_indices_or_the_name_of_its_instance(site):
    lab, instances = site
    assert output(lab, lab.script(SHOW, resources={"gpus": 2})) == "2,1 PCI_BUS_ID\n"
    assert output(lab, lab.script(SHOW, resources={"gpus": instances[1]})) == f"{instances[1]} PCI_BUS_ID\n"
    assert lab.client.drain("3")["target"].startswith("GPU-")
    shown = [(gpu["index"], gpu["instance"], gpu["state"]) for gpu in lab.client.top()["machines"][0]["gpus"]]
    assert shown == [(2, None, "free"), (1, None, "free"), (3, 0, "drained"), (3, 1, "drained")]


@pytest.mark.parametrize(("build", "cause"), [("cpu", "for the CPU only"), ("newer", "has no kernels")])
def test_a_torch_that_cannot_use_the_gpu_fails_the_first_attempt(lab, tmp_path, build, cause):
    program = "try:\n import torch\nexcept BaseException: pass\nprint('trained')"
    line = ["bash", "-c", '"$0" -c "$1"; exit 0', sys.executable, program]
    run = lab.submit(command=line, max_restarts=3, **python_with(tmp_path, torch=BUILDS[build]))
    detail = lab.ends(run, "failed")
    assert detail["attempts"] == 1 and cause in detail["reason"]
    assert f"{sys.executable} -m pip install --force-reinstall torch==2.9.1 " in detail["reason"]
    assert "trained" not in lab.client.logs(run)


def test_what_does_not_compute_with_such_a_torch_is_untouched(lab, tmp_path):
    settings = python_with(tmp_path, torch=BUILDS["cpu"], jax="", sitecustomize="print('their own')")
    runs = [
        lab.script("import importlib.util; importlib.util.find_spec('torch')", **settings),
        lab.script("import torch, jax", **settings),
        lab.script("import torch", resources={"gpus": 0}, **settings),
        lab.script("import torch", env=settings["env"] | {"STOKER_CHECK_TORCH": "0"}),
        lab.script("pass", setup="python -c 'import torch'", **settings),
    ]
    assert all("their own" in output(lab, run) for run in runs)
    assert "for the CPU only" in lab.ends(lab.script("import torch", **settings), "failed")["reason"]


def test_a_fitting_torch_goes_on(lab, tmp_path):
    run = lab.script("import torch; print(torch.__version__)", **python_with(tmp_path, torch=BUILDS["fitting"]))
    assert output(lab, run) == "2.9.1\n"


@pytest.mark.skipif(bool(find_library("cuda")), reason="torch may be able to use this machine's GPUs")
def test_the_real_torch_is_found_out_in_a_python_that_ignores_its_path(lab):
    run = lab.submit(command=["python", "-I", "-c", "import time, torch; time.sleep(600)"])
    assert "-m pip install --force-reinstall torch==" in lab.ends(run, "failed")["reason"]


def test_a_program_that_names_gpus_by_itself_stays_on_its_own(lab):
    # As the deepspeed launcher does with --num_gpus, and then as a script does.
    source = f"""
        import os, subprocess, sys
        subprocess.run([sys.executable, "-c", {SHOW!r}], env=os.environ | {{"CUDA_VISIBLE_DEVICES": "0,1"}})
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"
        os.system("printenv CUDA_VISIBLE_DEVICES")
    """
    lines = output(lab, lab.script(dedent(source), resources={"gpus": [1, 2]})).splitlines()
    assert [line for line in lines if not line.startswith("stoker: ")] == ["1,2 PCI_BUS_ID", "1"]
    assert len(lines) == 4


def test_deepspeeds_own_count_becomes_the_queues(lab):
    lab.write("deepspeed", '#!/bin/sh\necho "$CUDA_VISIBLE_DEVICES $*"').chmod(0o755)
    assert output(lab, lab.submit(command="./deepspeed --num_gpus 2 train.py")) == "2,1 train.py\n"
    with pytest.raises(StokerError, match=r"--num_gpus is 2, but resources\.gpus gives it 1"):
        lab.submit(command="./deepspeed --num_gpus 2 train.py", resources={"gpus": 1})


@pytest.mark.parametrize(
    ("line", "rest", "count"),
    [
        ("deepspeed --master_port 1 --num_gpus=4 a.py", "deepspeed --master_port 1 a.py", 4),
        ("deepspeed --no_local_rank a.py --num_gpus 4", None, None),
        ("python --num_gpus 4", None, None),
    ],
)
def test_only_the_launchers_option_is_taken(line, rest, count):
    assert split_gpu_count(line.split()) == ((rest or line).split(), count)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [("5", "5"), ("1", "5"), ("0,1,2,3", "4,5"), ("7", "4"), ("GPU-other", "4"), ("", ""), ("-1", "-1")],
)
def test_names_are_confined(asked, expected):
    assert confined(asked, ["4", "5"]) == expected
