"""Finds what would get in a server's way on this machine, and says what to do about it."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from stoker.api.fingerprints import spaced
from stoker.hardware.gpus import GpuReader
from stoker.hardware.samples import GpuSample
from stoker.hardware.torch_build import TorchBuild, explain
from stoker.launch.workspace import guard
from stoker.runtime import disk
from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_locked, read_json
from stoker.runtime.folders import Home
from stoker.spec.config import read_config
from stoker.store.health import CURE, find_fault

_GB = 2**30
_NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afs", "ceph", "lustre", "gpfs", "beegfs", "glusterfs", "panfs", "wekafs", "9p"),
    *("sshfs", "s3fs", "gcsfuse", "rclone", "juicefs", "virtiofs"),
)
_TORCH_SECONDS = 120
# In a child, since a broken install or driver can crash or hang whatever loads it.
_TRY_TORCH = """
import gc
gc.disable()
import json, torch, torchvision
torchvision.ops.nms(torch.zeros(1, 4), torch.zeros(1), 0.5)
count = torch.cuda.device_count() if torch.cuda.is_available() else 0
for index in range(count):
    square = torch.ones(8, 8, device=index)
    assert (square @ square).sum().item() == 512, f"GPU {index} computes wrongly"
print(json.dumps([torch.__version__, count]))
gc.freeze()
"""

Verdict = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    message: str


def examine(home: Home) -> list[Finding]:
    gpus = GpuReader().read(timeout=15)
    # The home folder may not be there yet, and looking must not make it.
    place = next(each for each in (home.path, *home.path.parents) if os.access(each, os.F_OK))
    checks = {
        "driver": _driver(gpus),
        "torch": _torch(gpus),
        "kernel": _kernel(),
        "disk": _disk(place),
        "home": _home(home, place),
        "database": _database(home, place),
        "settings": _settings(home),
        "server": _server(home),
    }
    return [Finding(subject, *found) for subject, check in checks.items() for found in check]


def _driver(gpus: GpuSample) -> Iterator[tuple[Verdict, str]]:
    working = [gpu for gpu in gpus.devices.values() if not gpu.unreachable]
    if working:
        yield "ok", ", ".join(f"GPU {gpu.index} is {gpu.name or 'unnamed'}" for gpu in working) + "."
    for gap in gpus.gaps:
        if not gpus.devices and not gpus.fault:
            yield "ok", f"{gap} Runs use the CPU."
        else:
            yield "warning" if working and len(working) == len(gpus.devices) else "problem", gap


def _torch(gpus: GpuSample) -> Iterator[tuple[Verdict, str]]:
    try:
        tried = subprocess.run(
            [sys.executable, "-P", "-c", _TRY_TORCH], capture_output=True, text=True, timeout=_TORCH_SECONDS
        )
    except subprocess.TimeoutExpired:
        yield "problem", f"PyTorch gave no answer in {_TORCH_SECONDS} seconds. If `nvidia-smi` hangs too, reboot."
        return
    if tried.returncode:
        said = next((line for line in reversed(tried.stderr.splitlines()) if "Error" in line), "it crashed")
        if gpus.devices and "CUDA" in said:
            yield "problem", explain(TorchBuild.installed(), gpus, said)
        else:
            yield "problem", f"PyTorch fails here ({said}). Install a torch and a torchvision that suit each other."
        return
    version, usable = json.loads(tried.stdout.splitlines()[-1])
    working = [gpu for gpu in gpus.devices.values() if not gpu.unreachable]
    # Beside MIG, one process may see only a single instance.
    if usable >= (1 if any(gpu.parent for gpu in working) else len(working)):
        yield "ok", f"PyTorch {version} computes on {'every GPU that it sees' if usable else 'the CPU'}."
    else:
        yield "problem", f"Runs can use {usable} of the {len(working)} GPUs. {explain(TorchBuild.installed(), gpus)}"


def _kernel() -> Iterator[tuple[Verdict, str]]:
    if not guard.is_available():
        yield (
            "warning",
            "It cannot report a run's writes, so linked paths are copied, up to 1 GB, and only Python's writes by a "
            "full path are checked. That needs Linux 5.9 or newer, with kernel.yama.ptrace_scope at most 1.",
        )


def _disk(place: Path) -> Iterator[tuple[Verdict, str]]:
    free = f"{disk.free(place) / _GB:,.1f} GB are free under {place}."
    if disk.free(place) > 10 * _GB:
        yield "ok", free
    else:
        yield "problem" if disk.is_full(place) else "warning", f"Only {free} `stoker disk` shows what takes the space."
    if (shared := Path("/dev/shm")).is_dir() and (total := shutil.disk_usage(shared).total) < _GB:
        yield (
            "warning",
            f"/dev/shm has {total >> 20} MB, and loader workers pass batches through it. Give it 1 GB or more.",
        )


def _home(home: Home, place: Path) -> Iterator[tuple[Verdict, str]]:
    if not os.access(place, os.W_OK | os.X_OK):
        yield "problem", f"{place} cannot be written to. Set STOKER_HOME to a folder that can."
    elif place == home.path and place.stat().st_mode & 0o077:
        yield "warning", f"Others can look into {place}, though not into Stoker's files. Close it with `chmod 700`."
    else:
        yield "ok", f"{home.path} {'is' if place == home.path else 'will be'} private."


def file_system_of(place: Path) -> str:
    mounts = [each for each in psutil.disk_partitions(all=True) if place.is_relative_to(each.mountpoint)]
    # Of two at one place, the later hides the earlier.
    return max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype if mounts else "unknown"


def _database(home: Home, place: Path) -> Iterator[tuple[Verdict, str]]:
    kind = file_system_of(place)
    if kind.removeprefix("fuse.").startswith(_NETWORK_FILE_SYSTEMS):
        fix = "Set STOKER_HOME to a local disk; `stoker backup` and `stoker restore` move it."
        yield "problem", f"It lies on a network file system ({kind}), where SQLite can be slow and be damaged. {fix}"
    elif kind in ("tmpfs", "ramfs"):
        yield "warning", f"It lies in memory ({kind}), and is lost at a reboot. Set STOKER_HOME to a disk."
    try:
        fault = find_fault(home)
    except (StokerError, OSError) as error:
        yield "problem", str(error)
        return
    if fault:
        yield "problem", f"{fault.message} {CURE}"
    else:
        yield "ok", f"It is whole, on {kind}." if home.database.exists() else "There is none yet."


def _settings(home: Home) -> Iterator[tuple[Verdict, str]]:
    try:
        config = read_config(home)
    except (StokerError, OSError) as error:
        yield "problem", str(error)
        return
    named = [*(config.folders or ()), config.certificate, config.key]
    missing = [path for path in named if path and path.startswith("/") and not os.access(path, os.R_OK)]
    if missing:
        yield "problem", f"{', '.join(missing)} cannot be read. Mend that, or change it with `stoker config`."
    elif config.plain_http:
        yield "warning", "plain_http is set, so passwords travel unencrypted beyond this machine."
    else:
        yield "ok", f"Valid: {', '.join(config.dump())}." if config.dump() else "The defaults."


def _server(home: Home) -> Iterator[tuple[Verdict, str]]:
    if not (os.access(home.server_file, os.R_OK) and is_locked(home.server_lock)):
        yield "ok", "None is running. Any command starts one."
        return
    found = read_json(home.server_file)
    yield "ok", f"It is up at {found['url']}, as process {found['pid']}."
    if fingerprint := found.get("fingerprint"):
        yield "ok", f"Its certificate's fingerprint is {spaced(fingerprint)}"
