"""The checkpoint or the exported model that a run starts from, and the data that has gone into it.

A history lists each data `run` that weights went through, oldest first, with its `dataset`, the `draw` of that
dataset's splits, and the rows that it `moved`.
"""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from stoker.runtime.files import link_or_copy, read_json, write_json
from stoker.runtime.folders import RunFolder

HISTORY_FILE = "stoker-history.json"


def hand_on(checkpoint: Path, target: Path) -> None:
    """Link a run's checkpoint into the new folder `target`, with a history that outlasts that run."""
    shutil.copytree(checkpoint, target, copy_function=link_or_copy)
    if history := history_after(RunFolder(checkpoint.parent.parent)):
        write_json(target / HISTORY_FILE, history)


def history_of(run: RunFolder) -> list[dict[str, Any]]:
    """That of its first weights."""
    files = (folder / HISTORY_FILE for folder in (run.inputs, run.warm_start))
    return [entry for file in files if file.exists() for entry in read_json(file)]


def history_after(run: RunFolder) -> list[dict[str, Any]]:
    """That of its checkpoints."""
    history = history_of(run)
    if run.record_file.exists() and (dataset := run.read_record().dataset):
        splits = run.read_splits()
        history.append(
            {"run": run.id, "dataset": dataset, "draw": splits.get("draw"), "moved": splits.get("moved", {})}
        )
    return history
