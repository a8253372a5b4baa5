"""What a run may do in the submitted folder itself, which a full path leads to: add files, and change those it added.

The supervisor applies this to each system call. Where the kernel reports none, each of the run's Pythons applies it.
"""

import errno
import fcntl
import json
import os
import stat
import threading
from contextlib import contextmanager, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import IO

_MOST_MESSAGES = 5


def is_under(path: str, folders: "Iterable[str]") -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


class Originals:
    """Every path here is a full one, with no link on the way."""

    def __init__(
        self, project: str, home: str, in_place: "list[str]", record: str, say: "Callable[[str], object]"
    ) -> None:
        """`in_place` is what `share` names. All of the run's processes note what they add in the file `record`."""
        self._project, self._home, self._in_place, self._record, self._say = project, home, in_place, record, say
        # With a stamp once the run has gone to remove it, after which another file of that name is someone else's.
        self._added: dict[str, list[int] | None] = {}
        self._offset = 0
        self._refused: set[str] = set()
        self._renew_lock()
        os.register_at_fork(after_in_child=self._renew_lock)

    def holds(self, path: str) -> bool:
        """Whether it lies in the submitted folder, and not in Stoker's own within that."""
        return is_under(path, [self._project]) and not is_under(path, [self._home])

    def check(self, path: str, *, is_linked: bool, is_removal: bool = False, mode: "int | None" = None) -> None:
        """Judge a change that is about to be made.

        Args:
            path: What is to be changed or made.
            is_linked: It lies in a linked path, where other runs would find whatever was added.
            is_removal: It is to be deleted or renamed.
            mode: For a file that is to be made by opening it. It is then made here, so that only one run can add it.

        Raises:
            OSError: EROFS, if the run may not.
        """
        if not self._is_protected(path):
            return
        if "/__pycache__" in path:
            # Python does without.
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)
        with self._locked() as record:
            stamp = _stamp(path)
            if stamp and path in self._added and self._added[path] in (None, stamp):
                if is_removal or self._added[path]:
                    _note(record, path, stamp if is_removal else None)
                return
            if not stamp and not is_linked:
                with suppress(FileExistsError):
                    if mode is not None and mode & stat.S_IWUSR:
                        os.mknod(path, stat.S_IFREG | stat.S_IMODE(mode))
                    if not is_removal:
                        _note(record, path, None)
                    return
        if len(self._refused) < _MOST_MESSAGES and path not in self._refused:
            self._refused.add(path)
            self._say(
                f"the run may not change {path}, which is its submitter's. By a relative path it would write to "
                "a copy of its own. To write in place, name the file or its folder in share=."
            )
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)

    def note_move(self, old: str, new: str) -> None:
        """Before a rename that was allowed: what the run has put in a folder is its own under the new name too."""
        if self._is_protected(new) and os.path.isdir(old):
            with self._locked() as record:
                for folder, folders, files in os.walk(old):
                    for path in (f"{folder}/{name}" for name in (*folders, *files)):
                        if path in self._added or not self._is_protected(path):
                            _note(record, new + path[len(old) :], None)

    def added(self) -> "list[str]":
        """What the run has added, in this attempt or an earlier one."""
        if not os.path.exists(self._record):
            return []
        with self._locked():
            return list(self._added)

    def is_shared(self, path: str) -> bool:
        """Whether `share` names it, or a folder above it."""
        return is_under(path, self._in_place)

    def _is_protected(self, path: str) -> bool:
        # Programs keep their caches there, whichever folder a run was submitted from.
        is_cache = is_under(os.path.expanduser("~"), [self._project]) and "/." in path[len(self._project) :]
        return self.holds(path) and not is_cache and not self.is_shared(path)

    def _renew_lock(self) -> None:
        # Reentrant, since a signal's handler may write too.
        self._lock = threading.RLock()

    @contextmanager
    def _locked(self) -> "Iterator[IO[bytes]]":
        """The record, read to its end, while the run's other threads and processes wait."""
        with self._lock, open(self._record, "a+b", buffering=0) as record:
            fcntl.lockf(record, fcntl.LOCK_EX)
            record.seek(self._offset)
            for line in record.read().splitlines():
                # A crash may have cut one short.
                with suppress(ValueError):
                    self._added.update([json.loads(line)])
            self._offset = record.tell()
            yield record


def _note(record: "IO[bytes]", path: str, stamp: "list[int] | None") -> None:
    record.write(b"\n" + json.dumps([path, stamp]).encode())


def _stamp(path: str) -> "list[int] | None":
    with suppress(FileNotFoundError, NotADirectoryError):
        status = os.lstat(path)
        return [status.st_ino, 0 if stat.S_ISDIR(status.st_mode) else status.st_mtime_ns]
    return None
