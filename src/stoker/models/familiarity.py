"""Whether an input is unlike the training set: its Mahalanobis distance from that set, in the network's features."""

import json
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from safetensors.torch import load, save
from torch import Tensor

from stoker.models.left_out import batches_of_units, inflations

# The entry of an exported file that holds it.
FAMILIARITY_KEY = "familiarity"
# Fewer inputs say nothing of how far they spread.
LEAST_INPUTS = 8
# The whitening matrix grows with the square of this.
_MOST_FEATURES = 1024
_FROZEN_MARGIN, _TRAINED_MARGIN = 1.2, 1.05


class _Region(NamedTuple):
    """Where familiar inputs lie in one view."""

    mean: Tensor
    # It gives the median training input a distance of 1.
    whitening: Tensor
    # Its product with a familiar input is near 1, and with a stranger less. It is zero for trained features.
    common: Tensor
    limit: Tensor

    def holds(self, view: Tensor) -> Tensor:
        features = view[:, :_MOST_FEATURES]
        distances: Tensor = ((features - self.mean) @ self.whitening.float()).norm(dim=1)
        return distances - features @ self.common <= self.limit


@dataclass(frozen=True)
class Familiarity:
    """A view is one description of inputs, shaped `[inputs, features]`. An input may be unfamiliar in any of them.

    Attributes:
        frozen: Whether training left the features alone, so that this holds for every checkpoint of its run.
    """

    regions: list[_Region]
    frozen: bool

    @classmethod
    def fit(cls, views: Sequence[Tensor], is_held_out: Tensor, units: Tensor, *, frozen: bool) -> Self:
        """Set the limits so that about 1 in 100 new inputs of the same kind lie beyond them.

        Args:
            views: Of at least `LEAST_INPUTS` training and validation inputs. Frozen features are of unit length.
            is_held_out: Which of those the network was not trained on.
            units: The same number for copies, and for the inputs of one group. A new input has none of its own there.
            frozen: As the attribute.
        """
        batches = batches_of_units(units)
        return cls([_fit(view[:, :_MOST_FEATURES].double(), is_held_out, batches, frozen) for view in views], frozen)

    def unfamiliar(self, views: Sequence[Tensor]) -> list[bool]:
        """For each input."""
        near = [each.holds(view) for each, view in zip(self.regions, views, strict=True)]
        return (~torch.stack(near).all(0)).tolist()

    def dumps(self) -> str:
        parts = {f"{at}.{name}": part for at, each in enumerate(self.regions) for name, part in each._asdict().items()}
        return json.dumps({"frozen": self.frozen, "tensors": b64encode(save(parts)).decode()})

    @classmethod
    def loads(cls, text: str) -> Self:
        stored = json.loads(text)
        parts = load(b64decode(stored["tensors"]))
        regions = [
            _Region(*(parts[f"{at}.{name}"] for name in _Region._fields))
            for at in range(len(parts) // len(_Region._fields))
        ]
        return cls(regions, stored["frozen"])


def _fit(features: Tensor, is_held_out: Tensor, batches: list[Tensor], frozen: bool) -> _Region:
    # Pretrained features differ by their subject. Trained ones give a stranger away where familiar inputs never vary.
    whitening, distances = _whitening(features, batches, shrinkage=0.2 if frozen else 0.01)
    if frozen:
        common, missed = _common(features, batches)
        scores = distances + missed
        # The last 2% of a set of photos are commonly strays, which would carry a quantile out to the strangers.
        limit = max(_FROZEN_MARGIN * scores.quantile(0.95), scores.quantile(0.98)) - 1
    else:
        common = torch.zeros_like(features[0])
        # A network draws what it was trained on closer together than anything new.
        unseen = distances[is_held_out] if is_held_out.any() else distances
        limit = _TRAINED_MARGIN * max(distances.quantile(0.99), unseen.quantile(0.95))
    return _Region(features.mean(0).float(), whitening.bfloat16().contiguous(), common.float(), limit.float() + 1e-2)


def _whitening(features: Tensor, batches: list[Tensor], shrinkage: float) -> tuple[Tensor, Tensor]:
    """And each input's distance from those of all other units."""
    centred, count = features - features.mean(0), len(features)
    spreads, axes = torch.linalg.eigh(centred.T @ centred)
    weights, squares = 1 / (spreads + shrinkage * spreads.mean() + 1e-8 * count), features.new_empty(count)
    for rows, inflation in inflations(centred @ axes, weights, batches):
        squares[rows] = inflation.diagonal(dim1=1, dim2=2) - 1 - 1 / (count - rows.shape[1])
    distances = squares.clamp(min=0).sqrt()
    scale = distances.median().clamp(min=1e-3)
    return axes * weights.sqrt() / scale, distances / scale


def _common(features: Tensor, batches: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The weights of a ridge regression that answers 1 for all, and by how much it misses each input if left out."""
    spreads, axes = torch.linalg.eigh(features.T @ features)
    components, weights = features @ axes, 1 / (spreads + max(1, len(features) / 500))
    common = axes @ (weights * components.sum(0))
    missed = (1 - features @ common)[:, None]
    for rows, inflation in inflations(components, weights, batches, centred=False):
        missed[rows] = inflation @ missed[rows]
    return common, missed[:, 0]
