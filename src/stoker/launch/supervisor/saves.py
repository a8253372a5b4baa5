"""Tells a program that is slowly saving from one that is stuck, or that has ignored a stop."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from stoker.launch.workspace.written import files_under
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.folders import AttemptFolder, Flag

# One that was under way at the request, and one in answer to it.
_MOST_CHECKPOINTS = 2
_LONGEST_SECONDS = 3600
# The heartbeat of the call that answered a stop comes a moment after the answer.
_HEARTBEAT_LAG = 1.0


class SaveWatch:
    """Made when an attempt is asked to stop, and again when it answers.

    Args:
        attempt: The one that is stopping.
        folders: Where its program may save by itself.
        is_terminated: It was sent SIGTERM, and so has no way to answer.
    """

    def __init__(self, attempt: AttemptFolder, folders: Iterable[str], *, is_terminated: bool) -> None:
        self._attempt, self._folders = attempt, list(map(Path, folders))
        self._open_at_signal = self._open_for_writing() if is_terminated else None
        self._opened_since: set[Path] = set()
        self._shards: set[Path] = set()
        self._checkpoints = Checkpoints(attempt.run.checkpoints)
        self._last_serial = self._checkpoints.newest_serial() + _MOST_CHECKPOINTS
        self._until = time.monotonic() + _LONGEST_SECONDS
        self._seen = self._written()

    def has_advanced(self) -> bool:
        """Whether a save has made progress since the last call."""
        if self._open_at_signal is not None:
            # Only once, or a program that ignores the signal could go from one file to the next.
            self._opened_since, self._open_at_signal = self._open_for_writing() - self._open_at_signal, None
        before, self._seen = self._seen, self._written()
        if time.monotonic() > self._until or self._checkpoints.newest_serial() > self._last_serial:
            return False
        return bool(self._seen - before) or self._attempt.has(Flag.COMMITTING) or self._has_new_shard()

    def _written(self) -> set[tuple[Path, int, int]]:
        paths = _under(self._checkpoints.path) | self._opened_since
        if self._has_left_training():
            # It may save in a place of its own.
            paths |= self._open_for_writing() | (_under(self._attempt.run.output) - _logs())
        return _states(paths)

    def _open_for_writing(self) -> set[Path]:
        files = {path for path, _, mode in open_files() if mode != "r"}
        return {path for path in files if not path.is_relative_to(self._attempt.path)} - _logs()

    def _has_new_shard(self) -> bool:
        """A save in many files may have none open just now. Each counts once, since a log may be reopened for ever."""
        if not self._has_left_training():
            return False
        answered = self._attempt.flag(Flag.ACKNOWLEDGED).stat().st_mtime_ns
        files = {path for folder in self._folders for _, path in files_under(folder, as_work=True)}
        new = {path for path, _, modified in _states(files - self._shards - _logs()) if modified >= answered}
        self._shards |= new
        return bool(new)

    def _has_left_training(self) -> bool:
        try:
            answered = self._attempt.flag(Flag.ACKNOWLEDGED).stat().st_mtime
        except FileNotFoundError:
            return False
        heartbeat = self._attempt.flag(Flag.HEARTBEAT)
        return not heartbeat.exists() or heartbeat.stat().st_mtime < answered + _HEARTBEAT_LAG


def _under(folder: Path) -> set[Path]:
    paths: set[Path] = set()
    # A save renames and removes folders meanwhile.
    with suppress(OSError):
        paths.update(folder.rglob("*"))
    return paths


def _logs() -> set[Path]:
    """They grow too, but they are appended to or are a program's output."""
    return {path for path, fd, mode in open_files() if mode.startswith("a") or fd <= 2}


def open_files() -> list[tuple[Path, int, str]]:
    """The path, descriptor and mode of each file that the attempt's programs have open."""
    files = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            files += [(Path(file.path), file.fd, file.mode) for file in child.open_files()]
    return files


def _states(paths: Iterable[Path]) -> set[tuple[Path, int, int]]:
    states = set()
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            states.add((path, status.st_size, status.st_mtime_ns))
    return states
