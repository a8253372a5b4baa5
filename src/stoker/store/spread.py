"""The mean and spread of several runs, for every table, ranking and chart."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


def spreads(values: Values) -> tuple[Values, Values | None]:
    """The mean and the sample standard deviation over the first axis. One run has no deviation."""
    if len(values) == 1:
        return values[0], None
    with np.errstate(all="ignore"):
        # Equal values then have exactly their own mean, and no spread.
        is_same = (values == values[0]).all(axis=0)
        return np.where(is_same, values[0], values.mean(axis=0)), (values - values[0]).std(axis=0, ddof=1)


def spread(values: Sequence[float]) -> tuple[float, float | None]:
    """The same for one value of each run."""
    mean, std = spreads(np.array(values, float))
    return float(mean), None if std is None else float(std)


def mean_cost(costs: Sequence[float | None]) -> float | None:
    """None if any of the runs has none, as one that diverged: a mean of the others would flatter them."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) / len(known) if known and len(known) == len(costs) else None
