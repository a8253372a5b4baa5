"""The checkpoint that `model=run:ID` starts from, and the data that has gone into it."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from stoker.runtime.files import link_or_copy, read_json, write_json
from stoker.runtime.folders import RunFolder

_HISTORY = "stoker-history.json"


def hand_on(checkpoint: Path, target: Path) -> None:
    """Link a run's checkpoint into the new folder `target`, with a history that outlasts that run."""
    shutil.copytree(checkpoint, target, copy_function=link_or_copy)
    source = RunFolder(checkpoint.parent.parent)
    history = history_of(source)
    if source.record_file.exists() and (dataset := source.read_record().dataset):
        history.append({"run": source.id, "dataset": dataset, "moved": source.read_splits().get("moved", {})})
    if history:
        write_json(target / _HISTORY, history)


def history_of(run: RunFolder) -> list[dict[str, Any]]:
    """Each data `run` that its first weights went through, oldest first, with its `dataset` and the rows it `moved`."""
    file = run.warm_start / _HISTORY
    return list(read_json(file)) if file.exists() else []
