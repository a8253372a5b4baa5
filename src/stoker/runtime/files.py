"""Files that survive a crash, and locks that die with their holder."""

from __future__ import annotations

import errno
import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from stoker.runtime.errors import StokerError

_SYNCS_AT_ONCE = 32


def sync(path: str | Path) -> None:
    """Force a file's bytes, or a folder's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2))


def write_text(path: Path, text: str) -> None:
    """Replace `path` whole or not at all. Only the owner can read it."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    aside = Path(name)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)
    sync(path.parent)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def names_in(folder: Path) -> set[str]:
    """What is in a folder now. NFS may go on saying for a minute that a name is absent, but a listing is fresh."""
    try:
        return set(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return set()


def is_there(path: Path) -> bool:
    """For a file that another machine may have just made."""
    return path.name in names_in(path.parent)


def size_now(path: Path) -> int:
    """Of a file that another machine may be writing: NFS asks its server when a file is opened. 0 if there is none."""
    try:
        with path.open("rb", buffering=0) as file:
            return os.fstat(file.fileno()).st_size
    except FileNotFoundError:
        return 0


def require_format(found: int, supported: int, path: Path) -> None:
    if found > supported:
        raise StokerError(
            f"{path} was written by a newer Stoker (format {found}; this one reads up to {supported}). Upgrade Stoker."
        )


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Give `target` the content of a file that never changes, without a second copy where the disk allows."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def sync_all(paths: Iterable[str | Path]) -> None:
    """Syncs that wait together share the file system's commits, which is many times quicker for small files."""
    from concurrent.futures import ThreadPoolExecutor

    waiting = list(paths)
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        shares = (waiting[start::_SYNCS_AT_ONCE] for start in range(min(len(waiting), _SYNCS_AT_ONCE)))
        list(pool.map(lambda share: list(map(sync, share)), shares))


def remove_tree(folder: Path) -> None:
    """As far as it can be removed. A run may have left folders that even their owner may not write to."""
    shutil.rmtree(folder, ignore_errors=True)
    for top, inner, _ in os.walk(folder):
        for path in (Path(top, name) for name in inner):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def is_disk_full(error: BaseException | None) -> bool:
    """Whether an error, or one that caused it, says that a disk or a quota is full."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return True
        # Writers in Rust and C++, such as safetensors, pass on the system's words but not its number.
        if os.strerror(errno.ENOSPC) in str(error):
            return True
        error = error.__cause__ or error.__context__
    return False


def try_lock(path: Path) -> IO[bytes] | None:
    """Lock `path` until the returned file is closed in every process that has it. None if another holds it."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def identities(path: str | Path) -> list[str]:
    """Two processes see the same file if they share one of these: on one machine, or over a network file system."""
    status = Path(path).stat()
    return [f"{status.st_ino}:{status.st_dev}:{boot_id()}", f"{status.st_ino}:{status.st_ctime_ns}"]
