"""The families of models, one for each family of datasets. The worker reaches networks only through these."""

import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import torch
from safetensors import SafetensorError, safe_open

from stoker.datasets.families import DEFAULT_FAMILY, Progress, family_name
from stoker.models.frozen_repair import repair_frozen
from stoker.runtime.checkpoints import METADATA_FILE as METADATA_FILE
from stoker.runtime.checkpoints import METADATA_KEY as METADATA_KEY
from stoker.runtime.checkpoints import Checkpoint, Checkpoints
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.runtime.run import Run
from stoker.training.trial import Trial

_FAMILIES = {
    "dense": "stoker.models.dense.family",
    "generation": "stoker.models.generation.family",
    "text": "stoker.models.text.family",
    "vision": "stoker.models.vision.family",
}
_EXPORTS = {
    "onnx": "a .onnx file",
    "safetensors": "a .safetensors file",
    "folder": "a folder (an --output with no suffix)",
    "adapter": "an adapter (--adapter)",
}
T = TypeVar("T")


class Family(Protocol):
    """A module. A `request` is a job's, as `server/models/routes.py` makes it, and `model` is from `open_model`."""

    def trial_class(self, folder: RunFolder) -> type[Trial]: ...

    def check(self, folder: RunFolder) -> dict[str, Any]:
        """Try a waiting run's network on the CPU, which also leaves its pretrained weights in the cache."""

    def open_model(self, source: Path, which: str, device: torch.device) -> Any:
        """`source` is a run's folder of checkpoints, or an exported bundle."""

    def pretrained_weights(self, checkpoint: Path) -> dict[str, torch.Tensor]:
        """Those that a checkpoint's network was published with. Only a family that stores frozen weights has it."""

    def evaluate(self, model: Any, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]: ...

    def predict(self, model: Any, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]: ...

    def export(self, model: Any, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]: ...

    def answer(self, model: Any, question: dict[str, Any]) -> Any:
        """About one input, for the warm predictor."""


def family_of_run(folder: RunFolder) -> Family:
    return family_of_dataset(folder.home.datasets / str(folder.read_record().dataset))


def family_of_dataset(folder: Path) -> Family:
    """One of images also has `preview_augmentation`."""
    return _family(family_name(folder))


def family_of_model(source: Path, which: str) -> Family:
    try:
        if source.is_file():
            with safe_open(source, "pt") as file:
                text = (file.metadata() or {})[METADATA_KEY]
        else:
            text = read_chosen(source, which, lambda folder, _: (folder / METADATA_FILE).read_text(encoding="utf-8"))
        name = json.loads(text).get("family", DEFAULT_FAMILY)
    except (OSError, SafetensorError, KeyError, ValueError, AttributeError):
        # Opening it says what is wrong with it.
        name = DEFAULT_FAMILY
    return _family(name)


def input_of(family: Family) -> str:
    """Image or text. A family that names no `INPUT` takes images."""
    return getattr(family, "INPUT", "image")


def require_input(family: Family, given: str) -> None:
    if (taken := input_of(family)) != given:
        cure = "Give --text, a table, or a JSONL or .txt file" if taken == "text" else "Give image files or folders"
        raise StokerError(f"This model takes {taken}s, not {given}s. {cure} to `stoker predict`.")


def require_export(family: Family, asked: str) -> None:
    """A family that names no `EXPORTS` writes single files."""
    if asked not in (offered := getattr(family, "EXPORTS", ("onnx", "safetensors"))):
        choices = " or ".join(_EXPORTS[each] for each in offered)
        raise StokerError(f"This model cannot be exported as {_EXPORTS[asked]}. Export {choices}.")


def read_chosen(source: Path, which: str, read: Callable[[Path, int], T], *, verify: bool = False) -> T:
    """`read` gets a checkpoint's folder and step. If a training run prunes it meanwhile, the choice is made again."""
    while True:
        chosen = Checkpoints(source).select(which)
        try:
            if verify and chosen.damage():
                repair(chosen)
                chosen.require_whole()
            return read(chosen.path, chosen.mark.step)
        except (StokerError, OSError):
            if chosen.path.exists():
                raise


def repair(checkpoint: Checkpoint) -> None:
    """Make a data run's damaged frozen weights again, where that can be done."""
    family = family_of_model(checkpoint.path.parent, str(checkpoint.mark.step))
    repair_frozen(checkpoint, lambda folder: family.pretrained_weights(folder))


def _family(name: str) -> Family:
    if name not in _FAMILIES:
        raise StokerError(f"This version of Stoker does not know {name} models. Upgrade it.")
    return cast(Family, import_module(_FAMILIES[name]))
