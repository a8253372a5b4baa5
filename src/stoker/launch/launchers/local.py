"""Launches attempts on this machine."""

import logging
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_high

from stoker.hardware.gpus import GpuReader
from stoker.hardware.machine import MachineReader
from stoker.hardware.samples import GpuReading, computed_on_by_others, in_use_by_others
from stoker.launch import processes
from stoker.launch.launcher import MachineState
from stoker.launch.launchers.claims import GpuClaims
from stoker.launch.plan import Plan
from stoker.runtime.exits import Cause, Exit
from stoker.runtime.files import is_locked, size_now, try_lock
from stoker.runtime.folders import AttemptFolder

_READ_EVERY = 1.0
_READINGS_JUDGED = 3
# Starting the driver on idle GPUs takes seconds, and until then the machine would seem to have none.
_FIRST_READ_SECONDS = 10.0

log = logging.getLogger(__name__)


class LocalLauncher:
    def __init__(self, home: Path, environment: dict[str, str] | None = None) -> None:
        self._environment = environment
        self._claims = GpuClaims()
        self.on_news: Callable[[], object] = lambda: None
        self._gpus_in_use: Collection[str] | None = None
        self._attempts: Collection[AttemptFolder] = ()
        self._gpus = GpuReader(watch_all=True)
        self._utilizations: dict[str, list[float]] = {}
        self._usual_utilization: dict[str, float] = {}
        self._machine = MachineReader(home)
        self._gaps_told: set[str] = set()
        self._state = self._read(_FIRST_READ_SECONDS)
        self._closing = threading.Event()
        threading.Thread(target=self._watch, name="stoker-hardware", daemon=True).start()

    def machines(self) -> Sequence[MachineState]:
        state = self._state
        ours = (
            {pid for attempt in self._attempts for pid, _ in processes.remembered(attempt)}
            if state.gpus.devices
            else set()
        )
        sure, seeming = set(), set()
        for uuid, gpu in state.gpus.devices.items():
            judged = replace(_without_ended(gpu), utilization=self._usual_utilization.get(uuid))
            our_pids = ours if uuid in (self._gpus_in_use or ()) else ()
            if self._claims.is_held_elsewhere(uuid) or computed_on_by_others(judged, our_pids):
                sure.add(uuid)
            elif in_use_by_others(judged, our_pids):
                seeming.add(uuid)
        return [replace(state, foreign=frozenset(sure | seeming), doubtful=frozenset(seeming))]

    def occupy(self, gpus: Collection[str], attempts: Collection[AttemptFolder]) -> None:
        if self._gpus_in_use is None:
            self._claims.rejoin(gpus)
        self._gpus_in_use, self._attempts = gpus, attempts
        self._claims.keep_only(gpus)

    def start(self, attempt: AttemptFolder, plan: Plan) -> None:
        attempt.path.mkdir(parents=True, exist_ok=True)
        if not self._claims.claim(plan.gpus):
            return
        gpus = self._state.gpus
        replace(plan, cuda_names=gpus.cuda_names(plan.gpus) if gpus.devices else None).write(attempt)
        # Locked here and handed down, so there is no moment at which a live attempt looks dead.
        alive = try_lock(attempt.alive_lock)
        if alive is None:
            return
        module = "stoker.launch.shell.holder" if plan.is_shell else "stoker.launch.supervisor"
        with alive, (attempt.part_log if plan.spans else attempt.log).open("ab") as output:
            supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(attempt.path), str(attempt.part)],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd="/",
                start_new_session=True,
                pass_fds=[alive.fileno(), *self._claims.descriptors(plan.gpus)],
            )
        threading.Thread(target=self._await_end, args=[supervisor], name="stoker-attempt", daemon=True).start()

    def poll(self, attempt: AttemptFolder) -> Exit | None:
        if is_locked(attempt.alive_lock):
            return None
        if ending := Exit.read(attempt):
            return ending
        if not attempt.processes_file.exists():
            # A run on its own has only a journal, and a supervisor that could not start has only its output.
            has_begun = any(map(size_now, (attempt.journal, attempt.log, attempt.part_log)))
            cause: Cause = "lost" if has_begun else "never_launched"
        elif processes.began_before_this_boot(attempt):
            return Exit("interrupted", max(path.stat().st_mtime for path in attempt.path.iterdir()))
        else:
            cause = "lost"
        orphans = processes.orphans(attempt)
        for orphan in orphans:
            orphan.send(signal.SIGKILL)
        return None if orphans else Exit(cause, time.time())

    def close(self) -> None:
        self._closing.set()
        self._claims.keep_only(())

    def _await_end(self, supervisor: subprocess.Popen[bytes]) -> None:
        supervisor.wait()
        self.on_news()

    def _watch(self) -> None:
        while not self._closing.wait(_READ_EVERY):
            self._state = self._read(_READ_EVERY)

    def _read(self, timeout: float) -> MachineState:
        gpus = self._gpus.read(timeout)
        for gap in gpus.gaps:
            if gap not in self._gaps_told:
                self._gaps_told.add(gap)
                log.warning(gap)
        # A job rests now and then, and a desktop has bursts. What our own runs did says nothing of either.
        self._utilizations = {
            uuid: [*self._utilizations.get(uuid, ()), gpu.utilization][-_READINGS_JUDGED:]
            for uuid, gpu in gpus.devices.items()
            if gpu.utilization is not None and uuid not in (self._gpus_in_use or ())
        }
        self._usual_utilization = {uuid: median_high(recent) for uuid, recent in self._utilizations.items()}
        return MachineState(socket.gethostname(), time.time(), self._machine.read(), gpus, frozenset())


def _without_ended(gpu: GpuReading) -> GpuReading:
    """A reading is up to a second old, and a GPU should not look taken by a run that has just left it."""
    ended = [process for process in gpu.processes or () if process.visible and not processes.Process.find(process.pid)]
    if not ended:
        return gpu
    freed = sum(process.memory or 0 for process in ended)
    left = tuple(process for process in gpu.processes or () if process not in ended)
    return replace(gpu, processes=left, memory_used=gpu.memory_used and max(0, gpu.memory_used - freed))
