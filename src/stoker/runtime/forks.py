"""A journal has one writer. A forked child writes one of its own, which its parent copies from."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from stoker.runtime.files import names_in
from stoker.runtime.journal import Journal, read_journal

# The rest describe the program as a whole, which is for the parent to do.
_EVENTS = ("image", "text", "table", "histogram", "notice", "saved")


class ForkJournal:
    """Writes at once, since a child has no background thread and may end without clean-up."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _journal(self) -> Journal:
        self._folder.mkdir(exist_ok=True)
        return Journal(self._folder / str(os.getpid()))

    def points(self, values: Mapping[str, float], step: int, at: float | None = None) -> None:
        self._journal.points(values, step, at)
        self._journal.flush()

    def event(self, kind: str, **fields: Any) -> int:
        """Returns 0, since the place that it will have in the parent's journal is not known."""
        if kind in _EVENTS:
            self._journal.event(kind, **fields)
            self._journal.flush()
        return 0

    def sync(self) -> None:
        """The parent's is the one that counts."""


class ForkReader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._offsets = {path: path.stat().st_size for path in folder.glob("*")}
        self._last_steps: dict[str, float] = {}

    def copy(self, journal: Journal, own_names: Collection[str]) -> None:
        """Forked ranks all log the same, so a curve takes each step once, and none if it is the parent's."""
        for path in map(self.folder.joinpath, names_in(self.folder)):
            has_ended = not Path("/proc", path.name).exists()
            for record, end in read_journal(path, self._offsets.get(path, 0)):
                self._offsets[path] = end
                if record["kind"] in _EVENTS:
                    journal.event(**record)
                for name, flat in record.get("series", {}).items():
                    step, milliseconds, value = flat[-3:]
                    if name not in own_names and step > self._last_steps.get(name, -1):
                        self._last_steps[name] = step
                        journal.points({name: value}, int(step), milliseconds / 1000)
            if has_ended:
                path.unlink()
                self._offsets.pop(path, None)
