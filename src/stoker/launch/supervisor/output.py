"""Carries the programs' output to the log, and keeps a flood from filling the disk."""

import fcntl
import os
import select
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stoker.runtime import disk
from stoker.runtime.redaction import StreamMask

MAX_OUTPUT_BYTES = 100 * 2**20
_PIPE_BYTES = 2**20
# Lines gather in the pipe meanwhile, so that each does not cost a write.
_GATHER_SECONDS = 0.05
# Past the limit, this much of the newest output is kept now and then, and more at the end, where a traceback would be.
_SAMPLE_BYTES, _SAMPLE_SECONDS, _LAST_BYTES = 2048, 10, 64 * 1024


class Relay:
    """Programs write to `inlet`. The log is this process's own standard output.

    Ranks but the first turn to a second pipe, whose lines `listener` does not get.
    """

    def __init__(self, folder: Path, secrets: list[str]) -> None:
        self._folder = folder
        self.listener: Callable[[bytes], None] | None = None
        self._outlet, self.inlet = os.pipe()
        other_outlet, self._other_inlet = os.pipe()
        self._masks = {outlet: StreamMask(secrets) for outlet in (self._outlet, other_outlet)}
        # By which another process can open them.
        self.paths = [f"/proc/{os.getpid()}/fd/{inlet}" for inlet in (self.inlet, self._other_inlet)]
        # A user's pipes have a limit in all. The usual size only makes a flood wait.
        with suppress(OSError):
            fcntl.fcntl(self.inlet, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._written = self._checked = self._held_back = 0
        self._why_held: str | None = None
        self._newest = b""
        self._sampled_at = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Returns once all that was written is in the log."""
        self._closing.set()
        os.close(self.inlet)
        os.close(self._other_inlet)
        # A program may have handed its output to a process outside the attempt, such as a terminal multiplexer.
        self._thread.join(timeout=5)

    def _carry(self) -> None:
        outlets, has_ranks = list(self._masks), False
        while outlets:
            size = 0
            for outlet in select.select(outlets, [], [], _SAMPLE_SECONDS if self._held_back else None)[0]:
                if data := os.read(outlet, _PIPE_BYTES):
                    self._pass_on(outlet, self._masks[outlet].take(data))
                    size, has_ranks = size + len(data), has_ranks or outlet != self._outlet
                else:
                    self._pass_on(outlet, self._masks[outlet].held)
                    outlets.remove(outlet)
            # Lines that gathered in two pipes would lose their order.
            if self._why_held or (size < 4096 and not has_ranks):
                self._closing.wait(_GATHER_SECONDS)
            if self._held_back and time.monotonic() - self._sampled_at >= _SAMPLE_SECONDS:
                self._sample(_SAMPLE_BYTES)
                self._check()
        self._sample(_LAST_BYTES)

    def _pass_on(self, outlet: int, data: bytes) -> None:
        self._take(data)
        if self.listener and outlet == self._outlet:
            self.listener(data)

    def _take(self, data: bytes) -> None:
        if self._why_held:
            self._held_back += len(data)
            self._newest = (self._newest + data[-_LAST_BYTES:])[-_LAST_BYTES:]
            return
        _write(data)
        self._written += len(data)
        if self._written - self._checked >= _PIPE_BYTES // 4:
            self._check()

    def _check(self) -> None:
        before, self._checked = self._why_held, self._written
        if self._written >= MAX_OUTPUT_BYTES:
            self._why_held = f"this attempt has printed {MAX_OUTPUT_BYTES >> 20} MB, which is the limit"
        else:
            self._why_held = "the disk is nearly full" if disk.is_full(self._folder) else None
        if self._why_held and not before:
            self._sampled_at = time.monotonic()
            said = f"{self._why_held}, so the log keeps {_SAMPLE_BYTES >> 10} KB every {_SAMPLE_SECONDS} seconds"
            _write(f"\nstoker: {said}.\n".encode())

    def _sample(self, most: int) -> None:
        kept = self._newest[-most:]
        if left_out := self._held_back - len(kept):
            _write(f"\nstoker: {left_out:,} bytes of output are left out here.\n".encode())
        _write(kept)
        self._held_back, self._newest, self._sampled_at = 0, b"", time.monotonic()


def _write(data: bytes) -> None:
    # On a full disk, the program goes on without its log.
    with suppress(OSError):
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]
