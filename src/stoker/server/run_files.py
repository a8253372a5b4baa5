"""A run's log, and the files that it wrote."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stoker.api.runs import LogPart
from stoker.launch.logs import read_stretch
from stoker.runtime.checkpoints import MANIFEST, Checkpoints
from stoker.runtime.errors import NotFoundError
from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder

LOG_PART_BYTES = 2**20


def read_log(folder: RunFolder, offset: int) -> LogPart:
    """All attempts' output as one text. A negative offset counts from the end."""
    data, start, size = read_stretch(folder, offset, LOG_PART_BYTES)
    # A character that is cut in two is left for the next read.
    text, used = codecs.utf_8_decode(data, "replace", False)
    return {"text": text.replace("\0", ""), "start": start, "end": start + used, "size": size}


def written_files(folder: RunFolder, checkpoint: str | None) -> dict[str, Path]:
    """By the names under which they are fetched: the output, what is new in the working folder, and a checkpoint."""
    files = {f"output/{name}": path for name, path in _files_under(folder.output)}
    if folder.submission_file.exists():
        submission = read_json(folder.submission_file)
        copied, uploaded = submission["copied"], (submission["code"] or {}).get("uploaded", ())
        submitted = folder.submission_file.stat().st_mtime_ns
        for name, path in _files_under(folder.code):
            modified = path.stat().st_mtime_ns
            is_input = modified < submitted and any(Path(name).is_relative_to(each) for each in uploaded)
            if copied.get(name) != modified and not is_input and "__pycache__" not in path.parts:
                files[f"work/{name}"] = path
    checkpoints = Checkpoints(folder.checkpoints)
    if checkpoint or checkpoints.listed():
        saved = checkpoints.select(checkpoint or "best").path
        files.update((f"checkpoint/{name}", path) for name, path in _files_under(saved) if name != MANIFEST)
    return files


def written_file(folder: RunFolder, name: str, checkpoint: str | None) -> Path:
    part, _, rest = name.partition("/")
    with suppress(OSError, ValueError, KeyError):
        is_saved = part == "checkpoint"
        roots = {"output": folder.output, "work": folder.code}
        root = Checkpoints(folder.checkpoints).select(checkpoint or "best").path if is_saved else roots[part]
        path = root / rest
        # No links and no "..": only what is really inside.
        if path.resolve() == path and path.is_relative_to(root) and path.is_file():
            return path
    raise NotFoundError(f"Run {folder.id} has no file {name!r}.")


def _files_under(root: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(root.rglob("*")):
        if path.is_file() and not path.is_symlink():
            yield str(path.relative_to(root)), path
