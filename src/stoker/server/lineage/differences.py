"""How two runs differ in their settings, code and packages."""

import difflib
import filecmp
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from stoker.api.lineage import FileChange, RunDiff
from stoker.datasets.names import shown
from stoker.launch.workspace.written import files_under
from stoker.runtime.credentials import without_keys
from stoker.runtime.folders import Home, RunFolder
from stoker.server.people.person import redacted_spec_file, shown_point
from stoker.server.runs.provenance import provenance_of
from stoker.server.runs.snapshots import lost_files, submission_of, submitted_files
from stoker.store.tables import DatasetRow, RunRow

_LABELS = ("name", "project", "tags")
# Comparing takes time that grows with the square of a file's lines.
_LARGEST_BYTES, _MOST_LINES = 2**19, 5000
_MOST_PATCH_LENGTH = 2**21


def compare(home: Home, session: Session, first: RunRow, second: RunRow) -> RunDiff:
    runs, folders = (first, second), [home.run(run.parent or run.id) for run in (first, second)]
    settings = [_settings(session, run) for run in runs]
    visible = [shown_point(values, run.user) for values, run in zip(settings, runs, strict=True)]
    one, other = map(provenance_of, folders)
    no_code = [run.id for run, folder in zip(runs, folders, strict=True) if not folder.submission_file.exists()]
    no_packages = [run.id for run, each in zip(runs, (one, other), strict=True) if not each["python"]]
    notes = [f"Run {run} has no copy of its code, so code is not compared." for run in no_code]
    notes += [f"Run {run} has recorded no Python, so packages are not compared." for run in no_packages]
    files = list(map(submitted_files, folders))
    notes += [
        f"Run {folder.id} changed or deleted its own copy of {lost[0]}."
        for folder, lost in zip(folders, map(lost_files, folders, files), strict=True)
        if lost
    ]
    code = [submitted | _beside(folder) for submitted, folder in zip(files, folders, strict=True)]
    facts = ("commit", "dirty", *(() if no_packages else ("python", "driver", "gpus")))
    return {
        "runs": [first.id, second.id],
        "settings": {key: [each.get(key) for each in visible] for key in _differences(*settings)},
        "code": [] if no_code else list(_code(code, (first.user, second.user))),
        "packages": {} if no_packages else _differences(one["packages"], other["packages"]),
        "environment": {key: pair for key, pair in _differences(one, other).items() if key in facts},
        "notes": notes,
    }


def _differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {
        key: [first.get(key), second.get(key)] for key in sorted({*first, *second}) if first.get(key) != second.get(key)
    }


def _settings(session: Session, run: RunRow) -> dict[str, Any]:
    """By dotted key. The same path may have held other data, so `data` is the dataset's version."""
    values = dict(_dotted({key: value for key, value in run.spec.items() if key not in _LABELS}))
    if dataset := session.scalar(select(DatasetRow).where(DatasetRow.id == run.dataset)):
        values = {key: value for key, value in values.items() if key != "data.path"}
        values["data"] = f"{dataset.name}@{dataset.version}"
    return values


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _beside(folder: RunFolder) -> dict[str, Path]:
    """The code beside the submitted folder, by its path from there."""
    root = Path((submission_of(folder).get("code") or {}).get("root", "/"))
    beside = {Path("/", name): path for name, path in files_under(folder.beside, as_work=True)}
    return {os.path.relpath(place, root): path for place, path in beside.items()}


def _code(files: list[dict[str, Path]], owners: tuple[str, str]) -> Iterator[FileChange]:
    first, second = files
    room = _MOST_PATCH_LENGTH
    for name in sorted({*first, *second}):
        old, new = first.get(name), second.get(name)
        if old and new and filecmp.cmp(old, new, shallow=False):
            continue
        lines = [_lines(old, owners[0]), _lines(new, owners[1])] if room > 0 else [None, None]
        patch = ""
        if lines[0] is not None and lines[1] is not None:
            names = (f"a/{shown(name)}" if old else "/dev/null", f"b/{shown(name)}" if new else "/dev/null")
            patch = "".join(f"{line}\n" for line in difflib.unified_diff(lines[0], lines[1], *names, lineterm=""))
        room -= len(patch)
        change = "changed" if old and new else "added" if new else "removed"
        yield {"path": shown(name), "change": change, "patch": without_keys(patch)}  # type: ignore[typeddict-item]


def _lines(path: Path | None, owner: str) -> list[str] | None:
    """None for what is large or no text."""
    if path is None:
        return []
    if path.stat().st_size > _LARGEST_BYTES or b"\0" in (content := path.read_bytes()):
        return None
    lines = (redacted_spec_file(path, owner) or content.decode(errors="replace")).splitlines()
    return lines if len(lines) <= _MOST_LINES else None
