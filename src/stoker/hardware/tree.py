"""The CPU and memory of a process and all that it starts."""

from __future__ import annotations

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import psutil

# CPU time is counted in hundredths of a second, so a shorter span gives only noise.
SHORTEST_SPAN = 0.05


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
        self._seen: set[int] = set()
        self._members: dict[int, psutil.Process] = {}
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
        self._find_members()
        seconds, memories = 0.0, {}
        for pid, process in self._members.items():
            with suppress(psutil.Error):
                times = process.cpu_times()
                # A child's time passes to its parent when it ends, so even those too brief to be seen are counted.
                seconds += times.children_user + times.children_system
                if pid != self._root or self._include_root:
                    seconds += times.user + times.system
                    memory = process.memory_info()
                    memories[pid] = (memory.rss - memory.shared, memory.shared)
        return seconds, memories

    def _find_members(self) -> None:
        """Asks only new processes for their parent, where psutil's `children` would ask every one, every time."""
        pids = set(psutil.pids())
        self._members = {pid: process for pid, process in self._members.items() if pid in pids}
        children = defaultdict(list)
        for pid in pids - self._seen:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if pid == self._root and not self._seen:
                    self._members[pid] = process
                children[process.ppid()].append(process)
        self._seen = pids
        parents = list(self._members)
        while parents:
            for child in children.pop(parents.pop(), []):
                self._members[child.pid] = child
                parents.append(child.pid)
