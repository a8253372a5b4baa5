"""The files that a run's programs wrote, by the names under which they are fetched."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder


def roots(run: RunFolder) -> dict[str, Path]:
    """`outside` has what was written around the working folder, as to ../results, under the submitter's full path."""
    return {"output": run.output, "work": run.code.resolve(), "outside": run.workspace, "earlier": run.earlier}


def written(run: RunFolder) -> dict[str, Path]:
    files = {f"output/{name}": path for name, path in files_under(run.output)}
    if not run.submission_file.exists():
        return files
    submission, work = read_json(run.submission_file), run.code.resolve()
    copied = {os.path.normpath(work / name): modified for name, modified in submission["copied"].items()}
    linked = {os.path.normpath(work / name): target for name, target in submission.get("links", {}).items()}
    linked[str(run.workspace)] = str(run.beside)
    for name, path in files_under(run.workspace if run.code.is_symlink() else work, as_work=True):
        # A running run may remove a file meanwhile.
        with suppress(FileNotFoundError):
            if (modified := path.stat().st_mtime_ns) != copied.get(str(path)) and not _is_copy(path, modified, linked):
                files[f"work/{path.relative_to(work)}" if path.is_relative_to(work) else f"outside/{name}"] = path
    return files


def files_under(root: Path, *, as_work: bool = False, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """No link is followed. `as_work` leaves out bytecode, git's files and Python environments."""
    try:
        entries = sorted(os.scandir(root), key=lambda entry: entry.name)
    except OSError:
        return
    if as_work and (root.name in ("__pycache__", ".git") or any(entry.name == "pyvenv.cfg" for entry in entries)):
        return
    for entry in entries:
        if entry.is_file(follow_symlinks=False):
            yield prefix + entry.name, root / entry.name
        elif entry.is_dir(follow_symlinks=False):
            yield from files_under(root / entry.name, as_work=as_work, prefix=f"{prefix}{entry.name}/")


def _is_copy(path: Path, modified: int, linked: dict[str, str]) -> bool:
    """A copy that took a link's place has its original's time until it is written to."""
    link = name = str(path)
    while link and link not in linked:
        link = link.rpartition("/")[0]
    try:
        return bool(link) and os.stat(linked[link] + name.removeprefix(link)).st_mtime_ns == modified
    except OSError:
        return False
