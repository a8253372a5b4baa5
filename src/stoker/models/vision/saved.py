"""Weights on disk: a checkpoint's folder, an exported bundle, or a file from elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from stoker.models.families import METADATA_FILE, METADATA_KEY
from stoker.models.vision.metadata import ModelMetadata
from stoker.runtime.checkpoints import CODE_FOLDER
from stoker.runtime.errors import StokerError
from stoker.spec.model import BUNDLE_SUFFIX
from stoker.training.weights import read_weights

# Training scripts commonly save their weights under one of these, beside the optimizer's state.
_WRAPPERS = ("state_dict", "model_state_dict", "model")
_PREFIXES = ("module.", "_orig_mod.")


@dataclass(frozen=True)
class Saved:
    name: str
    tensors: dict[str, Tensor]
    metadata: ModelMetadata | None = None
    # Only a checkpoint carries code. Opening a file never runs any.
    code: Path | None = None

    def require_metadata(self) -> ModelMetadata:
        if not self.metadata:
            raise StokerError(
                f"{self.name} holds weights, but no classes or network: it is not from a data run. "
                "To train from it, name the network in model.name and give this as model.weights."
            )
        if self.metadata.network.is_code and not self.code:
            raise StokerError(
                f"{self.name} was trained with the network {self.metadata.network.name}, whose code it does not hold. "
                "To train from it, give that code as model.name and this file as model.weights."
            )
        return self.metadata

    def load_into(self, model: nn.Module) -> None:
        try:
            model.load_state_dict(self.tensors)
        except RuntimeError as error:
            raise StokerError(
                f"The weights of {self.name} do not fit {self.require_metadata().network.name}: {error!s:.300}. "
                "Use the versions of Stoker and timm that trained it."
            ) from None


def read_metadata(folder: Path) -> ModelMetadata | None:
    file = folder / METADATA_FILE
    return ModelMetadata.loads(file.read_text(encoding="utf-8"), file) if file.exists() else None


def read_checkpoint(folder: Path, name: str) -> Saved:
    try:
        return Saved(name, read_weights(folder), read_metadata(folder), folder / CODE_FOLDER)
    except (OSError, SafetensorError) as error:
        raise StokerError(f"{name} cannot be read as weights ({error!s:.200}). Name another checkpoint.") from error


def read_file(path: Path, name: str) -> Saved:
    try:
        if path.suffix == BUNDLE_SUFFIX:
            with safe_open(path, "pt") as file:
                found = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
                metadata = (file.metadata() or {}).get(METADATA_KEY)
        else:
            found, metadata = torch.load(path, map_location="cpu", weights_only=True), None
    except Exception as error:
        raise StokerError(
            f"{name} cannot be read as weights ({type(error).__name__}). Expected a safetensors file, or one made by "
            "torch.save(model.state_dict(), ...). A pickled model is refused, since loading it would run its code."
        ) from error
    return Saved(name, _tensors(found, name), ModelMetadata.loads(metadata, Path(name)) if metadata else None)


def _tensors(found: object, name: str) -> dict[str, Tensor]:
    state = found if isinstance(found, Mapping) else {}
    state = next((state[key] for key in _WRAPPERS if isinstance(state.get(key), Mapping)), state)
    tensors = {str(key): value for key, value in state.items() if isinstance(value, Tensor)}
    if not tensors:
        raise StokerError(f"{name} holds no named tensors. Save it with torch.save(model.state_dict(), ...).")
    return tensors


def without_wrapper_prefixes(tensors: dict[str, Tensor], wanted: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Undo what DataParallel and torch.compile add to every name."""
    for prefix in _PREFIXES:
        tensors = {key if key in wanted else key.removeprefix(prefix): value for key, value in tensors.items()}
    return tensors
