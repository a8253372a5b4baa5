"""Finding and ending an attempt's processes. A process is its pid and its start time, never its pid alone."""

import ctypes
import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from stoker.runtime.files import boot_id, read_json, write_json
from stoker.runtime.folders import ATTEMPT_VARIABLE, AttemptFolder

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


class Process(NamedTuple):
    pid: int
    # In clock ticks since boot, which setting the clock does not move.
    started: int

    @classmethod
    def find(cls, pid: int) -> "Process | None":
        """None once it has ended, even if its parent has yet to collect it."""
        if not (fields := _status(pid)):
            return None
        # A process whose first thread has ended looks dead while the others may still hold a GPU.
        has_ended = fields[0] in b"ZX" and int(fields[17]) <= 1
        return None if has_ended else cls(pid, int(fields[19]))

    def send(self, number: int) -> None:
        if Process.find(self.pid) == self:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)


def _status(pid: int) -> list[bytes]:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


def suspended(pids: Iterable[int]) -> list[int]:
    """Those that a signal such as SIGSTOP has stopped."""
    return sorted(pid for pid in pids if _status(pid)[:1] == [b"T"])


def found(pids: Iterable[int]) -> set[Process]:
    return {process for process in map(Process.find, pids) if process}


def descendants() -> set[Process]:
    return found(child.pid for child in psutil.Process().children(recursive=True))


def adopt_orphans() -> None:
    """Keep every descendant in this process's tree, whatever session it moves to and whoever dies between."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent(parent: int) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def oom_kills() -> int:
    """How many processes the kernel has killed for want of memory since it booted."""
    counts = dict(line.split() for line in Path("/proc/vmstat").read_text().splitlines())
    return int(counts.get("oom_kill", 0))


def remember(attempt: AttemptFolder, processes: Iterable[Process]) -> None:
    write_json(attempt.processes_file, {"boot": boot_id(), "processes": sorted(processes)})


def began_before_this_boot(attempt: AttemptFolder) -> bool:
    return bool(read_json(attempt.processes_file)["boot"] != boot_id())


def remembered(attempt: AttemptFolder) -> list[Process]:
    try:
        return [Process(*pair) for pair in read_json(attempt.processes_file)["processes"]]
    except FileNotFoundError:
        return []


def orphans(attempt: AttemptFolder) -> set[Process]:
    """What outlived the supervisor: all that it had seen, and all that still carry the attempt's variable."""
    left = {process for process in remembered(attempt) if Process.find(process.pid) == process}
    return left | carrying(ATTEMPT_VARIABLE, str(attempt.path))


def carrying(variable: str, value: str) -> set[Process]:
    marker, marked = os.fsencode(f"{variable}={value}"), set()
    for process in found(psutil.pids()):
        with suppress(OSError):
            if marker in Path(f"/proc/{process.pid}/environ").read_bytes().split(b"\0"):
                marked.add(process)
    return marked
