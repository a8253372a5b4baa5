"""The supervisor's journal: which processes an attempt has, and what they use."""

import os
import threading
import time
from contextlib import suppress

from stoker.hardware.gpus import GpuReader
from stoker.hardware.machine import MachineReader
from stoker.hardware.metrics import EnergyMeter, flatten, flatten_machine
from stoker.hardware.tree import TreeReader
from stoker.launch import processes
from stoker.launch.plan import Plan
from stoker.runtime.folders import AttemptFolder
from stoker.runtime.journal import Journal

_EVERY = 1.0
# A run that is shorter still is read as it ends, so that every run has a reading.
_FIRST_AFTER = 0.25


class Sampler:
    def __init__(self, attempt: AttemptFolder, plan: Plan, root: int | None = None) -> None:
        """It reads the descendants of `root`, which is this process by default."""
        self._attempt = attempt
        self._journals_readings = plan.sample_hardware
        self._journal = Journal(attempt.hardware_journal)
        self._gpus = GpuReader(plan.gpus)
        self._tree = TreeReader(os.getpid() if root is None else root, include_root=False)
        self._machine = MachineReader(attempt.path)
        self._energy = EnergyMeter()
        self._pids: frozenset[int] = frozenset()
        self._gaps: set[str] = set()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def pids(self) -> frozenset[int]:
        """The attempt's processes, as of the last reading."""
        return self._pids

    @property
    def journal(self) -> Journal:
        return self._journal

    def start(self, phase: str, pids: list[int]) -> None:
        self._journal.event("started", phase=phase, pids=pids)
        with suppress(OSError):
            self._journal.flush()
        self._stopping.clear()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def _watch(self) -> None:
        self._stopping.wait(_FIRST_AFTER)
        while True:
            # A full disk must not end the watch.
            with suppress(OSError):
                self._sample()
            if self._stopping.wait(_EVERY):
                return

    def _sample(self) -> None:
        tree = self._tree.read()
        if not tree.pids <= self._pids:
            processes.remember(self._attempt, processes.found(tree.pids))
            self._pids = tree.pids
        if not self._journals_readings:
            return
        gpus = self._gpus.read(timeout=_EVERY)
        self._energy.add(gpus, time.monotonic())
        for gap in gpus.gaps:
            if gap not in self._gaps:
                self._gaps.add(gap)
                self._journal.event("notice", message=gap)
        values = flatten(gpus, tree) | flatten_machine(self._machine.read())
        self._journal.event("reading", values=values, joules=self._energy.joules)
        self._journal.flush()
