"""A run's log, and the files that it wrote."""

import codecs
import os
import re
from contextlib import suppress
from pathlib import Path

from stoker.api.runs import LogPart
from stoker.datasets.names import shown
from stoker.launch.logs import read_stretch
from stoker.launch.workspace.written import files_under, roots, written
from stoker.runtime.checkpoints import MANIFEST, Checkpoints
from stoker.runtime.errors import NotFoundError
from stoker.runtime.folders import RunFolder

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
        files.update((f"checkpoint/{name}", path) for name, path in files_under(saved) if name != MANIFEST)
    return {shown(name): path for name, path in files.items()}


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
