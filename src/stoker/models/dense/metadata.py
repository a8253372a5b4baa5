"""All that a trained dense model needs beside its weights."""

from dataclasses import asdict, dataclass
from typing import Self

from stoker.datasets.dense.framing import Framing
from stoker.datasets.dense.scaling import Scaling
from stoker.datasets.labels import Target
from stoker.models.vision.metadata import ModelMetadata, Network
from stoker.runtime.errors import StokerError

FAMILY = "dense"


@dataclass(frozen=True)
class DenseMetadata:
    target: Target
    scaling: Scaling
    # Its `size` is the side of a training crop.
    network: Network
    # Which of a timm backbone's feature maps the decoder takes. Layers after the last are left out.
    maps: list[int] | None
    framing: Framing
    threshold: float | None = None

    @classmethod
    def of(cls, stored: ModelMetadata) -> Self:
        own = stored.particulars
        try:
            scaling, framing = Scaling.parse(stored.preparation.dump()), Framing.parse(own["framing"])
            return cls(stored.target, scaling, stored.network, own["maps"], framing, own["threshold"])
        except (KeyError, TypeError) as error:
            raise StokerError(f"The model's description is damaged ({error!r}). Export it again.") from None

    def dumps(self) -> str:
        own = {"maps": self.maps, "framing": asdict(self.framing), "threshold": self.threshold}
        return ModelMetadata(self.target, self.scaling, self.network, 1, family=FAMILY, particulars=own).dumps()
