"""Watches a tree of processes against `resources.memory`.

A cgroup would need root, and RLIMIT_AS counts address space, of which CUDA reserves terabytes.
"""

import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from stoker.hardware.tree import TreeReader

_EVERY = 0.2
# An exact reading walks the page tables, so it rests this many times as long as that took.
_REST = 20
# Mapped files are left out, since the kernel takes those pages back when it needs them.
_RESIDENT = re.compile(r"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(r"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)


class MemoryLimit:
    """On the descendants of this process. With no `limit`, it does nothing."""

    def __init__(self, limit: int | None) -> None:
        # In words, once they have passed it. Ending them is the caller's part.
        self.breach: str | None = None
        if limit:
            threading.Thread(target=self._watch, args=[limit], daemon=True).start()

    def _watch(self, limit: int) -> None:
        tree = TreeReader(os.getpid(), include_root=False)
        while True:
            began, pids = time.thread_time(), tree.read().pids
            # The first is quick, but counts a page once for each forked loader that shares it.
            if sum(map(_resident, pids)) > limit and (used := sum(map(_proportional, pids))) > limit:
                break
            time.sleep(max(_EVERY, _REST * (time.thread_time() - began)))
        self.breach = f"it held {_size(used)}, and resources.memory is {_size(limit)}"


def _size(size: int) -> str:
    return f"{size / 2**30:.4g} GiB" if size >= 2**30 else f"{size >> 20} MiB"


def _resident(pid: int) -> int:
    return _bytes(f"/proc/{pid}/status", _RESIDENT)


def _proportional(pid: int) -> int:
    """A process may hide its pages, as one does that runs setuid."""
    return _bytes(f"/proc/{pid}/smaps_rollup", _PROPORTIONAL) or _resident(pid)


def _bytes(path: str, fields: re.Pattern[str]) -> int:
    with suppress(OSError):
        return 1024 * sum(map(int, fields.findall(Path(path).read_text(errors="replace"))))
    return 0
