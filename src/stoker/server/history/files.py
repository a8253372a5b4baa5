"""A run's log, and the files that it wrote."""

import codecs
import os
import re
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

from stoker.api.runs import LogPart
from stoker.datasets.names import shown
from stoker.launch.logs import read_stretch
from stoker.launch.workspace.written import files_under, roots, written
from stoker.runtime.checkpoints import MANIFEST, WEIGHTS, Checkpoints
from stoker.runtime.errors import NotFoundError
from stoker.runtime.folders import RunFolder
from stoker.server.people.person import redacted_spec_file
from stoker.server.whole_weights import frozen_beside, whole_content

LOG_PART_BYTES = 2**20


def read_log(folder: RunFolder, offset: int, length: int) -> LogPart:
    """All attempts' output as one text. A negative offset counts from the end."""
    data, start, size = read_stretch(folder, offset, length)
    # A character that is cut in two is left for the next read.
    text, used = codecs.utf_8_decode(data, "replace", False)
    return {"text": text.replace("\0", ""), "start": start, "end": start + used, "size": size}


def written_files(folder: RunFolder, checkpoint: str | None) -> dict[str, Path]:
    """By the names under which they are fetched: what it wrote, what later attempts replaced, and a checkpoint."""
    files = written(folder) | {f"earlier/{name}": path for name, path in files_under(folder.earlier)}
    checkpoints = Checkpoints(folder.checkpoints)
    if checkpoint or checkpoints.listed():
        saved = checkpoints.select(checkpoint or "best").path
        unlisted = {saved / MANIFEST, *frozen_beside(saved / WEIGHTS)}
        files.update((f"checkpoint/{name}", path) for name, path in files_under(saved) if path not in unlisted)
    return {shown(name): path for name, path in files.items()}


def fetched_size(path: Path) -> int:
    if not frozen_beside(path):
        return path.stat().st_size
    with whole_content(path) as (size, _):
        return size


def fetched_parts(path: Path) -> Iterator[bytes]:
    with whole_content(path) as (_, parts):
        yield from parts


def as_tar(files: Mapping[str, Path], owner: str) -> Iterator[bytes]:
    """A file that a running run removes meanwhile is left out. One that it cuts short ends the archive unfinished."""
    for name, path in files.items():
        with suppress(FileNotFoundError):
            redacted = redacted_spec_file(path, owner)
            text = (redacted or "").encode()
            with nullcontext((len(text), iter([text]))) if text else whole_content(path) as (left, parts):
                member = tarfile.TarInfo(name)
                member.size, member.mtime = left, int(path.stat().st_mtime)
                yield member.tobuf()
                for part in parts:
                    left -= len(part)
                    yield part
                if left:
                    return
                yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def written_file(folder: RunFolder, name: str, checkpoint: str | None) -> Path:
    part, _, rest = name.partition("/")
    with suppress(OSError, ValueError, KeyError):
        is_saved = part == "checkpoint"
        root = Checkpoints(folder.checkpoints).select(checkpoint or "best").path if is_saved else roots(folder)[part]
        # In the list, bytes that are not UTF-8 are escapes.
        unescaped = re.sub(r"\\x([89a-f][0-9a-f])", lambda found: os.fsdecode(bytes.fromhex(found[1])), rest)
        for path in (root / rest, root / unescaped):
            # No links and no "..": only what is really inside.
            if path.resolve() == path and path.is_relative_to(root) and path.is_file():
                return path
    raise NotFoundError(f"Run {folder.id} has no file {name!r}.")
