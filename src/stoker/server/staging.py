"""Copies a run's inputs into a folder of its own, so that nothing done to the originals can reach it."""

import os
import re
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stoker.api.runs import CodeUpload, CodeView
from stoker.runtime.checkpoints import Checkpoint
from stoker.runtime.errors import StokerError
from stoker.runtime.files import link_or_copy, sync, write_json
from stoker.runtime.folders import Home, RunFolder, new_id
from stoker.spec.limits import MAX_CODE_BYTES, MAX_CODE_FILES, SEARCH_PATHS


@contextmanager
def staged_folder(home: Home, run_id: str) -> Iterator[RunFolder]:
    """Unless it is moved into place within the block, nothing is left of it."""
    parent = home.scratch / new_id()
    folder = RunFolder(parent / run_id)
    folder.code.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(parent, ignore_errors=True)


def upload_path(home: Home, upload: str) -> Path:
    if not re.fullmatch(r"[a-z0-9]{8}", upload) or not (path := home.scratch / f"{upload}.upload").exists():
        raise StokerError(f"There is no upload {upload!r}. Uploads are kept for an hour; send it again.")
    return path


def stage_code(home: Home, folder: RunFolder, code: CodeUpload | None, environment: dict[str, str]) -> dict[str, str]:
    """Returns the submitter's search paths, with those inside the code's root pointed at the copy."""
    view: CodeView | None = None
    copied: dict[str, Any] = {}
    variables = {name: value for name, value in environment.items() if name in SEARCH_PATHS and "\0" not in value}
    if code:
        files = _unpack(upload_path(home, code["upload"]), folder.code)
        copied = {str(path.relative_to(folder.code)): path.stat().st_mtime_ns for path in files}
        for name in code["linked"]:
            _link(folder.code, Path(code["root"]), name)
        size = sum(path.stat().st_size for path in files)
        view = {"root": code["root"], "files": len(files), "bytes": size, "linked": code["linked"]}
        if "PYTHONPATH" in variables:
            entries = (Path(code["root"], entry) for entry in variables["PYTHONPATH"].split(os.pathsep))
            inside = (
                entry.relative_to(code["root"]) if entry.is_relative_to(code["root"]) else entry for entry in entries
            )
            variables["PYTHONPATH"] = os.pathsep.join(map(str, inside))
    write_json(folder.submission_file, {"code": view, "copied": copied, "environment": variables})
    return variables


def stage_weights(folder: RunFolder, files: list[str], warm_start: Checkpoint | None) -> None:
    for number, name in enumerate(files):
        folder.inputs.mkdir(exist_ok=True)
        try:
            sync(Path(shutil.copyfile(name, folder.inputs / f"{number}-{Path(name).name}")))
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise StokerError(f"model: cannot read the weights {name} ({error.strerror}). Check the path.") from None
    if warm_start:
        shutil.copytree(warm_start.path, folder.warm_start, copy_function=link_or_copy)


def _unpack(archive: Path, target: Path) -> list[Path]:
    files, size = [], 0
    try:
        with tarfile.open(archive, "r:") as snapshot:
            for count, member in enumerate(snapshot, start=1):
                size += member.size
                if size > MAX_CODE_BYTES or count > MAX_CODE_FILES:
                    raise StokerError(
                        f"The code is over the limit of {MAX_CODE_BYTES >> 20} MB in {MAX_CODE_FILES:,} files."
                    )
                snapshot.extract(member, target, filter="data")
                if member.isfile():
                    files.append(target / member.name.lstrip("/"))
    except tarfile.TarError as error:
        raise StokerError(
            f"The uploaded code is not a plain tar archive of the files in one folder ({error})."
        ) from None
    for path in files:
        sync(path)
    return files


def _link(copy: Path, root: Path, name: str) -> None:
    link = copy / name
    if "\0" in name or ".." in link.parts or not link.parent.resolve().is_relative_to(copy) or os.path.lexists(link):
        raise StokerError(f"Cannot link {name!r}: it is outside the code's folder, or was copied too.")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(root / name)
