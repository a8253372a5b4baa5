"""OpenMP's threads spin between operations only while they have their cores to themselves.

Spinning saves a wake-up for each operation. But on a core that is shared, it keeps out the very thread that it waits
for, and a small network trains tens of times slower. No fixed `GOMP_SPINCOUNT` suits both cases, and libgomp reads it
only once. What it does follow is its number of threads: with more than cores, it spins only 100 times. So an idle
team of threads is kept for as long as the machine is busy. The team that computes is untouched, and so are the results.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

# A user who sets one of these has decided how threads wait.
TUNING = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")
_SECONDS = 0.2
# Of a core. The server and the kernel take less.
_BEARABLE = 0.4
# If runs like this one filled the machine. A limit on threads, as a container may have, would end them.
_MOST_IDLE_THREADS = 2048
# The columns of /proc/stat for user, nice, system, irq, softirq and steal.
_BUSY = (1, 2, 3, 6, 7, 8)


def spin_only_when_alone(until: threading.Event) -> None:
    """Watch the machine's load from a background thread, until the event is set."""
    cores = os.sched_getaffinity(0)
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(asked) if asked.isdecimal() else len(cores)
    is_affordable = len(cores) ** 2 <= _MOST_IDLE_THREADS * threads
    if threads > 1 and is_affordable and not any(name in os.environ for name in TUNING):
        threading.Thread(target=_watch, args=(cores, threads, until), name="stoker-openmp", daemon=True).start()


def _watch(cores: Collection[int], threads: int, until: threading.Event) -> None:
    team = IdleTeam(len(cores) + 1)
    with suppress(OSError):
        began, used = time.monotonic(), _seconds_of_others(cores)
        while not until.wait(_SECONDS):
            now, used_now = time.monotonic(), _seconds_of_others(cores)
            # What others did while this process was suspended says nothing of the present.
            if now - began < 2 * _SECONDS:
                is_busy = (used_now - used) / (now - began) > len(cores) - threads + _BEARABLE
                team.keep() if is_busy else team.release()
            began, used = now, used_now
    team.release()


def _seconds_of_others(cores: Collection[int]) -> float:
    """The processor time that other processes have had on these cores."""
    names = {f"cpu{core}" for core in cores}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines() if line.startswith("cpu"))
    ticks = sum(int(row[column]) for row in rows if row[0] in names for column in _BUSY)
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


class IdleTeam:
    """OpenMP threads that sleep. A team lasts as long as the thread that started it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._released: threading.Event | None = None

    def keep(self) -> None:
        """Start it, unless it is there already or the program has not loaded libgomp."""
        import ctypes

        if self._released:
            return
        try:
            libgomp = ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)
        except OSError:
            return
        self._released = released = threading.Event()

        def lead() -> None:
            # What a compiler makes of `#pragma omp parallel`, around a function that does nothing.
            libgomp.GOMP_parallel(libgomp.omp_get_thread_num, None, self._size, 0)
            released.wait()

        threading.Thread(target=lead, name="stoker-idle-team", daemon=True).start()

    def release(self) -> None:
        if self._released:
            self._released.set()
        self._released = None
