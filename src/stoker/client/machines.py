"""The server and its machines."""

from __future__ import annotations

import time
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
        overview: Overview = self.call("GET", "/overview")
        return overview

    def drain(self, target: str | int) -> Drain:
        """Keep new runs off a machine (by name) or a card (by index or UUID)."""
        drain: Drain = self.call("POST", "/drains", json={"target": str(target), "drained": True})
        return drain

    def undrain(self, target: str | int) -> Drain:
        drain: Drain = self.call("POST", "/drains", json={"target": str(target), "drained": False})
        return drain

    def shutdown(self) -> None:
        """Running attempts go on. A server of this user's own home folder has stopped when this returns."""
        stopped, home = self.call("POST", "/server/shutdown"), Home()
        # Over HTTPS, the server would wait for this connection to say goodbye.
        self.close()
        deadline = time.monotonic() + _STOP_SECONDS
        while stopped["home"] == str(home.path) and is_locked(home.server_lock) and time.monotonic() < deadline:
            time.sleep(0.05)

    def disk(self) -> DiskUse:
        use: DiskUse = self.call("GET", "/usage/disk")
        return use

    def clean(self, days: float = 7, *, delete: bool = False) -> Cleaning:
        """What is spare and older than `days`. Only `delete` removes it."""
        cleaning: Cleaning = self.call("POST", "/usage/disk/cleanings", json={"days": days, "delete": delete})
        return cleaning

    def link(self, page: str = "") -> str:
        """An address that signs a browser in. It works for ten minutes."""
        return f"{self.url}{self.call('POST', '/links', params={'page': page})['path']}"
