"""Sends files to a server in parts. Sending the same files again goes on where that stopped, or sends nothing."""

import hashlib
import io
import os
import socket
import stat
import tarfile
from collections.abc import Callable, Iterator, Mapping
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


class _Piece(NamedTuple):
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
    pieces = [piece for part in parts for piece in part]
    key = hashlib.sha256(repr([(piece.name, piece.stamp) for piece in pieces]).encode()).hexdigest()
    sizes = [sum(piece.size for piece in part) for part in parts]
    request = {"key": key, "machine": socket.gethostname(), "parts": len(parts), "files": len(files)}
    state: Upload = connection.call("POST", "/uploads", json=request | {"bytes": sum(sizes)})
    while (number := state["received"]) < len(parts):
        if on_upload:
            on_upload(sum(sizes[:number]), sum(sizes))
        state = connection.call("PUT", f"/uploads/{state['id']}/{number}", content=_archive(parts[number]))
    return state


def _parts(files: Mapping[str, str | Path], *, at_once: bool) -> list[list[_Piece]]:
    parts: list[list[_Piece]] = []
    room = 0
    for name in sorted(files):
        for piece in _pieces(name, os.fspath(files[name]), at_once=at_once):
            if (weight := piece.size + _HEADER_BYTES + len(os.fsencode(name))) > room:
                parts.append([])
                room = UPLOAD_PART_BYTES
            parts[-1].append(piece)
            room -= weight
    return parts


def _pieces(name: str, path: str, *, at_once: bool) -> Iterator[_Piece]:
    if not os.access(path, os.R_OK):
        # It arrives empty, and an import then names it among the skipped.
        yield _Piece(name, path, stat.S_IFREG, 0, 0, 0, "unreadable")
        return
    status = os.stat(path)  # noqa: PTH116
    is_file = stat.S_ISREG(status.st_mode)
    size, stamp = (status.st_size, _stamp(status)) if is_file else (0, "")
    if (content := Path(path).read_bytes() if is_file and at_once else None) is not None:
        size, stamp = len(content), f"{status.st_mode} {hashlib.sha256(content).hexdigest()}"
    for start in range(0, size or 1, UPLOAD_PART_BYTES):
        end = min(start + UPLOAD_PART_BYTES, size)
        yield _Piece(
            name, path, status.st_mode, status.st_mtime, start, end - start, stamp, content and content[start:end]
        )


def _stamp(status: os.stat_result) -> str:
    # Unlike the time of modification, that of the last change cannot be set back.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _archive(part: list[_Piece]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for piece in part:
            member = tarfile.TarInfo(piece.name)
            member.type = tarfile.DIRTYPE if stat.S_ISDIR(piece.mode) else tarfile.REGTYPE
            member.size, member.mode, member.mtime = piece.size, piece.mode & 0o777, piece.modified
            member.pax_headers = {UPLOAD_OFFSET: str(piece.offset)} if piece.offset else {}
            archive.addfile(member, io.BytesIO((piece.content or _read(piece)) if piece.size else b""))
    return buffer.getvalue()


def _read(piece: _Piece) -> bytes:
    try:
        with Path(piece.path).open("rb") as file:
            content = os.pread(file.fileno(), piece.size, piece.offset)
            if _stamp(os.fstat(file.fileno())) == piece.stamp:
                return content
    except OSError as error:
        raise StokerError(f"Cannot read {piece.path}: {error.strerror}. Check it, and try again.") from None
    raise StokerError(f"{piece.path} changed while it was being sent. Try again when nothing is writing to it.")
