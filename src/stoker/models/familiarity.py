"""Whether an input is unlike the training set: its Mahalanobis distance from that set, in the network's features."""

import json
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from safetensors.torch import load, save
from torch import Tensor

# The entry of an exported file that holds it.
FAMILIARITY_KEY = "familiarity"
# Fewer inputs say nothing of how far they spread.
LEAST_INPUTS = 8
# The whitening matrix grows with the square of this.
_MOST_FEATURES = 1024
_MARGIN = 1.1


class _Gaussian(NamedTuple):
    mean: Tensor
    # It is scaled so that the limit is at a distance of 1.
    whitening: Tensor

    def distance(self, features: Tensor) -> Tensor:
        distance: Tensor = ((features[:, :_MOST_FEATURES] - self.mean) @ self.whitening.float()).norm(dim=1)
        return distance


@dataclass(frozen=True)
class Familiarity:
    """A view is one description of inputs, shaped `[inputs, features]`. An input may be unfamiliar in any of them.

    Attributes:
        frozen: Whether training left the features alone, so that this holds for every checkpoint of its run.
    """

    gaussians: list[_Gaussian]
    frozen: bool

    @classmethod
    def fit(cls, views: Sequence[Tensor], is_held_out: Tensor, *, frozen: bool) -> Self:
        """Set the limits so that 1 or 2 in 100 new inputs of the same kind lie beyond them.

        Args:
            views: Of at least `LEAST_INPUTS` training and validation inputs.
            is_held_out: Which of those the network was not trained on.
            frozen: As the attribute.
        """
        return cls([_fit(view[:, :_MOST_FEATURES].double(), is_held_out, frozen) for view in views], frozen)

    def unfamiliar(self, views: Sequence[Tensor]) -> list[bool]:
        """For each input."""
        near = [each.distance(view) <= 1 for each, view in zip(self.gaussians, views, strict=True)]
        return (~torch.stack(near).all(0)).tolist()

    def dumps(self) -> str:
        parts = {
            f"{at}.{name}": part for at, each in enumerate(self.gaussians) for name, part in each._asdict().items()
        }
        return json.dumps({"frozen": self.frozen, "tensors": b64encode(save(parts)).decode()})

    @classmethod
    def loads(cls, text: str) -> Self:
        stored = json.loads(text)
        parts = load(b64decode(stored["tensors"]))
        gaussians = [_Gaussian(parts[f"{at}.mean"], parts[f"{at}.whitening"]) for at in range(len(parts) // 2)]
        return cls(gaussians, stored["frozen"])


def _fit(features: Tensor, is_held_out: Tensor, frozen: bool) -> _Gaussian:
    centred, count = features - features.mean(0), len(features)
    spreads, axes = torch.linalg.eigh(centred.T @ centred)
    # Pretrained features differ by their subject. Trained ones give a stranger away where familiar inputs never vary.
    floor = (0.2 if frozen else 0.01) * spreads.mean() + 1e-8 * count
    whitening = axes / (spreads + floor).sqrt()
    # Each input's distance from all the others, by the Sherman-Morrison formula.
    leverage = (centred @ whitening).square().sum(1) * count / (count - 1)
    distances = (leverage * count / (count - 1) / (1 - leverage)).sqrt()
    if frozen:
        # The last 2% of a set of photos are commonly strays, which would carry a quantile out to the strangers.
        limit = max(_MARGIN * distances.quantile(0.95), distances.quantile(0.98))
    else:
        # A network draws what it was trained on closer together than anything new.
        limit = _MARGIN * max(each.quantile(0.99) for each in (distances, distances[is_held_out]) if len(each))
    scaled = whitening / limit.clamp(min=1e-3 / count**0.5)
    return _Gaussian(features.mean(0).float(), scaled.bfloat16().contiguous())
