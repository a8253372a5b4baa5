"""The CPU and memory of a process and all that it starts."""

from __future__ import annotations

import io
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# CPU time is counted in hundredths of a second, so a shorter span gives only noise.
SHORTEST_SPAN = 0.05
# Without these lists, finding a child means asking every process on the machine for its parent.
_KERNEL_LISTS_CHILDREN = Path("/proc/thread-self/children").exists()


@dataclass(frozen=True)
class TreeSample:
    pids: frozenset[int]
    cpu_percent: float | None
    """Since the reading before. 100 is one busy core."""
    memory: int | None
    """Resident bytes. Libraries and mapped files count once, but pages inherited by a fork count in each process."""


class TreeReader:
    def __init__(self, pid: int, *, include_root: bool = True) -> None:
        self._root = pid
        self._include_root = include_root
        self._members: dict[int, psutil.Process | None] = {pid: None}
        self._seconds, self._time = self._measure()[0], time.monotonic()

    def read(self) -> TreeSample:
        seconds, memories = self._measure()
        now, percent = time.monotonic(), None
        if now - self._time >= SHORTEST_SPAN:
            # The total falls when a process ends with no parent in the tree to inherit its time.
            if memories and seconds >= self._seconds - 1e-6:
                percent = max(0.0, 100 * (seconds - self._seconds) / (now - self._time))
            self._seconds, self._time = seconds, now
        if not memories:
            return TreeSample(frozenset(), None, None)
        memory = sum(private for private, _ in memories.values()) + max(shared for _, shared in memories.values())
        return TreeSample(frozenset(memories), percent, memory)

    def _measure(self) -> tuple[float, dict[int, tuple[int, int]]]:
        """The CPU seconds used so far, and each process's private and shared bytes."""
        seconds, memories = 0.0, {}
        # Starting from all that were seen before keeps hold of a process whose parent has ended.
        known, self._members = self._members, {}
        pending = list(known)
        while pending:
            pid = pending.pop()
            if pid in self._members:
                continue
            with suppress(psutil.Error, OSError):
                process = known.get(pid) or psutil.Process(pid)
                times = process.cpu_times()
                self._members[pid] = process
                # A child's time passes to its parent when it ends, so even those too brief to be seen are counted.
                seconds += times.children_user + times.children_system
                if pid != self._root or self._include_root:
                    seconds += times.user + times.system
                    memory = process.memory_info()
                    memories[pid] = (memory.rss - memory.shared, memory.shared)
                pending += _children(process)
        return seconds, memories


def _children(process: psutil.Process) -> list[int]:
    if not _KERNEL_LISTS_CHILDREN:
        return [child.pid for child in process.children()]
    pids: list[int] = []
    # This runs for every thread at every reading, where pathlib would double its cost.
    with os.scandir(f"/proc/{process.pid}/task") as threads:
        for thread in threads:
            with suppress(OSError), io.FileIO(f"{thread.path}/children") as file:
                pids += map(int, file.readall().split())
    return pids
