"""The runs that one loop began outside the queue, such as its folds. Any one's id resumes each of them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from stoker.runtime.files import read_json, write_json
from stoker.runtime.folders import Home, RunFolder
from stoker.runtime.trainings import Call

Earlier = Sequence[tuple[RunFolder, Call]]


def run_to_resume(named: str, call: Call, earlier: Earlier) -> str | None:
    """None for a training that had not begun: `named` is then the run of another that this process has been through."""
    members = _members(_first_of(Home().run(named)))
    if members.get(named) != _identity(call):
        with suppress(StopIteration):
            return next(run for run, identity in members.items() if identity == _identity(call))
    is_anothers = any(folder.id == named and _identity(other) != _identity(call) for folder, other in earlier)
    return None if is_anothers else named


def link_series(folder: RunFolder, call: Call, earlier: Earlier) -> None:
    """The first run lists them all, and each of the others names the first."""
    if not earlier or folder.series_file.exists() or _identity(call) == _identity(earlier[0][1]):
        return
    with suppress(OSError):
        first = _first_of(earlier[0][0])
        listed = _stored(first).get("members", {})
        members = {earlier[0][0].id: _identity(earlier[0][1]), **listed, folder.id: _identity(call)}
        write_json(folder.series_file, {"first": first.id})
        write_json(first.series_file, {"members": members})


def _identity(call: Call) -> list[str]:
    """Not the command line, to which the resume's id has been added."""
    return [call.settings, *(each for each in call.job if "resume" not in each.partition("=")[0])]


def _first_of(folder: RunFolder) -> RunFolder:
    return folder.home.run(_stored(folder).get("first", folder.id))


def _members(first: RunFolder) -> dict[str, list[str]]:
    members = _stored(first).get("members", {})
    return {run: identity for run, identity in members.items() if first.home.run(run).record_file.exists()}


def _stored(folder: RunFolder) -> dict[str, Any]:
    return dict(read_json(folder.series_file)) if folder.series_file.exists() else {}
