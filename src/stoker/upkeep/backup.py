"""A backup is a folder laid out like the home, with a list of its files and their checksums that is written last."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISDIR, S_ISLNK

import stoker
from stoker.runtime.errors import ConflictError, NotFoundError, StokerError
from stoker.runtime.files import link_or_copy, read_json, require_format, write_json
from stoker.runtime.folders import Home
from stoker.upkeep.snapshot import snapshot

BACKUP_FORMAT = 1
MANIFEST = "stoker-backup.json"
_BLOCK = 2**20
_HOLE = bytes(_BLOCK)

Progress = Callable[[int, int], object]


def back_up(home: Home, target: Path, progress: Progress) -> tuple[int, int]:
    """Returns how many files and bytes it holds."""
    target = target.expanduser().resolve()
    if not home.database.exists():
        raise NotFoundError(f"{home.path} holds no server's files. Check STOKER_HOME.")
    if target.is_relative_to(home.path):
        raise StokerError(f"{target} is inside the folder to back up. Name one elsewhere, best on another disk.")
    with _filled(target), snapshot(home) as still:
        digests, total = _copy_tree(still, target, progress, lambda link: link)
        os.sync()
        about = {"format": BACKUP_FORMAT, "version": stoker.__version__, "time": time.time(), "home": str(home.path)}
        write_json(target / MANIFEST, about | {"files": digests})
    return len(digests), total


def restore(source: Path, home: Home, progress: Progress) -> tuple[int, int]:
    source = source.expanduser().resolve()
    try:
        manifest = read_json(source / MANIFEST)
    except (OSError, ValueError):
        raise NotFoundError(f"{source} is not a whole backup: it has no readable {MANIFEST}.") from None
    require_format(manifest["format"], BACKUP_FORMAT, source)
    if home.path.is_relative_to(source):
        raise StokerError(f"{home.path} is inside the backup. Set STOKER_HOME to a folder elsewhere.")

    def moved(link: Path) -> Path:
        # A link that a run has borrowed starts with two slashes, and must go on doing so.
        old, new = (Path(link.root + str(top).lstrip("/")) for top in (manifest["home"], home.path))
        return new / link.relative_to(old) if link.root and link.is_relative_to(old) else link

    with _filled(home.path), home.starter_lock.open("ab") as starting, home.server_lock.open("ab") as serving:
        # No server may start on half a home. A command that would start one waits.
        fcntl.flock(starting, fcntl.LOCK_EX)
        fcntl.flock(serving, fcntl.LOCK_EX)
        digests, total = _copy_tree(source, home.path, progress, moved)
        if damaged := [name for name, digest in manifest["files"].items() if digests.get(name) != digest]:
            raise StokerError(
                f"The backup is damaged: {len(damaged):,} of its files, such as {damaged[0]}, are missing or changed. "
                "Nothing was restored."
            )
        os.sync()
    return len(digests), total


@contextmanager
def _filled(folder: Path) -> Iterator[None]:
    """Unless the block fills it whole, it is left empty."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ConflictError(f"{folder} is not empty, and nothing is overwritten. Move it aside, or use another.")
        try:
            folder.chmod(0o700)
            yield
        except BaseException:
            for path in folder.iterdir():
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            raise
    except OSError as error:
        raise StokerError(f"Could not copy to {folder}: {error}. Nothing is left there.") from None


def _copy_tree(
    source: Path, target: Path, progress: Progress, relink: Callable[[Path], Path]
) -> tuple[dict[str, str], int]:
    """Each file's checksum by its name, and the bytes in all."""
    # Plain strings: building paths would take longer than copying small files.
    paths = (f"{top}/{name}" for top, folders, files in os.walk(source) for name in (*folders, *files))
    statuses = {path.removeprefix(f"{source}/"): os.lstat(path) for path in paths}
    statuses.pop(MANIFEST, None)
    total = sum({each.st_ino: each.st_size for each in statuses.values() if not S_ISDIR(each.st_mode)}.values())
    digests: dict[str, str] = {}
    # A sweep's runs share their inputs, and so should their copies.
    first_names: dict[int, str] = {}
    done = 0
    for name, status in statuses.items():
        if S_ISLNK(status.st_mode):
            (target / name).symlink_to(relink((source / name).readlink()))
        elif S_ISDIR(status.st_mode):
            (target / name).mkdir(mode=0o700)
            continue
        elif (first := first_names.setdefault(status.st_ino, name)) != name:
            link_or_copy(target / first, target / name)
            digests[name] = digests[first]
            continue
        else:
            digests[name] = _copy_file(f"{source}/{name}", f"{target}/{name}")
        progress(done := done + status.st_size, total)
    return digests, total


def _copy_file(source: str, target: str) -> str:
    digest = hashlib.sha256()
    with open(source, "rb") as reading, open(target, "wb") as writing:  # noqa: PTH123
        status = os.fstat(reading.fileno())
        while block := reading.read(_BLOCK):
            digest.update(block)
            # A journal's freed start stays free.
            writing.write(block) if block != _HOLE else writing.seek(_BLOCK, os.SEEK_CUR)
        writing.truncate()
        os.fchmod(writing.fileno(), status.st_mode & 0o700)
    # By this time a run's own code is told from what it wrote.
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    return digest.hexdigest()
