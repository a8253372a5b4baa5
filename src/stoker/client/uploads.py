"""Sends files to a server in parts. Sending the same files again goes on where that stopped, or sends nothing."""

import hashlib
import os
import socket
import stat
import sys
import tarfile
from collections.abc import Callable, Iterator, Mapping
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stoker.client.connection import Connection
from stoker.runtime.errors import StokerError
from stoker.spec.limits import UPLOAD_OFFSET, UPLOAD_PART_BYTES

if TYPE_CHECKING:
    from stoker.api.uploads import Upload

# Hears the bytes that the server has, and their total.
OnUpload = Callable[[int, int], object]
# The most that an archive adds to a file, but for a long name.
_HEADER_BYTES = 2560


class _Chunk(NamedTuple):
    name: str
    path: str
    mode: int
    modified: float
    offset: int
    size: int
    stamp: str
    content: bytes | None = None


def upload(
    connection: Connection, files: Mapping[str, str | Path], on_upload: OnUpload | None = None, *, at_once: bool = False
) -> "Upload":
    """`files` gives each file or empty folder by its name in the upload.

    `at_once` reads them all first, for a few that may be changing, such as a project with a log in it.
    """
    parts = _parts(files, at_once=at_once)
    chunks = [chunk for part in parts for chunk in part]
    key = hashlib.sha256(repr([(chunk.name, chunk.stamp) for chunk in chunks]).encode()).hexdigest()
    sizes = [sum(chunk.size for chunk in part) for part in parts]
    request = {"key": key, "machine": socket.gethostname(), "parts": len(parts), "files": len(files)}
    state: Upload = connection.call("POST", "/uploads", json=request | {"bytes": sum(sizes)})
    while (number := state["received"]) < len(parts):
        if on_upload:
            on_upload(sum(sizes[:number]), sum(sizes))
        try:
            state = connection.call("PUT", f"/uploads/{state['id']}/{number}", content=_archive(parts[number]))
        except KeyboardInterrupt:
            print("\nThe upload stopped. Doing the same again goes on from here.", file=sys.stderr)
            raise
    return state


def _parts(files: Mapping[str, str | Path], *, at_once: bool) -> list[list[_Chunk]]:
    parts: list[list[_Chunk]] = []
    room = 0
    for name in sorted(files):
        for chunk in _chunks(name, os.fspath(files[name]), at_once=at_once):
            if (weight := chunk.size + _HEADER_BYTES + len(os.fsencode(name))) > room:
                parts.append([])
                room = UPLOAD_PART_BYTES
            parts[-1].append(chunk)
            room -= weight
    return parts


def _chunks(name: str, path: str, *, at_once: bool) -> Iterator[_Chunk]:
    if not os.access(path, os.R_OK):
        # It arrives empty, and an import then names it among the skipped.
        yield _Chunk(name, path, stat.S_IFREG, 0, 0, 0, "unreadable")
        return
    status = os.stat(path)  # noqa: PTH116
    is_file = stat.S_ISREG(status.st_mode)
    size, stamp = (status.st_size, _stamp(status)) if is_file else (0, "")
    content = None
    if is_file and at_once:
        with FileIO(path) as file:
            content = file.readall()
        size, stamp = len(content), f"{status.st_mode} {hashlib.sha256(content).hexdigest()}"
    for start in range(0, size or 1, UPLOAD_PART_BYTES):
        end = min(start + UPLOAD_PART_BYTES, size)
        yield _Chunk(
            name, path, status.st_mode, status.st_mtime, start, end - start, stamp, content and content[start:end]
        )


def _stamp(status: os.stat_result) -> str:
    # Unlike the time of modification, that of the last change cannot be set back.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _archive(part: list[_Chunk]) -> bytes:
    blocks = []
    for chunk in part:
        member = tarfile.TarInfo(chunk.name)
        member.type = tarfile.DIRTYPE if stat.S_ISDIR(chunk.mode) else tarfile.REGTYPE
        # A fraction of a second would take a second header, and so twice the time on both sides.
        member.size, member.mode, member.mtime = chunk.size, chunk.mode & 0o777, int(chunk.modified)
        member.pax_headers = {UPLOAD_OFFSET: str(chunk.offset)} if chunk.offset else {}
        content = (chunk.content or _read(chunk)) if chunk.size else b""
        blocks += [member.tobuf(), content, bytes(-chunk.size % tarfile.BLOCKSIZE)]
    return b"".join([*blocks, bytes(2 * tarfile.BLOCKSIZE)])


def _read(chunk: _Chunk) -> bytes:
    try:
        with FileIO(chunk.path) as file:
            content = os.pread(file.fileno(), chunk.size, chunk.offset)
            if _stamp(os.fstat(file.fileno())) == chunk.stamp:
                return content
    except OSError as error:
        raise StokerError(f"Cannot read {chunk.path}: {error.strerror}. Check it, and try again.") from None
    raise StokerError(f"{chunk.path} changed while it was being sent. Try again when nothing is writing to it.")
