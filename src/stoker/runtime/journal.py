"""An append-only file of checksummed records, with one writer.

Each line is `crc32 json`. A reader stops at the first line that is not whole, so a torn tail is never read.
A record's `series` holds each metric's steps, milliseconds and values in turn. In the file they are doubles in base64,
since spelling numbers out would take longer than all the rest of logging.
"""

from __future__ import annotations

import json
import mmap
import os
import threading
import time
import zlib
from array import array
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from stoker.runtime.files import require_format, sync

JOURNAL_FORMAT = 1
# Past this many waiting points the caller writes them itself, which bounds both memory and a record's size.
BUFFERED_POINTS = 20_000
_PAUSE_FOR_EACH_METRIC = 50e-6
_LONGEST_LINE = 16 * 2**20

Record = dict[str, Any]


def read_journal(path: Path, offset: int = 0) -> Iterator[tuple[Record, int]]:
    """Yield each whole record after `offset`, with the offset of its end."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        file.seek(offset)
        while record := _decode(line := file.readline(_LONGEST_LINE)):
            if record["kind"] == "journal" and isinstance(record.get("format"), int):
                require_format(record["format"], JOURNAL_FORMAT, path)
            offset += len(line)
            yield record, offset


def pack_series(series: Mapping[str, Sequence[float]]) -> dict[str, str]:
    return {name: b64encode(array("d", flat)).decode() for name, flat in series.items()}


def unpack_series(packed: Mapping[str, str]) -> dict[str, array[float]]:
    return {name: array("d", b64decode(text)) for name, text in packed.items()}


def _decode(line: bytes) -> Record | None:
    body = line[9:-1]
    if not body or line[-1:] != b"\n" or line[:9] != _checksum(body):
        return None
    try:
        record = json.loads(body)
        if "series" in record:
            record["series"] = unpack_series(record["series"])
        return record if isinstance(record["kind"], str) else None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None


def _checksum(body: bytes) -> bytes:
    return b"%08x " % zlib.crc32(body)


def _end_of_last_line(descriptor: int) -> int:
    """Found from the end, since the server frees the part that it has read."""
    if not os.fstat(descriptor).st_size:
        return 0
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(b"\n") + 1


class Journal:
    """Buffers points and events in order. Nothing reaches the file until `flush`."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        sync(path.parent)
        # An attempt may run several programs in turn; each goes on after the last whole record.
        self._written = _end_of_last_line(self._descriptor)
        os.ftruncate(self._descriptor, self._written)
        self._end = self._written
        self._series: defaultdict[str, list[float]] = defaultdict(list)
        self._points = 0
        self._lines: list[bytes] = []
        # Two locks, so that logging never waits for the disk. Reentrant, since signal handlers may log.
        self._buffer_lock = threading.RLock()
        self._file_lock = threading.RLock()
        self.is_new = not self._written
        if self.is_new:
            self.event("journal", format=JOURNAL_FORMAT)

    def points(self, values: Mapping[str, float], step: int, at: float | None = None) -> None:
        milliseconds = round((time.time() if at is None else at) * 1000)
        with self._buffer_lock:
            for name, value in values.items():
                self._series[name].extend((step, milliseconds, value))
            self._points += len(values)
        if self._points > BUFFERED_POINTS:
            # The server's work grows with the number of metrics, and a flood of thousands must not outrun it.
            time.sleep(_PAUSE_FOR_EACH_METRIC * len(self._series))
            self.flush()

    def event(self, kind: str, **fields: Any) -> int:
        """Add an event after all points so far, and return the offset at which it ends."""
        with self._buffer_lock:
            self._encode_points()
            self._encode({"kind": kind, "time": time.time(), **fields})
            return self._end

    def flush(self) -> None:
        """Write what is buffered. After an error, the next call writes the same bytes at the same place."""
        with self._file_lock:
            with self._buffer_lock:
                self._encode_points()
            while self._lines:
                done = os.pwrite(self._descriptor, self._lines[0], self._written)
                self._written += done
                self._lines[0] = self._lines[0][done:]
                if not self._lines[0]:
                    del self._lines[0]

    def sync(self) -> None:
        self.flush()
        os.fsync(self._descriptor)

    def close(self) -> None:
        try:
            self.sync()
        finally:
            os.close(self._descriptor)

    def _encode_points(self) -> None:
        if self._series:
            series, self._series, self._points = self._series, defaultdict(list), 0
            self._encode({"kind": "points", "series": series})

    def _encode(self, record: Record) -> None:
        if "series" in record:
            record["series"] = pack_series(record["series"])
        # Text that is not Unicode, such as an odd file name in an error, could not be stored or shown later.
        body = json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
        line = _checksum(body) + body + b"\n"
        self._lines.append(line)
        self._end += len(line)
