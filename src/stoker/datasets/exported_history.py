"""An exported model names the runs and datasets behind it, so that training it further leaks nothing."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, NonNegativeInt, StringConstraints, TypeAdapter
from safetensors import SafetensorError, safe_open

from stoker.runtime.files import write_json
from stoker.runtime.first_weights import HISTORY_FILE, history_after
from stoker.runtime.folders import RunFolder

_KEY = "stoker-history"
_Id = Annotated[str, StringConstraints(pattern=r"^[\w-]{1,80}(~\d+of\d+)?$")]


class _Entry(BaseModel):
    run: _Id
    dataset: _Id
    draw: str | None = None
    moved: dict[Literal["train", "val", "test"], list[NonNegativeInt]]


def history_entry(source: Path) -> dict[str, str]:
    """For an exported file's metadata. `source` is a run's folder of checkpoints, or an earlier export."""
    return {_KEY: json.dumps(history_after(RunFolder(source.parent)) if source.is_dir() else _read(source))}


def write_history(source: Path, folder: Path) -> None:
    """The same for an exported folder."""
    (folder / HISTORY_FILE).write_text(history_entry(source)[_KEY])


def adopt_history(run: RunFolder, models: Iterable[Path]) -> None:
    """Keep with a new run what the files or the folder that it starts from say."""
    if history := [entry for model in models for entry in _read(model)]:
        run.inputs.mkdir(exist_ok=True)
        write_json(run.inputs / HISTORY_FILE, history)


def _read(model: Path) -> list[dict[str, Any]]:
    """Empty for a model from elsewhere, and where it is damaged."""
    with suppress(OSError, SafetensorError, KeyError, ValueError):
        if model.is_dir():
            text = (model / HISTORY_FILE).read_text()
        else:
            with safe_open(model, "np") as file:
                text = (file.metadata() or {})[_KEY]
        return [entry.model_dump() for entry in TypeAdapter(list[_Entry]).validate_json(text)]
    return []
