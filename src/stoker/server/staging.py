"""Copies a run's inputs into a folder of its own, so that nothing done to the originals can reach it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stoker.api.runs import CodeView, Submission
from stoker.datasets.confinement import require_allowed
from stoker.runtime.checkpoints import Checkpoint
from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_disk_full, link_or_copy, sync, write_json
from stoker.runtime.folders import Home, RunFolder, new_id
from stoker.server.people import Person
from stoker.server.uploads import UploadFolder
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


def stage_code(home: Home, person: Person, folder: RunFolder, submission: Submission, holder: str) -> dict[str, str]:
    """Returns the submitter's search paths, with those inside the code's root pointed at the copy.

    `holder` is the run or the sweep for as long as which any upload that it links to is kept.
    """
    view: CodeView | None = None
    copied: dict[str, Any] = {}
    links: dict[str, str] = {}
    environment = submission.get("environment", {})
    variables = {name: value for name, value in environment.items() if name in SEARCH_PATHS and "\0" not in value}
    if code := submission.get("code"):
        files = _copy_code(UploadFolder.find(home, person.name, code["upload"]).whole(), folder.code)
        copied = {str(path.relative_to(folder.code)): path.stat().st_mtime_ns for path in files}
        links, uploaded = code["linked"], []
        for name, target in links.items():
            _link(folder.code, name, target)
            if upload := UploadFolder.holding(home, target):
                upload.keep_for(holder)
                uploaded.append(name)
        view = {
            "root": code["root"],
            "files": len(files),
            "bytes": sum(path.stat().st_size for path in files),
            "linked": [name for name in links if name not in uploaded],
            "uploaded": uploaded,
            "left_out": code.get("left_out", []),
        }
        if "PYTHONPATH" in variables:
            entries = (Path(code["root"], entry) for entry in variables["PYTHONPATH"].split(os.pathsep))
            inside = (
                entry.relative_to(code["root"]) if entry.is_relative_to(code["root"]) else entry for entry in entries
            )
            variables["PYTHONPATH"] = os.pathsep.join(map(str, inside))
    write_json(folder.submission_file, {"code": view, "copied": copied, "links": links, "environment": variables})
    return variables


def stage_weights(folder: RunFolder, files: list[str], warm_start: Checkpoint | None) -> None:
    for number, name in enumerate(files):
        require_allowed(name)
        folder.inputs.mkdir(exist_ok=True)
        try:
            if Path(name).exists() and not Path(name).is_file():
                raise StokerError(f"model: expected a file of weights, but {name} is not a file. Check the path.")
            sync(Path(shutil.copyfile(name, folder.inputs / f"{number}-{Path(name).name}")))
        except OSError as error:
            if is_disk_full(error):
                raise
            raise StokerError(f"model: cannot read the weights {name} ({error.strerror}). Check the path.") from None
    if warm_start:
        shutil.copytree(warm_start.path, folder.warm_start, copy_function=link_or_copy)


def _copy_code(source: Path, target: Path) -> list[Path]:
    files: list[Path] = []
    size = 0

    def copy(original: str, name: str) -> None:
        nonlocal size
        if (size := size + Path(original).stat().st_size) > MAX_CODE_BYTES or len(files) == MAX_CODE_FILES:
            raise StokerError(f"The code is over the limit of {MAX_CODE_BYTES >> 20} MB in {MAX_CODE_FILES:,} files.")
        files.append(Path(shutil.copy2(original, name)))

    shutil.copytree(source, target, copy_function=copy, dirs_exist_ok=True)
    # Quicker than `copy_durably`, where each small file would wait for a commit of the file system's own.
    for path in files:
        sync(path)
    return files


def _link(copy: Path, name: str, target: str) -> None:
    link = copy / name
    try:
        if ".." in link.parts or not link.parent.resolve().is_relative_to(copy):
            raise ValueError("it is outside the code's folder")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    except (ValueError, OSError) as error:
        if is_disk_full(error):
            raise
        raise StokerError(f"Cannot link {name!r}: {error}.") from None
