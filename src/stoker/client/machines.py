"""The server and its machines."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stoker.client.connection import Connection

if TYPE_CHECKING:
    from stoker.api.machines import Drain, Overview
    from stoker.api.usage import Cleaning, DiskUse


class MachineCalls(Connection):
    def top(self) -> Overview:
        overview: Overview = self.call("GET", "/overview")
        return overview

    def drain(self, target: str | int, *, drained: bool = True) -> Drain:
        """Keep new runs off a machine (by name) or a card (by index or UUID), or let them back on."""
        drain: Drain = self.call("POST", "/drains", json={"target": str(target), "drained": drained})
        return drain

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
