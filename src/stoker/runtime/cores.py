"""How many cores a process has."""

import math
import os
from pathlib import Path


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
