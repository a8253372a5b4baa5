"""The server and its machines."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stoker.client.connection import Connection
from stoker.runtime.files import is_locked
from stoker.runtime.folders import Home

if TYPE_CHECKING:
    from stoker.api.machines import Drain, Overview
    from stoker.api.usage import Cleaning, DiskUse

_STOP_SECONDS = 30


class MachineCalls(Connection):
    def top(self) -> Overview:
        """Read the state of the lab.

        Returns:
            The `machines` with their `gpus`, the runs that are `running`, and the front of the `queue`.
        """
        overview: Overview = self.call("GET", "/overview")
        return overview

    def drain(self, target: str | int) -> Drain:
        """Keep new runs off a GPU or a machine. Those on it go on. For admins.

        Args:
            target: A machine's name, or a GPU's index or UUID.

        Returns:
            The `target`, and that it is `drained`.
        """
        drain: Drain = self.call("POST", "/drains", json={"target": str(target), "drained": True})
        return drain

    def undrain(self, target: str | int) -> Drain:
        """Let runs back onto a GPU or a machine. For admins.

        Args:
            target: As for `drain`.

        Returns:
            The `target`, and that it is not `drained`.
        """
        drain: Drain = self.call("POST", "/drains", json={"target": str(target), "drained": False})
        return drain

    def shutdown(self) -> None:
        """Stop the server. Running attempts go on, and the next server picks them up. For admins.

        A server that runs under your own account on this machine has stopped when this returns.
        """
        home = Home(Path(self.call("POST", "/server/shutdown")["home"]))
        # Over HTTPS, the server would wait for this connection to say goodbye.
        self.close()
        deadline = time.monotonic() + _STOP_SECONDS
        # Another account's home folder may be closed to this one.
        with suppress(OSError):
            while is_locked(home.server_lock) and time.monotonic() < deadline:
                time.sleep(0.05)

    def disk(self) -> DiskUse:
        """Show what takes the server's disk.

        Returns:
            The `runs` and `datasets`, largest first, and the bytes of the `database`, the `uploads` and what is `free`.
        """
        use: DiskUse = self.call("GET", "/usage/disk")
        return use

    def clean(self, days: float = 7, *, delete: bool = False) -> Cleaning:
        """Find your finished runs' checkpoints but the best, and replaced dataset versions that no run has used.

        Args:
            days: Leave what is younger.
            delete: Delete what is found. Without it, nothing is changed.

        Returns:
            The `runs` and `datasets` concerned, and the `bytes` that this frees.
        """
        cleaning: Cleaning = self.call("POST", "/usage/disk/cleanings", json={"days": days, "delete": delete})
        return cleaning

    def link(self, page: str = "") -> str:
        """Make an address that opens the web UI, signed in. It works for ten minutes.

        Args:
            page: Such as `runs/ID`. By default, the home page.

        Returns:
            The address.
        """
        return f"{self.url}{self.call('POST', '/links', params={'page': page})['path']}"
