"""A text model on disk. A checkpoint or an exported bundle holds all of it, and needs neither the hub nor its base."""

import json
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from stoker.api.models import ExportFormat, ModelOffers
from stoker.datasets.labels import Target
from stoker.models.families import METADATA_KEY
from stoker.models.head import Calibration
from stoker.models.text.hub import Pinned
from stoker.runtime.checkpoints import METADATA_FILE
from stoker.runtime.errors import StokerError
from stoker.runtime.files import require_format
from stoker.training.weights import read_weights

FAMILY = "text"
EXPORTS: list[ExportFormat] = ["onnx", "folder", "safetensors"]
METADATA_FORMAT = 1
# In a checkpoint, this holds the files of the config and the tokenizer. In a bundle, it starts their entries' names.
DESCRIPTION = "transformers"


@dataclass(frozen=True)
class Metadata:
    target: Target
    base: Pinned
    max_length: int
    # Those of the table that it learnt from. Empty where each text was a file.
    columns: list[str]
    calibration: Calibration = field(default_factory=dict)

    @property
    def fields(self) -> list[str]:
        """One name for each text that the model takes."""
        return self.columns if len(self.columns) > 1 else ["Text"]

    def dumps(self) -> str:
        offers: ModelOffers = {"input": "text", "exports": EXPORTS, "fields": self.fields, "base": False}
        stored = {"format": METADATA_FORMAT, "family": FAMILY, **self.target.dump(), "base": asdict(self.base)}
        stored |= {"max_length": self.max_length, "text_columns": self.columns, "calibration": self.calibration}
        return json.dumps({**stored, "offers": offers}, indent=2)

    @classmethod
    def loads(cls, text: str, name: str) -> Self:
        try:
            stored = json.loads(text)
            if stored.get("family") != FAMILY:
                raise StokerError(f"{name} is no model that classifies or scores texts. Name one that is.")
            require_format(stored["format"], METADATA_FORMAT, Path(name))
            base = Pinned(**stored["base"])
            return cls(Target.load(stored), base, stored["max_length"], stored["text_columns"], stored["calibration"])
        except (ValueError, KeyError, TypeError) as error:
            raise StokerError(f"The model's description in {name} is damaged ({error!r}). Export it again.") from None


@dataclass(frozen=True)
class Saved:
    name: str
    metadata: Metadata
    tensors: dict[str, Tensor]
    config: Any
    tokenizer: Any

    @classmethod
    def from_checkpoint(cls, folder: Path, name: str) -> Self:
        file = folder / METADATA_FILE
        metadata = Metadata.loads(file.read_text(encoding="utf-8") if file.exists() else "{}", name)
        described = _described(metadata.base if metadata.base.trust_remote_code else folder / DESCRIPTION)
        return cls(name, metadata, read_weights(folder), *described)

    @classmethod
    def from_bundle(cls, path: Path, name: str) -> Self:
        """Opening a file never runs any code."""
        try:
            with safe_open(path, "pt") as file:
                entries = file.metadata() or {}
            metadata = Metadata.loads(entries.get(METADATA_KEY, "{}"), name)
            if metadata.base.trust_remote_code:
                raise StokerError(f"{name} needs the code of {metadata.base.name}, which a file may not ask for.")
            with tempfile.TemporaryDirectory() as folder:
                for key, text in entries.items():
                    if key.startswith(f"{DESCRIPTION}/"):
                        Path(folder, Path(key).name).write_bytes(text.encode("latin-1"))
                return cls(name, metadata, load_file(path), *_described(Path(folder)))
        except (SafetensorError, OSError, ValueError) as error:
            raise StokerError(f"{name} cannot be read as a model ({error!s:.200}). Export it again.") from None


def describe(folder: Path, config: Any, tokenizer: Any) -> None:
    """Write what, with the weights, makes a model."""
    config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _described(source: Path | Pinned) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoTokenizer

    if isinstance(source, Pinned):
        return source.load(AutoConfig), source.load(AutoTokenizer)
    options: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    return AutoConfig.from_pretrained(source, **options), AutoTokenizer.from_pretrained(source, **options)
