"""Where files are kept: on a disk, or in an S3 bucket."""

import os
import posixpath
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from stoker.datasets.sources.confinement import require_allowed
from stoker.datasets.sources.walk import File, Skips, describe, is_junk, walk
from stoker.runtime.errors import StokerError

_S3 = "s3://"


class Files(Protocol):
    def walk(self, folder: str, *, skips: Skips = None, deep: bool = True) -> Iterator[File]:
        """Every file that is not junk, in sorted order. Unless `deep`, only those in the folder itself."""

    def find(self, location: str) -> File | None:
        """The file at a full path."""

    def open(self, location: str) -> BinaryIO:
        """`location` is that of a `File`."""

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        """Each file's bytes, or its path: as text, since a Path is slow to make and to send to another process."""


class Disk:
    def walk(self, folder: str, *, skips: Skips = None, deep: bool = True) -> Iterator[File]:
        return walk(folder, skips=skips, deep=deep)

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        return locations

    def is_folder(self, location: str) -> bool:
        require_allowed(location)
        return os.path.isdir(location)  # noqa: PTH112 (Path.is_dir raises where access is denied)

    def find(self, location: str) -> File | None:
        if "\0" in location:
            return None
        require_allowed(location)
        try:
            status = os.stat(location)  # noqa: PTH116
        except PermissionError:
            raise _denied(location) from None
        except (OSError, UnicodeEncodeError):
            return None
        return describe(location, location, status) if stat.S_ISREG(status.st_mode) else None

    def open(self, location: str) -> BinaryIO:
        require_allowed(location)
        try:
            return Path(location).open("rb")
        except PermissionError:
            raise _denied(location) from None


def _denied(location: str) -> StokerError:
    return StokerError(f"Cannot read {location}: permission denied. Let the user who runs Stoker read it.")


class Bucket:
    """Credentials and the endpoint come from AWS's usual environment variables and files."""

    def __init__(self, url: str) -> None:
        require_allowed(url)
        try:
            from s3fs import S3FileSystem
        except ImportError:
            raise StokerError(f"Reading {url} needs the s3 extra: pip install 'stoker[s3]'") from None
        self._url = url
        # A shared instance would remember listings, and a server would never see new images.
        self._s3 = S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
        self._listings: dict[str, dict[str, dict[str, Any]] | None] = {}

    def walk(self, folder: str, prefix: str = "", *, skips: Skips = None, deep: bool = True) -> Iterator[File]:
        for name, info in sorted(self._list(folder).items()):
            # Consoles mark a folder with an empty object whose key ends in a slash.
            if not name or is_junk(name) or (skips and skips(name)):
                continue
            if info["type"] == "directory":
                yield from self.walk(info["name"], f"{prefix}{name}/", skips=skips) if deep else ()
            else:
                yield _describe_object(prefix + name, info)

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        whole = [None] * len(locations)
        with self._explained():
            # Unlike `cat`, this does not take brackets and stars in a key for a pattern.
            contents: list[bytes | Exception] = self._s3.cat_ranges(list(locations), whole, whole)
            for content in contents:
                if isinstance(content, Exception):
                    raise content
        return [content for content in contents if isinstance(content, bytes)]

    def is_folder(self, location: str) -> bool:
        return self._info(location).get("type") == "directory"

    def find(self, location: str) -> File | None:
        """A second question about a folder lists it, since a list file would otherwise cost a request a line."""
        require_allowed(_S3 + location.removeprefix(_S3))
        folder, _, name = posixpath.normpath(location.removeprefix(_S3)).rpartition("/")
        if folder not in self._listings:
            self._listings[folder] = None
            info = self._info(f"{folder}/{name}")
        else:
            if (listing := self._listings[folder]) is None:
                listing = self._listings[folder] = self._list(folder)
            info = listing.get(name, {})
        return _describe_object(location, info) if info.get("type") == "file" else None

    def open(self, location: str) -> BinaryIO:
        with self._explained():
            file: BinaryIO = self._s3.open(location)
        return file

    def _list(self, folder: str) -> dict[str, dict[str, Any]]:
        with self._explained(), suppress(FileNotFoundError):
            return {info["name"].rpartition("/")[2]: info for info in self._s3.ls(folder, detail=True)}
        return {}

    def _info(self, location: str) -> dict[str, Any]:
        with self._explained(), suppress(FileNotFoundError):
            return dict(self._s3.info(location))
        return {}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

        try:
            yield
        except (OSError, BotoCoreError, ClientError) as error:
            raise StokerError(
                f"Cannot read {self._url}: {str(error).rstrip('.')}. Check the address, and AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL in the environment of Stoker's server."
            ) from None


def _describe_object(path: str, info: dict[str, Any]) -> File:
    return File(path, _S3 + info["name"], info["size"], f"{info['size']}:{info.get('ETag')}")


Store = Disk | Bucket


def store_for(location: str) -> Store:
    return Bucket(location) if location.startswith(_S3) else Disk()
