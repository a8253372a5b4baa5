"""Keeps what earlier attempts saved, when a program that has started over is about to overwrite or delete it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from stoker.launch.workspace import links
from stoker.launch.workspace.written import files_under, written
from stoker.runtime.folders import AttemptFolder, Flag

_LARGE_BYTES = 10 * 2**20


class EarlierFiles:
    def __init__(self, attempt: AttemptFolder, in_place: Sequence[str], say: Callable[[str], None]) -> None:
        """`in_place` are the paths outside the run's folder that it writes to."""
        self._attempt, self._say, self._has_said = attempt, say, False
        self._folder = attempt.run.earlier / f"attempt-{attempt.number - 1}"
        # By device and inode, so that a file is still known after it was renamed.
        self._names: dict[tuple[int, int], tuple[str, Path]] = {}
        if attempt.number > 1:
            for name, path in (*written(attempt.run).items(), *self._written_in(in_place)):
                with suppress(FileNotFoundError):
                    self._names[_identity(path)] = name, path
            self._drop_superseded()

    def keep(self, path: str, *, is_leaving: bool) -> None:
        """Before the file is written over, or before it leaves its name, for which a hard link is enough."""
        if not self._names or not os.path.exists(path) or (inode := _identity(path)) not in self._names:
            return
        if is_leaving and os.path.islink(path):
            return
        with links.locked(self._attempt.run):
            if inode not in self._names:
                return
            name = self._names[inode][0]
            if not (kept := self._folder / name).exists():
                kept.parent.mkdir(parents=True, exist_ok=True)
                (aside := self._attempt.path / ".keeping").unlink(missing_ok=True)
                is_own = os.lstat(path).st_nlink == 1 and path.startswith(f"{self._attempt.run.path}/")
                os.link(path, aside) if is_leaving and is_own else links.copy_file(path, aside)
                aside.rename(kept)
            del self._names[inode]
        if not self._has_said:
            self._has_said = True
            self._say(
                f"this attempt replaces {name}, which an earlier one saved. "
                f"`stoker get` has what it replaces under earlier/{self._folder.name}/."
            )

    def forget(self, paths: Iterable[Path]) -> None:
        """These may be replaced, since the program goes on from them."""
        for path in paths:
            with suppress(FileNotFoundError):
                self._names.pop(_identity(path), None)

    def keep_all(self) -> None:
        """For where writes cannot be seen coming."""
        self._has_said = True
        for _, path in list(self._names.values()):
            self.keep(str(path), is_leaving=False)

    def _written_in(self, tops: Sequence[str]) -> Iterator[tuple[str, Path]]:
        with suppress(FileNotFoundError):
            began = self._attempt.run.attempt(1).launch_file.stat().st_mtime_ns
            for top in map(Path, tops):
                for path in [top] if top.is_file() else (path for _, path in files_under(top, as_work=True)):
                    with suppress(FileNotFoundError):
                        if path.stat().st_mtime_ns >= began:
                            yield f"shared{path}", path

    def _drop_superseded(self) -> None:
        """An attempt that went on from a checkpoint did not start over, and a run may be preempted many times."""
        run = self._attempt.run
        for number in range(1, self._attempt.number - 1):
            if run.attempt(number + 1).flag(Flag.EXPECTS_CHECKPOINT).exists():
                for _, path in files_under(run.earlier / f"attempt-{number}"):
                    with suppress(FileNotFoundError):
                        if path.stat().st_size > _LARGE_BYTES:
                            path.unlink()


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
