"""A supervisor's own descendants: preparing, collecting and ending them. SIGCHLD must be blocked, to be waited for."""

import os
import resource
import signal
import time
from contextlib import suppress

from stoker.launch import processes

_POLL_SECONDS = 0.1
# How long processes that outlive the main one get to tidy up.
TIDY_SECONDS = 1.0


def prepare(supervisor: int) -> None:
    """Runs in the child, before its program does."""
    processes.die_with_parent(supervisor)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # The core of a training process can fill a disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def collect(seconds: float) -> dict[int, int]:
    """The status of every child that has ended, adopted ones too, by pid."""
    signal.sigtimedwait([signal.SIGCHLD], seconds)
    codes = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return codes


def signal_all(number: int) -> None:
    # Finding descendants reads every process of the machine. Orphans are adopted, so without children there are none.
    for process in processes.descendants() if _has_children() else ():
        process.send(number)


def end_all() -> None:
    kill_at = time.monotonic() + TIDY_SECONDS
    signal_all(signal.SIGTERM)
    signal_all(signal.SIGCONT)
    while _has_children():
        collect(_POLL_SECONDS)
        if time.monotonic() > kill_at:
            signal_all(signal.SIGKILL)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
