"""Hardware readings, which need two packages that a user's environment may lack."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from stoker.runtime.errors import StokerError
from stoker.runtime.journal import Journal
from stoker.runtime.run import Run

if TYPE_CHECKING:
    from stoker.hardware import Monitor

_EVERY = 1.0


def new_monitor(every: float) -> Monitor:
    if not (find_spec("psutil") and find_spec("pynvml")):
        raise StokerError(
            "Hardware figures need two more packages in this environment: pip install nvidia-ml-py psutil"
        )
    from stoker.hardware import Monitor

    return Monitor(every)


def record_hardware(run: Run) -> None:
    """Outside the queue there is no supervisor, so a thread keeps its journal."""
    try:
        monitor = new_monitor(_EVERY)
    except StokerError as error:
        run.notice(str(error))
        return
    journal = Journal(run.attempt.hardware_journal)
    threading.Thread(target=_record, args=(run, monitor, journal), name="stoker-readings", daemon=True).start()


def _record(run: Run, monitor: Monitor, journal: Journal) -> None:
    with monitor, monitor.window("run") as whole:
        while not run.closed:
            journal.event("reading", values=monitor.window("now").means, joules=whole.energy)
            # A full disk is the training thread's to report.
            with suppress(OSError):
                journal.flush()
            time.sleep(_EVERY)
    with suppress(OSError):
        journal.close()
