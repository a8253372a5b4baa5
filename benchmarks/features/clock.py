"""What some work costs, by the clock and by the CPU time of every process involved."""

import resource
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import psutil
from numpy.typing import NDArray

Work = Callable[[], object]
# Seconds by the clock, and of CPU time.
Cost = NDArray[np.float64]


def cost(work: Work, rounds: int = 1, before: Work = lambda: None) -> Cost:
    """The median of the rounds. `before` prepares each, and is not timed."""
    costs = []
    for _ in range(rounds):
        before()
        used, began, own = _cpu_seconds(), time.perf_counter(), time.process_time()
        work()
        seconds, own = time.perf_counter() - began, time.process_time() - own
        costs.append([seconds, _cpu_seconds() - used + own])
    return np.median(costs, axis=0)


def _cpu_seconds() -> float:
    """Of all descendants. One that has ended is in its parent's figure."""
    total = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            # Linux's clock for a process, since psutil counts in steps of 10 ms.
            total += sum(process.cpu_times()[2:4]) + time.clock_gettime(~process.pid << 3 | 2)
    return total
