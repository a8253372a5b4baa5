"""Which files count as images, and which are an operating system's litter."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stoker.datasets.sources.confinement import require_allowed
from stoker.runtime.errors import NotFoundError, StokerError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"),
    *(".tif", ".tiff", ".bmp", ".gif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm"),
    *(".dcm", ".dicom", ".ima"),
)
DICOM_MARK = slice(128, 132)
# Scanners write names such as IM0001 and 1.2.840.10008.17, with no suffix.
_BARE_NAME = re.compile(r"[^.]*\d[^.]*|.*\.\d+")
_JUNK = {
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("thumbs.db", "desktop.ini"),
}


# Tells the names that a walk need not look at.
Skips = Callable[[str], bool] | None


class File(NamedTuple):
    path: str
    """From the top of the source, with forward slashes."""
    location: str
    """Where its store finds the bytes."""
    size: int
    stamp: str
    """Changes when the file does."""


def is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in _JUNK


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def has_bare_name(path: str) -> bool:
    return bool(_BARE_NAME.fullmatch(path.rpartition("/")[2]))


def may_be_image(path: str) -> bool:
    return is_image(path) or has_bare_name(path)


def is_marked_dicom(file: str | bytes) -> bool:
    """`file` is a path, or the bytes."""
    if isinstance(file, bytes):
        return file[DICOM_MARK] == b"DICM"
    try:
        with open(file, "rb") as stream:  # noqa: PTH123
            return is_marked_dicom(stream.read(DICOM_MARK.stop))
    except OSError:
        return False


def find_images(path: Path) -> Iterator[Path]:
    """The images under a folder, in sorted order. A file that is named outright is taken whatever its suffix."""
    require_allowed(str(path))
    if path.is_dir():
        for file in walk(str(path)):
            if is_image(file.path) or (has_bare_name(file.path) and is_marked_dicom(file.location)):
                yield Path(file.location)
    elif path.exists():
        yield path
    else:
        raise NotFoundError(f"{path} does not exist. Give an image or a folder of images.")


def describe(path: str, location: str, status: os.stat_result) -> File:
    # Unpacking an archive sets the time of modification, but not that of the last change. The latter also moves when
    # the permissions are mended, so a file that was skipped for them is tried again.
    return File(path, location, status.st_size, f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}")


def walk(
    folder: str, prefix: str = "", above: tuple[str, ...] = (), *, skips: Skips = None, deep: bool = True
) -> Iterator[File]:
    """Every file under `folder` that is not junk, in sorted order. Links are followed, but not in circles."""
    require_allowed(folder)
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        # Plain strings: building a Path for each of a million files would take longer than its stat.
        for name in sorted(os.listdir(folder)):  # noqa: PTH208
            if is_junk(name) or (skips and skips(name)):
                continue
            location = f"{folder}/{name}"
            status = os.lstat(location)
            if stat.S_ISLNK(status.st_mode):
                require_allowed(location)
                # A broken link is listed, so that import names it.
                with suppress(OSError):
                    status = os.stat(location)  # noqa: PTH116
            if stat.S_ISDIR(status.st_mode):
                yield from walk(location, f"{prefix}{name}/", (*above, real), skips=skips) if deep else ()
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield describe(prefix + name, location, status)
    except OSError as error:
        raise StokerError(
            f"Cannot list {error.filename}: {error.strerror}. Let the user who runs Stoker read it, or move it away."
        ) from None
