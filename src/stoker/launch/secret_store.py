"""People's secrets. They lie beside the runs, which every machine of a cluster sees, and outside any backup."""

import hashlib
import json
import threading
from base64 import b64decode, b64encode
from collections.abc import Mapping
from pathlib import Path

from stoker.runtime.files import write_text
from stoker.runtime.folders import Home

_changing = threading.Lock()


class Secrets:
    """One set of variables: a person's, or those that `-e` gave to a run or a sweep."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of_user(cls, home: Home, name: str) -> "Secrets":
        return cls(home.secrets / f"user-{hashlib.sha256(name.encode()).hexdigest()[:32]}")

    @classmethod
    def of_webhook(cls, home: Home, name: str) -> "Secrets":
        """A person's webhook, as `url` and its latest `problem`. No run gets these."""
        return cls(cls.of_user(home, name).path.with_suffix(".webhook"))

    @classmethod
    def of_submission(cls, home: Home, run_or_sweep: str) -> "Secrets":
        return cls(home.secrets / run_or_sweep)

    def read(self) -> dict[str, str]:
        try:
            return dict(json.loads(b64decode(self.path.read_bytes())))
        except FileNotFoundError:
            return {}

    def change(self, values: Mapping[str, str | None]) -> None:
        """Set these variables, and remove those that are None."""
        with _changing:
            if kept := {name: value for name, value in {**self.read(), **values}.items() if value is not None}:
                self.path.parent.mkdir(mode=0o700, exist_ok=True)
                # No protection, which only the file's mode gives; it keeps a search of the runs from printing them.
                write_text(self.path, b64encode(json.dumps(kept).encode()).decode())
            else:
                self.forget()

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)
