"""What an attempt ran with, and which run a rerun or a fork came from."""

from __future__ import annotations

import math
import platform
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from stoker.runtime.files import names_in, read_json, write_json
from stoker.runtime.folders import AttemptFolder, RunFolder
from stoker.runtime.redaction import masked
from stoker.runtime.repository import read_repository

_INSTALLED = re.compile(r"([\w.]+)-([^-]+)(?:-.*)?\.(?:dist|egg)-info")


def packages_on(path: Iterable[str]) -> dict[str, str]:
    """Versions by name. Installers put both in a folder's name, so no file is opened."""
    found: dict[str, str] = {}
    for folder in filter(None, path):
        for match in filter(None, map(_INSTALLED.fullmatch, sorted(names_in(Path(folder))))):
            found.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), match[2])
    return dict(sorted(found.items()))


def record_own(attempt: AttemptFolder) -> None:
    """For a program that was started by hand, and so has no supervisor or submission to do it."""
    with suppress(OSError):
        script = Path(sys.argv[0] if sys.argv else "")
        is_own = script.is_file() and Path(sys.prefix) not in script.absolute().parents
        git = read_repository(script.parent, [script]) if is_own else read_repository(Path.cwd(), [])
        python = {"python": platform.python_version(), "executable": sys.executable, "packages": packages_on(sys.path)}
        write_json(attempt.provenance_file, {**python, "git": masked(git)})


def last_recorded(run: RunFolder) -> dict[str, Any]:
    """That of its newest attempt which has one."""
    for number in reversed(run.attempt_numbers()):
        with suppress(OSError, ValueError, TypeError):
            return dict(read_json(run.attempt(number).provenance_file))
    return {}


@dataclass(frozen=True)
class Lineage:
    """Of a run that repeats another or goes on from it. It holds all that is needed of that run, which may be gone."""

    # `rerun` or `fork`.
    how: str
    run: str
    # The dotted keys that differ. For the rerun of a fork, also those that the fork changed.
    changes: list[str]
    # The automatic choices to make again. None leaves them open.
    choices: dict[str, Any] | None = None
    # Where its first checkpoint stands.
    step: int | None = None
    epochs_done: float | None = None
    # Python's version and the packages of that run.
    software: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Those that are new in a command's line, params and variables.
    numbers: list[str] = field(default_factory=list)

    def has_changed(self, *keys: str) -> bool:
        """Whether any of these was given, or a key in it, or the section that holds it."""
        pairs = ((f"{key}.", f"{each}.") for key in keys for each in self.changes)
        return any(one.startswith(other) or other.startswith(one) for one, other in pairs)

    def batches_done(self, batches_per_epoch: int) -> int:
        """At its first checkpoint, had the batches always been of this size."""
        return math.floor((self.epochs_done or 0) * batches_per_epoch + 1e-6)

    def write(self, folder: RunFolder) -> None:
        write_json(folder.lineage_file, asdict(self))

    @classmethod
    def read(cls, folder: RunFolder) -> Lineage | None:
        return cls(**read_json(folder.lineage_file)) if folder.lineage_file.exists() else None


def software_in(recorded: dict[str, Any]) -> dict[str, str]:
    return {"Python": recorded["python"], **recorded["packages"]} if recorded.get("python") else {}
