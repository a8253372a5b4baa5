"""The machine as a whole: cores, CPU load, memory and disk."""

from __future__ import annotations

import math
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class MachineSample:
    cores: int
    cpu_percent: float | None
    """Of the whole machine, 0 to 100, since the reading before."""
    memory_used: int
    memory_total: int
    disk_free: int | None
    disk_total: int | None


class MachineReader:
    """`path` names the disk to watch."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cores = usable_cores()
        self._busy, self._total = _cpu_seconds()

    def read(self) -> MachineSample:
        busy, total = _cpu_seconds()
        percent = None
        if total > self._total:
            percent = min(100.0, max(0.0, 100 * (busy - self._busy) / (total - self._total)))
            self._busy, self._total = busy, total
        memory = psutil.virtual_memory()
        try:
            disk_total, _, disk_free = shutil.disk_usage(self._path)
        except OSError:
            return MachineSample(self._cores, percent, memory.total - memory.available, memory.total, None, None)
        return MachineSample(self._cores, percent, memory.total - memory.available, memory.total, disk_free, disk_total)


def _cpu_seconds() -> tuple[float, float]:
    # psutil.cpu_percent keeps its last reading by thread, which would tie a reader to one thread.
    times = psutil.cpu_times()
    busy = times.user + times.nice + times.system + times.irq + times.softirq + times.steal
    return busy, busy + times.idle + times.iowait


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may use: its affinity, cut to the tightest CPU quota of its cgroups."""
    cores = len(os.sched_getaffinity(0))
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            quota = " ".join(_text(folder / file) for file in files).split()
            if len(quota) == 2 and quota[0].isdigit():
                cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
