"""A run's code as it was submitted, whatever the run has done to its working copy since."""

from pathlib import Path
from typing import Any

from stoker.launch.workspace.written import files_under
from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder


def submission_of(folder: RunFolder) -> dict[str, Any]:
    return read_json(folder.submission_file) if folder.submission_file.exists() else {}


def submitted_files(folder: RunFolder) -> dict[str, Path]:
    """By their names in the submitted folder. A run from before snapshots were kept has only its working copy."""
    top = (folder.snapshot if folder.snapshot.exists() else folder.code).resolve()
    copied = submission_of(folder).get("copied", ())
    return dict(sorted((name, path) for name, path in files_under(top) if name in copied))


def lost_files(folder: RunFolder, files: dict[str, Path]) -> list[str]:
    """Those that a run with no snapshot has changed or deleted. `files` are its `submitted_files`."""
    copied = submission_of(folder).get("copied", {})
    has_snapshot = folder.snapshot.exists()
    return [
        name
        for name, modified in copied.items()
        if name not in files or not (has_snapshot or files[name].stat().st_mtime_ns == modified)
    ]
