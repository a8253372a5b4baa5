"""Stops work before a full disk can damage it, and keeps a reserve so that the server can still record why."""

import os
from contextlib import suppress

from stoker.runtime import disk
from stoker.runtime.folders import Home


class DiskGuard:
    def __init__(self, home: Home) -> None:
        self._path = home.path
        self._reserve = home.path / "reserve"
        self.is_full = False

    @property
    def hold(self) -> str | None:
        return f"The queue is on hold: the disk under {self._path} is full. Free some space." if self.is_full else None

    def check(self) -> None:
        self.is_full = disk.is_full(self._path)
        if self.is_full:
            self._reserve.unlink(missing_ok=True)
        elif not self._reserve.exists() and disk.free(self._path) > 2 * disk.margin(self._path):
            with suppress(OSError), self._reserve.open("wb") as file:
                # Less than the margin, so that giving it up does not make the disk look fit for work.
                os.posix_fallocate(file.fileno(), 0, min(disk.margin(self._path) // 2, 16 * 2**20))
