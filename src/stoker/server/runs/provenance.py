"""A run's commit, packages and hardware, and the run that it came from, as the API shows them."""

from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stoker.api.lineage import LineageView, Provenance
from stoker.runtime.folders import RunFolder
from stoker.runtime.provenance import Lineage, last_recorded
from stoker.server.runs.snapshots import submission_of

_UNKNOWN: Provenance = {
    "commit": None,
    "dirty": None,
    "branch": None,
    "remote": None,
    "changed": [],
    "diff": "",
    "python": None,
    "executable": None,
    "packages": {},
    "driver": None,
    "gpus": [],
}


@cache
def _shape() -> TypeAdapter[Provenance]:
    return TypeAdapter(Provenance)


def provenance_of(folder: RunFolder) -> Provenance:
    """A child run's is that of the command which began it."""
    folder = folder.home.run(folder.parent) if folder.parent else folder
    recorded = last_recorded(folder)
    git = submission_of(folder).get("git") or recorded.get("git")
    # A pushed run brings its own file.
    with suppress(ValidationError, TypeError, KeyError):
        found: dict[str, Any] = {**git, "dirty": bool(git["changed"])} if git else {}
        return _shape().validate_python({**_UNKNOWN, **recorded, **found})
    return _UNKNOWN


def lineage_view(folder: RunFolder) -> LineageView | None:
    if not (lineage := Lineage.read(folder)):
        return None
    return {
        "how": "fork" if lineage.how == "fork" else "rerun",
        "run": lineage.run,
        "step": lineage.step,
        "changes": lineage.changes,
        "notes": lineage.notes,
    }
