"""The machine as a whole: cores, CPU load, memory and disk."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil

from stoker.runtime.cores import usable_cores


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
