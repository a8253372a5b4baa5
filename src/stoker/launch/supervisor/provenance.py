"""Records an attempt's Python, packages, driver and GPUs, beside the running program and so at no cost to its start.

A command may reach its Python through a shell, `uv run` or `conda run`, so each Python leaves a note as it starts.
"""

import os
from contextlib import suppress
from typing import Any

from stoker.hardware.gpus import GpuReader
from stoker.launch.plan import Plan
from stoker.runtime.files import names_in, remove_tree, write_json
from stoker.runtime.folders import AttemptFolder
from stoker.runtime.journal import Journal
from stoker.runtime.provenance import Lineage, last_recorded, packages_on, software_in

_FRAMEWORKS = ("torch", "jax", "tensorflow")
_MOST_NAMED = 6


class ProvenanceRecorder:
    """Make it after the setup command, whose Pythons do not count."""

    def __init__(self, attempt: AttemptFolder, plan: Plan, journal: Journal) -> None:
        self._attempt, self._journal, self._gpus = attempt, journal, GpuReader(plan.gpus)
        self._notes = attempt.lent_package / "interpreters"
        self._is_wanted = attempt.run.submission_file.exists() and not attempt.part
        self._wanted_gpus = len(plan.gpus)
        self._seen: set[str] | None = None
        self._hardware: dict[str, Any] = {"driver": None, "gpus": []}
        self._before, self._since = software_in(last_recorded(attempt.run)), "its last attempt"
        if not self._before and (lineage := Lineage.read(attempt.run)):
            self._before, self._since = lineage.software, f"run {lineage.run}"
        remove_tree(self._notes)

    def update(self) -> None:
        """Call it now and then, and at the end. It writes only what is new."""
        if not self._is_wanted:
            return
        notes, hardware = names_in(self._notes), self._hardware
        if len(hardware["gpus"]) < self._wanted_gpus:
            # The sampler's thread does the waiting for the driver.
            sample = self._gpus.read(timeout=0)
            hardware = {"driver": sample.driver, "gpus": [gpu.name for gpu in sample.devices.values() if gpu.name]}
        if (notes, hardware) == (self._seen, self._hardware):
            return
        # A note may be half written, and the disk may be full.
        with suppress(OSError, ValueError):
            python = max(map(self._read, notes), key=lambda each: each[0], default=((), {}))[1]
            if python or hardware["gpus"]:
                write_json(self._attempt.provenance_file, python | hardware)
            self._seen, self._hardware = notes, hardware
            self._tell_of_changes(software_in(python))

    def _read(self, name: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """With its rank: a launcher or a tool has no framework, runs no script of the user's, or comes first."""
        executable, version, *path = os.fsdecode((note := self._notes / name).read_bytes()).split("\0")
        packages = packages_on(path)
        rank = not packages.keys().isdisjoint(_FRAMEWORKS), name.startswith("script"), note.stat().st_mtime_ns
        return rank, {"python": version, "executable": executable, "packages": packages}

    def _tell_of_changes(self, now: dict[str, str]) -> None:
        before = self._before
        changed = [name for name in {**before, **now} if before.get(name) != now.get(name)]
        is_the_training = before.keys().isdisjoint(_FRAMEWORKS) or not now.keys().isdisjoint(_FRAMEWORKS)
        if before and now and changed and is_the_training:
            changed.sort(key=lambda name: name not in ("Python", *_FRAMEWORKS))
            told = [f"{name} {before.get(name, 'none')} to {now.get(name, 'none')}" for name in changed[:_MOST_NAMED]]
            more = f" and {len(changed) - _MOST_NAMED} more" if changed[_MOST_NAMED:] else ""
            message = f"The environment has changed since {self._since}: {', '.join(told)}{more}."
            self._journal.event("notice", message=message)
            self._journal.flush()
