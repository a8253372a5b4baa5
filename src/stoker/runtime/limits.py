"""How much one attempt may record. A run that passes a limit trains on, and is told once what is left out."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Callable

from stoker.runtime import disk
from stoker.runtime.errors import StokerError

MAX_NAME_LENGTH = 250
MAX_METRICS = 5000
MAX_POINTS = 100_000_000
MAX_PHASES = 100_000
MAX_TEXTS = MAX_TEXT_LENGTH = 10_000
MAX_TABLES_BYTES = 100 * 2**20
MAX_IMAGES = 50_000
MAX_IMAGE_BYTES = 2 * 2**30
TOO_MANY_METRICS = (
    f"A run may have up to {MAX_METRICS:,} metrics, so new names are no longer recorded. "
    "Keep numbers such as the step out of the names."
)
_RATION_SECONDS = 10
_POINTS_BETWEEN_CHECKS = 50_000


def require_short(name: str) -> None:
    if len(name) > MAX_NAME_LENGTH:
        raise StokerError(
            f"A name may have up to {MAX_NAME_LENGTH} characters, but {name[:40]!r}... has {len(name):,}."
        )


class Allowance:
    def __init__(self, folder: Path, tell: Callable[[str], None]) -> None:
        self._folder, self._tell = folder, tell
        self.names: set[str] = set()
        self._points = self._phases = self._table_bytes = self._images = self._image_bytes = 0
        self._media: Counter[str] = Counter()
        self._check_at = _POINTS_BETWEEN_CHECKS
        # When each metric was last let through, while they are rationed.
        self._rationed: dict[str, float] | None = None
        self._told: set[str] = set()

    def points(self, values: Mapping[str, float]) -> Mapping[str, float]:
        """Those that may be recorded."""
        if not self.names.issuperset(values):
            values = {name: value for name, value in values.items() if name in self.names or self._admit(name)}
        self._points += len(values)
        if self._points > self._check_at:
            self._check()
        if self._rationed is not None:
            now, last = time.time(), self._rationed
            values = {name: value for name, value in values.items() if now - last.get(name, 0) >= _RATION_SECONDS}
            last.update(dict.fromkeys(values, now))
            self._check_at = min(self._check_at, self._points) if values else self._check_at
        return values

    def takes_phase(self) -> bool:
        self._phases += 1
        return self._phases <= MAX_PHASES or self._refuse(f"Phases past the first {MAX_PHASES:,} are not recorded.")

    def takes_media(self, kind: str, content: Mapping[str, Any]) -> bool:
        """For a text, a table or a histogram, which the database holds."""
        self._media[kind] += 1
        if self._media[kind] > MAX_TEXTS:
            return self._refuse(f"{kind.title()}s past the first {MAX_TEXTS:,} are not recorded.")
        if kind != "table":
            return True
        self._table_bytes += len(json.dumps(content))
        return self._table_bytes <= MAX_TABLES_BYTES or self._refuse(
            f"Tables past the first {MAX_TABLES_BYTES >> 20} MB are not recorded."
        )

    def takes_image(self, size: int) -> bool:
        if disk.is_full(self._folder):
            return self._refuse("The disk is nearly full, so images are not recorded until there is room.")
        self._images, self._image_bytes = self._images + 1, self._image_bytes + size
        return (self._images <= MAX_IMAGES and self._image_bytes <= MAX_IMAGE_BYTES) or self._refuse(
            f"An attempt may log up to {MAX_IMAGES:,} images and {MAX_IMAGE_BYTES >> 30} GB, so no more are recorded."
        )

    def _admit(self, name: str) -> bool:
        require_short(name)
        if len(self.names) >= MAX_METRICS:
            return self._refuse(TOO_MANY_METRICS)
        self.names.add(name)
        return True

    def _check(self) -> None:
        self._check_at = self._points + _POINTS_BETWEEN_CHECKS
        if self._points > MAX_POINTS:
            why = f"This attempt has logged {MAX_POINTS:,} points, which is the limit"
        elif disk.is_full(self._folder):
            why = "The disk is nearly full"
        else:
            self._rationed = None
            return
        self._rationed = self._rationed or {}
        self._refuse(f"{why}, so each metric keeps only one point every {_RATION_SECONDS} seconds.")

    def _refuse(self, message: str) -> bool:
        if message not in self._told:
            self._told.add(message)
            self._tell(message)
        return False
