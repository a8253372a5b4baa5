"""Files that people send. An upload comes in numbered parts, each a small tar archive, and can go on after any."""

import fcntl
import hashlib
import io
import os
import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from stat import S_ISDIR
from typing import Any

from stoker.api.uploads import Upload, UploadRequest
from stoker.control.cleanup import HOLDERS
from stoker.runtime import disk
from stoker.runtime.errors import ConflictError, NotFoundError, StokerError
from stoker.runtime.files import boot_id, is_disk_full, read_json, write_json
from stoker.runtime.folders import UPLOAD_ROOT, Home, new_id
from stoker.spec.limits import MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES, UPLOAD_OFFSET

_LEFT_TO_RUNS = 5 * 2**30
_BLOCK = 4096


def folder_of(home: Home, user: str) -> Path:
    return home.uploads / _hash(user)


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


class UploadFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.id = path, path.name
        self.files = path / UPLOAD_ROOT
        self._state_file = path / "upload.json"

    @classmethod
    def begin(cls, home: Home, user: str, request: UploadRequest) -> "UploadFolder":
        if request["bytes"] > MAX_UPLOAD_BYTES or request["files"] > MAX_UPLOAD_FILES:
            raise StokerError(
                f"An upload may be up to {MAX_UPLOAD_BYTES >> 40} TB in {MAX_UPLOAD_FILES:,} files. "
                "Copy these to the server, and name them as server:/path."
            )
        places = (folder_of(home, user) / _hash(repr([*sorted(request.items()), number])) for number in count())
        upload = next(each for each in map(cls, places) if not each._was_written_to())
        if not upload._state_file.exists():
            require_room(home.datasets, request["bytes"] + _BLOCK * request["files"])
        upload.files.mkdir(parents=True, exist_ok=True)
        with upload._state() as state:
            # Its files are not synced one by one, so after a power cut none of them can be trusted.
            if state.get("boot") != boot_id() and "seal" not in state:
                state.update(asked=request, boot=boot_id(), received=0, files=0, bytes=0)
        return upload

    @classmethod
    def at_once(cls, home: Home, user: str, machine: str) -> "UploadFolder":
        """One that the server fills itself."""
        return cls.begin(home, user, {"key": new_id(), "machine": machine, "parts": 0, "files": 0, "bytes": 0})

    @classmethod
    def find(cls, home: Home, user: str, upload_id: str) -> "UploadFolder":
        upload = cls(folder_of(home, user) / upload_id)
        if not re.fullmatch(r"[0-9a-f]{16}", upload_id) or not upload._state_file.exists():
            raise NotFoundError(f"You have no upload {upload_id!r}. Uploads are kept for a day; send it again.")
        return upload

    @classmethod
    def holding(cls, home: Home, path: str) -> "UploadFolder | None":
        above, root, _ = path.partition(f"/{UPLOAD_ROOT}")
        upload = cls(Path(above))
        is_upload = root and upload.path.parent.parent == home.uploads and os.access(upload._state_file, os.F_OK)
        return upload if is_upload else None

    def view(self) -> Upload:
        return {"id": self.id, "path": str(self.files), "received": read_json(self._state_file)["received"]}

    def whole(self) -> Path:
        state = read_json(self._state_file)
        if state["received"] < state["asked"]["parts"]:
            raise ConflictError(f"Upload {self.id} has {state['received']} of its {state['asked']['parts']} parts.")
        return self.files

    def origin(self, path: str) -> str:
        """A path in it, as its sender knows it."""
        return f"{read_json(self._state_file)['asked']['machine']}:{path.removeprefix(str(self.files))}"

    def keep_for(self, holder: str) -> None:
        with self._state() as state:
            if "seal" not in state:
                # The run may outlive a power cut.
                os.sync()
                state["seal"] = self._seal()
        (self.path / HOLDERS).mkdir(exist_ok=True)
        (self.path / HOLDERS / holder).touch()

    def receive(self, number: int, part: bytes) -> None:
        """Any part but the next is ignored, so that sending one twice does no harm."""
        with self._state() as state:
            if number != state["received"] or number >= state["asked"]["parts"]:
                return
            require_room(self.path, len(part))
            folders: set[str] = set()
            try:
                with tarfile.open(fileobj=io.BytesIO(part), mode="r:") as archive:
                    for member in archive:
                        offset = int(member.pax_headers.get(UPLOAD_OFFSET, 0))
                        state["files"], state["bytes"] = state["files"] + (not offset), state["bytes"] + member.size
                        if any(state[key] > state["asked"][key] for key in ("files", "bytes")):
                            raise StokerError(f"Upload {self.id} holds more than was announced for it.")
                        self._write(member, memoryview(part), offset, folders)
            except (tarfile.TarError, ValueError, OverflowError, OSError) as error:
                if is_disk_full(error):
                    raise
                raise StokerError(f"Part {number} is not a plain tar archive of files and folders ({error}).") from None
            state["received"] += 1

    def _was_written_to(self) -> bool:
        """By a run that links to it. It then no longer holds what its sender has."""
        seal = self._state_file.exists() and read_json(self._state_file).get("seal")
        return bool(seal) and seal != self._seal()

    def _seal(self) -> str:
        found = ((path.relative_to(self.files), path.lstat()) for path in sorted(self.files.rglob("*")))
        return _hash(
            repr([(name, each.st_size, each.st_mtime_ns) for name, each in found if not S_ISDIR(each.st_mode)])
        )

    def _write(self, member: tarfile.TarInfo, part: memoryview, offset: int, folders: set[str]) -> None:
        """`folders` are those that this part has made. Building paths would take longer than writing small files."""
        if member.name.startswith("/") or ".." in member.name.split("/"):
            raise ValueError(f"{member.name!r} is outside the upload's folder")
        if not (member.isdir() or member.isreg()) or member.issparse():
            raise ValueError(f"{member.name!r} is a link or a special file")
        if (folder := member.name if member.isdir() else member.name.rpartition("/")[0]) not in folders:
            (self.files / folder).mkdir(parents=True, exist_ok=True)
            folders.add(folder)
        if member.isdir():
            return
        target, content = f"{self.files}/{member.name}", part[member.offset_data : member.offset_data + member.size]
        if len(content) != member.size:
            raise ValueError(f"{member.name!r} is cut short")
        if not offset:
            # Runs may have links to the file that was sent before.
            with suppress(FileNotFoundError):
                os.unlink(target)  # noqa: PTH108
        with open(target, "r+b" if offset else "wb") as file:  # noqa: PTH123
            if offset and file.seek(offset) > os.fstat(file.fileno()).st_size:
                raise ValueError(f"a chunk of {member.name!r} is missing")
            file.write(content)
            os.fchmod(file.fileno(), 0o700 if member.mode & 0o100 else 0o600)
        os.utime(target, (member.mtime, member.mtime))

    @contextmanager
    def _state(self) -> Iterator[dict[str, Any]]:
        """Saved if the block ends without an error, which also counts as a use of the upload."""
        with (self.path / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            state = read_json(self._state_file) if self._state_file.exists() else {}
            yield state
            write_json(self._state_file, state)


def require_room(place: Path, size: int) -> None:
    """What is imported or copied from an upload lies beside it, and runs must still have room after that."""
    needed = 2 * size + min(size, _LEFT_TO_RUNS) + disk.margin(place) // 2
    if needed > (free := disk.free(place)):
        raise ConflictError(
            f"This upload needs {needed / 2**20:,.0f} MB on the server's disk, and {free >> 20:,} MB are free. "
            "`stoker disk` shows what takes the space."
        )
