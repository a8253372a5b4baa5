"""All that a trained model needs beside its weights. It travels in checkpoints and in exported files."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from stoker.datasets.families import DEFAULT_FAMILY
from stoker.datasets.images.pixels import Preparation
from stoker.datasets.labels import Target
from stoker.models.head import Calibration
from stoker.runtime.errors import StokerError
from stoker.runtime.files import require_format

METADATA_FORMAT = 2


@dataclass(frozen=True)
class Network:
    """How to build a network, and what it takes: squares of `size` with one `mean` and `std` for each channel."""

    name: str
    size: int
    mean: list[float]
    std: list[float]

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def architecture(self) -> str:
        """Without the tag that names a timm network's weights."""
        return self.name if self.is_code else self.name.partition(".")[0]

    @property
    def is_code(self) -> bool:
        return ":" in self.name

    def is_like(self, other: Self) -> bool:
        """Whether one's weights may be meant for the other."""
        return self.architecture == other.architecture or (self.is_code and other.is_code)


@dataclass(frozen=True)
class ModelMetadata:
    target: Target
    preparation: Preparation
    network: Network
    # Validation went through the network in batches of this size, so its device had room for them.
    batch_size: int
    calibration: Calibration = field(default_factory=dict)
    family: str = DEFAULT_FAMILY
    # What only another family of images reads.
    particulars: dict[str, Any] = field(default_factory=dict)

    def dumps(self) -> str:
        stored = {"format": METADATA_FORMAT, **self.target.dump(), "preparation": self.preparation.dump()}
        stored |= {"network": asdict(self.network), "batch_size": self.batch_size, "calibration": self.calibration}
        if self.particulars:
            stored |= {"family": self.family, "particulars": self.particulars}
        return json.dumps(stored, indent=2)

    @classmethod
    def loads(cls, text: str, origin: Path) -> Self:
        try:
            stored = json.loads(text)
            require_format(stored["format"], METADATA_FORMAT, origin)
            preparation = Preparation.parse(stored["preparation"])
            network, calibration = Network(**stored["network"]), dict(stored.get("calibration", {}))
            own = stored.get("family", DEFAULT_FAMILY), dict(stored.get("particulars", {}))
            return cls(Target.load(stored), preparation, network, stored["batch_size"], calibration, *own)
        except (ValueError, KeyError, TypeError) as error:
            raise StokerError(f"The model's description in {origin} is damaged ({error!r}). Export it again.") from None
