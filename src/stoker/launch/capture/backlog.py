"""Output that waits to be read for curves. The program never waits for that: in a flood, the oldest is passed over."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterator

_MOST_BYTES = 8 * 2**20
_LONGEST_LINE = 16 * 2**10
# Keras rubs a line out with backspaces.
_BREAKS = re.compile(rb"[\r\n\x08]+")


class Backlog:
    def __init__(self) -> None:
        self._chunks: deque[tuple[bytes, float]] = deque()
        self._size = 0
        self._lock = threading.Lock()
        self._lines: deque[bytes] = deque()
        self._unfinished = b""
        self._has_gap = self._is_closed = False
        self.has_skipped = False
        # When the line that was last given out was printed.
        self.time = 0.0

    def append(self, data: bytes) -> None:
        """From any thread."""
        with self._lock:
            if self._is_closed:
                return
            self._chunks.append((data, time.time()))
            self._size += len(data)
            while self._size > _MOST_BYTES:
                self._size -= len(self._chunks.popleft()[0])
                self._has_gap = self.has_skipped = True

    def lines(self) -> Iterator[str]:
        """Those that are whole. It may be left at any point, and asked again."""
        while self._lines or self._split_next():
            if self._lines and 0 < len(line := self._lines.popleft()) <= _LONGEST_LINE:
                yield line.decode(errors="replace")

    def close(self) -> None:
        """Keep nothing more."""
        with self._lock:
            self._chunks, self._lines, self._is_closed = deque(), deque(), True

    def skip_to_end(self) -> None:
        """Leave only the last few lines, which hold the final figures."""
        with self._lock:
            rest = b"\n".join([*self._lines, self._unfinished]) + b"".join(data for data, _ in self._chunks)
            self._chunks, self._lines = deque([(rest[-_LONGEST_LINE:], time.time())]), deque()
            self._has_gap = self.has_skipped = len(rest) > _LONGEST_LINE
            self._unfinished = b""

    def _split_next(self) -> bool:
        with self._lock:
            if not self._chunks:
                return False
            (data, self.time), has_gap, self._has_gap = self._chunks.popleft(), self._has_gap, False
            self._size -= len(data)
        *whole, unfinished = _BREAKS.split(self._unfinished + data)
        self._lines.extend(whole[has_gap:])
        self._unfinished = unfinished[: _LONGEST_LINE + 1]
        return True
