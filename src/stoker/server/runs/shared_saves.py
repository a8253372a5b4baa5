"""Two runs that save by themselves in one place would each resume from the other's checkpoint."""

import os
from collections.abc import Iterable

from stoker.launch.workspace.view import is_under
from stoker.runtime.folders import RunFolder
from stoker.server.runs.snapshots import submission_of
from stoker.spec.base import SpecError
from stoker.spec.command import filled_in, placeholder_texts
from stoker.spec.run import Spec


def saves_in_place(folder: RunFolder, spec: Spec) -> str | None:
    """Where a command saves by itself, if that is not in the run's own copy."""
    pattern = spec.checkpoints and filled_in(spec.checkpoints, placeholder_texts(spec.dump(), {}))
    root = (submission_of(folder)["code"] or {}).get("root", "")
    if not (pattern or spec.resume_args) or (pattern or "").startswith(("$STOKER_OUTPUT", "${STOKER_OUTPUT}")):
        return None
    path = pattern if pattern and pattern.startswith(("/", "~", "$")) else os.path.normpath(f"{root}/{pattern or ''}")
    is_copied = is_under(path, [root]) or not (pattern or "").startswith(("/", "~", "$"))
    return None if is_copied and not is_under(path, spec.share or ()) else path


def require_saved_apart(folder: RunFolder, members: Iterable[Spec]) -> None:
    """For some of a sweep's runs, which all differ."""
    places = [place for member in members if member.checkpoints and (place := saves_in_place(folder, member))]
    if len(places) > 1 and len(set(places)) == 1:
        raise SpecError.at(
            "checkpoints",
            f"every run of the sweep would resume from {places[0]}. Give each its own, as in checkpoints=out/{{seed}}.",
        )
