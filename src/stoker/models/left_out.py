"""What a linear fit says of each input had it been left out, in closed form.

An input's whole unit is left out with it. Otherwise its copies, or the other scans of its patient, would vouch for it.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

# As shares of the features' mean variance, times the number of inputs.
_PENALTIES = (1e-4, 1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
# The time grows with the cube of a unit's size, so a larger one is left out in parts.
_LARGEST_UNIT = 256
_ROWS_AT_ONCE = 4096


def batches_of_units(units: Tensor) -> list[Tensor]:
    """The inputs' places, in batches shaped `[units, size]`. Some inputs always remain when a row is left out."""
    order = units.argsort(stable=True)
    largest = max(1, min(_LARGEST_UNIT, len(units) // 2))
    sizes = units[order].unique_consecutive(return_counts=True)[1]
    within = torch.arange(len(units)) - (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
    (starts,) = torch.where(within % largest == 0)
    lengths = starts.diff(append=torch.tensor([len(units)]))
    return [
        order[some[:, None] + torch.arange(length)]
        for length in lengths.unique().tolist()
        for some in starts[lengths == length].split(_ROWS_AT_ONCE // length)
    ]


def inflations(
    components: Tensor, weights: Tensor, batches: list[Tensor], *, centred: bool = True
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each batch, the matrices that turn a unit's residuals into those of a fit without it (Woodbury's formula).

    Args:
        components: The features along their principal axes, shaped `[inputs, axes]`.
        weights: For each axis, one over the sum of its spread and the penalty.
        batches: From `batches_of_units`.
        centred: Whether the fit has an intercept.
    """
    for rows in batches:
        own = components[rows]
        hat = ((own * weights) @ own.mT).double() + centred / len(components)
        yield rows, torch.linalg.inv((1 + 1e-6) * torch.eye(rows.shape[1]).double() - hat).to(components.dtype)


def ridge_answers(features: Tensor, targets: Tensor, units: Tensor) -> Tensor:
    """Ridge regression's answer for each input, under the penalty that makes these answers best."""
    centred, wanted = features - features.mean(0), targets - targets.mean(0)
    spreads, axes = torch.linalg.eigh((centred.T @ centred).double())
    spreads, components = spreads.to(features.dtype).clamp(min=0), centred @ axes.to(features.dtype)
    products, batches = components.T @ wanted, batches_of_units(units)

    def errors(penalty: float) -> Tensor:
        weights = 1 / (spreads + penalty * spreads.mean() + 1e-12)
        residuals: Tensor = wanted - components @ (weights[:, None] * products)
        for rows, inflation in inflations(components, weights, batches):
            residuals[rows] = inflation @ residuals[rows]
        return residuals

    return targets - min(map(errors, _PENALTIES), key=lambda each: float(each.square().sum()))
