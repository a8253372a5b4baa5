"""From what a user types to a trained model that a child process can open."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from sqlalchemy.orm import Session

from stoker.datasets.sources.confinement import confined, require_allowed
from stoker.runtime.checkpoints import METADATA_FILE, METADATA_KEY, Checkpoint, Checkpoints, split_checkpoint
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.files import read_json
from stoker.runtime.folders import Home, RunFolder
from stoker.server.people.permissions import check_checkpoint
from stoker.server.people.person import Person
from stoker.server.runs.own_dataset import own_dataset
from stoker.spec.model import BUNDLE_SUFFIX
from stoker.store.find import find_trained


@dataclass(frozen=True)
class ModelSource:
    # A run's folder of checkpoints, or an exported bundle.
    path: Path
    which: str = "best"
    run: str | None = None
    # The run's dataset, unless that has been removed.
    dataset: str | None = None
    # The one that `which` names now. A bundle has none.
    checkpoint: Checkpoint | None = None

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """Empty where it cannot be read. Whatever opens the model then says why."""
        try:
            if self.checkpoint:
                return dict(read_json(self.checkpoint.path / METADATA_FILE))
            with safe_open(self.path, "np") as bundle:
                return dict(json.loads((bundle.metadata() or {})[METADATA_KEY]))
        except (OSError, SafetensorError, KeyError, ValueError, TypeError):
            return {}

    @property
    def learnt_from(self) -> str | None:
        """The dataset, with the splits that the run had."""
        return self.dataset and RunFolder(self.path.parent).learnt_from

    def dump(self) -> dict[str, str]:
        return {"source": str(self.path), "which": self.which}


def find_model(home: Home, session: Session, person: Person, reference: str) -> ModelSource:
    if reference.startswith("/") and reference.endswith(BUNDLE_SUFFIX):
        person.require_member("A file of weights")
        with confined(person.bounds(home)):
            require_allowed(reference)
        if not os.path.isfile(reference):  # noqa: PTH113 (Path.is_file raises where access is denied)
            raise NotFoundError(f"There is no file {reference}. Give a run, or a file from `stoker export`.")
        return ModelSource(Path(reference))
    name, pinned = split_checkpoint(reference)
    which = pinned or "best"
    run = find_trained(session, name)
    if run.kind != "data":
        raise StokerError(
            f"Run {run.id} is a {run.kind} run, and only its own code knows how to use its model. "
            f"Fetch its weights with `stoker get {run.id}`."
        )
    checkpoints = home.run(run.id).checkpoints
    check_checkpoint(person, (chosen := Checkpoints(checkpoints).select(which)).path)
    dataset = own_dataset(home, session, run)
    return ModelSource(checkpoints, which, run.id, dataset.id if dataset else None, chosen)
