"""Zip and tar archives. Their images are copied end to end into one file, so no member's name ever reaches a disk."""

import io
import lzma
import os
import posixpath
import re
import sqlite3
import stat
import tarfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, cast

from stoker.datasets.names import shown
from stoker.datasets.sources.encodings import OEM, encoding_note, guess_encoding
from stoker.datasets.sources.stores import Store
from stoker.datasets.sources.walk import File, Skips, is_junk, may_be_image
from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_disk_full

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
GIB = 1 << 30
MOST_MEMBERS = 5_000_000
LARGEST_MEMBER = 2 * GIB
LARGEST_TOTAL = 500 * GIB
# Images hardly compress. An archive past FREE_GROWTH that swells more than this is a bomb or a mistake.
MOST_GROWTH = 100
FREE_GROWTH = GIB // 4
_LONGEST_LINK = 4096
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_UNPACK_IT = "Unpack it yourself and import the folder."
_UTF8_FLAG = 0x800
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS members (name BLOB PRIMARY KEY, link, location, size, stamp) WITHOUT ROWID;
"""
_LISTED = """SELECT member.name, coalesce(target.location, '0:0'), coalesce(target.size, 0), target.stamp
FROM members member LEFT JOIN members target ON target.name = coalesce(member.link, member.name)"""


class ArchiveError(StokerError):
    """The archive itself is refused, whatever it holds."""


class _Member(NamedTuple):
    name: str
    size: int
    link: str | None
    """For a link, its target from the top of the archive."""
    open: Callable[[], IO[bytes] | None]


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, which would lose images without a word."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_StrictHeader":
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from None


class Archive:
    """Its members, as files under its own path. It is unpacked once, when it is first asked.

    Args:
        store: Where the archive is.
        file: The archive.
        scratch: A folder for the copies.
        keeps: Tells the members to copy, by name. The others are listed as empty.
        encoding: That of a zip's names, where they are not UTF-8. By default it is guessed.
    """

    def __init__(
        self,
        store: Store,
        file: File,
        scratch: Path,
        keeps: Callable[[str], bool] = may_be_image,
        encoding: str | None = None,
    ) -> None:
        self._store, self._file, self._keeps, self._encoding = store, file, keeps, encoding
        self._contents = scratch / "archive"
        self._members = self._bytes = 0
        self.notes: list[str] = []

    def walk(self, folder: str, *, skips: Skips = None, deep: bool = True) -> Iterator[File]:
        inner = f"{folder}/".removeprefix(f"{self._file.path}/") if folder.startswith(self._file.path) else ""
        for row in self._index.execute(f"{_LISTED} ORDER BY member.name"):
            if (file := _describe(*row)).path.startswith(inner):
                path = file.path.removeprefix(inner)
                if (deep or "/" not in path) and not (skips and skips(posixpath.basename(path))):
                    yield file._replace(path=path)

    def find(self, location: str) -> File | None:
        top, _, name = location.partition(f"{self._file.path}/")
        row = self._index.execute(f"{_LISTED} WHERE member.name = ?", (_sort_key(_normal(name)),)).fetchone()
        return _describe(*row) if row and not top else None

    def open(self, location: str) -> BinaryIO:
        return io.BytesIO(cast(bytes, self.fetch([location])[0]))

    @cached_property
    def _index(self) -> sqlite3.Connection:
        # On disk, since a million names would not be a small list.
        members = sqlite3.connect(self._contents.with_suffix(".sqlite"), check_same_thread=False)
        weakref.finalize(self, members.close)
        members.executescript(_SCHEMA)
        with members:
            members.executemany("INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?, ?)", self._unpack())
        return members

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        with self._contents.open("rb") as contents:
            spans = (location.split(":") for location in locations)
            return [os.pread(contents.fileno(), int(size), int(offset)) for offset, size in spans]

    def _unpack(self) -> Iterator[tuple[bytes, bytes | None, str, int, str]]:
        read = self._read_zip if self._file.path.lower().endswith(".zip") else self._read_tar
        try:
            with self._store.open(self._file.location) as archive, self._contents.open("wb") as contents:
                for member in read(archive):
                    if any(map(is_junk, member.name.split("/"))):
                        continue
                    start, checksum = contents.tell(), 0
                    if member.link is None and self._keeps(member.name) and (stream := member.open()):
                        with stream:
                            while block := stream.read(1 << 20):
                                contents.write(block)
                                checksum = zlib.crc32(block, checksum)
                    size = contents.tell() - start
                    link = _sort_key(member.link) if member.link else None
                    yield _sort_key(member.name), link, f"{start}:{size}", size, f"{size}:{checksum}"
        except UnicodeDecodeError:
            raise self._refusal(f"holds names that are not {self._encoding or 'UTF-8'}. {_UNPACK_IT}") from None
        except NotImplementedError:
            raise self._refusal(f"uses a kind of compression that Stoker cannot read. {_UNPACK_IT}") from None
        except _DAMAGE as error:
            if is_disk_full(error):
                raise
            reason = str(error).partition("\n")[0].rstrip(":")
            raise self._refusal(f"is damaged or cut short ({reason}). Copy or pack it again.") from None

    def _read_zip(self, file: IO[bytes]) -> Iterator[_Member]:
        with zipfile.ZipFile(file, metadata_encoding=self._encoding_of_names(file)) as archive:
            members = []
            for info in archive.infolist():
                if info.flag_bits & 1:
                    raise self._refusal(f"is locked with a password. {_UNPACK_IT}")
                link = None
                if stat.S_ISLNK(info.external_attr >> 16):
                    with archive.open(info) as target:
                        link = _link_target(info.filename, os.fsdecode(target.read(_LONGEST_LINK)))
                member = self._admit(_Member(info.filename, info.file_size, link, partial(archive.open, info)))
                if not info.filename.endswith(("/", "\\")):
                    members.append(member)
            # A zip lists its members up front, so all are admitted before any is unpacked.
            yield from members

    def _encoding_of_names(self, file: IO[bytes]) -> str:
        """Of those that are not marked as UTF-8. macOS writes that all the same, and Windows its own code page."""
        with zipfile.ZipFile(file) as archive:
            unmarked = (info.orig_filename for info in archive.infolist() if not info.flag_bits & _UTF8_FLAG)
            names = "\n".join(name for name in unmarked if not name.isascii()).encode("cp437")
        with suppress(UnicodeDecodeError):
            names.decode()
            return "utf-8"
        if self._encoding:
            return self._encoding
        what = f"the names in {self._file.path}"
        encoding = guess_encoding(names, OEM, what)
        self.notes.append(encoding_note(names.decode(encoding, "replace"), encoding, what))
        return encoding

    def _read_tar(self, file: IO[bytes]) -> Iterator[_Member]:
        with tarfile.open(fileobj=file, tarinfo=_StrictHeader) as archive:
            while info := archive.next():
                # tarfile would keep every header that it has read.
                archive.members.clear()  # type: ignore[attr-defined]
                link = _link_target(info.name, info.linkname) if info.issym() else info.linkname or None
                member = self._admit(_Member(info.name, info.size, link, partial(archive.extractfile, info)))
                if not info.isdir():
                    yield member
            # A compressed tar's checksum is tested only on reading past the padding at its end.
            archive.fileobj.read(1 << 20)

    def _admit(self, member: _Member) -> _Member:
        self._members += 1
        self._bytes += member.size
        name, link = _normal(member.name), member.link and _normal(member.link)
        if any(re.match(r"/|[A-Za-z]:/|\.\.(/|$)", path) for path in (name, link or "")):
            raise self._refusal(
                f"holds '{shown(member.name)}', which points outside the archive. "
                "Pack it again with relative paths and no links to other places."
            )
        if self._members > MOST_MEMBERS:
            raise self._refusal(f"has more than {MOST_MEMBERS:,} members, which is the limit. {_UNPACK_IT}")
        if member.size > LARGEST_MEMBER:
            raise self._refusal(
                f"holds '{shown(name)}' of {member.size / GIB:,.1f} GiB. "
                f"The limit for one member is {LARGEST_MEMBER // GIB} GiB. {_UNPACK_IT}"
            )
        if self._bytes > min(LARGEST_TOTAL, max(FREE_GROWTH, MOST_GROWTH * self._file.size)):
            raise self._refusal(
                f"unpacks to {self._bytes / GIB:,.1f} GiB or more. The limit is {MOST_GROWTH} times an archive's "
                f"own size, and {LARGEST_TOTAL // GIB} GiB at most. If you trust it, unpack it and import the folder."
            )
        return member._replace(name=name, link=link)

    def _refusal(self, problem: str) -> StokerError:
        return ArchiveError(f"{self._file.path} {problem}")


def _describe(name: bytes, location: str, size: int, stamp: str | None) -> File:
    return File(os.fsdecode(name).replace("\0", "/"), location, size, stamp or "")


def _normal(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _link_target(name: str, target: str) -> str:
    return posixpath.join(posixpath.dirname(name), target)


def _sort_key(name: str) -> bytes:
    """Sorts as a walk through folders does."""
    return os.fsencode(name.replace("/", "\0"))
