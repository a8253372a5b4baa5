"""From validation outputs to calibrated probabilities, and to the probability from which each label is given."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

Array = NDArray[np.float64]

# Calibrated logits are counted in these bins, and a threshold is one of them from 2% to 98%.
_BINS = np.linspace(-12, 12, 481)
_CANDIDATES = _BINS[abs(_BINS) < 3.9]
# An input counts as given a label by degrees, over about this distance in logits. So the best threshold lies in the
# middle of a gap, and does not hang on one input.
_SOFTNESS = 0.3
# A label with this many validation examples is trusted as much as all the labels together.
_EVEN_TRUST = 30


def fit_scaling(outputs: Array, prior: Array, truths: NDArray[np.bool_]) -> tuple[float, Array]:
    """Platt's scaling, as a scale for all outputs and a shift for each label.

    The shifts lie on a line through the labels' `prior` log odds, so rare labels need no examples of their own.
    Softened targets keep the fit finite where no answer is wrong.
    """
    positives, negatives = truths.sum(), (~truths).sum()
    targets = np.where(truths, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def unpack(parameters: Array) -> tuple[float, Array]:
        return float(np.exp(parameters[0])), (1 + parameters[1]) * prior + parameters[2]

    def cost(parameters: Array) -> tuple[float, Array]:
        scale, shifts = unpack(parameters)
        logits = scale * outputs + shifts
        errors = expit(logits) - targets
        # The squares hold all three at no change while there is little to go by.
        loss = (np.logaddexp(0, logits) - targets * logits).sum() + parameters @ parameters / 2
        return loss, np.array([scale * (errors * outputs).sum(), errors.sum(0) @ prior, errors.sum()]) + parameters

    return unpack(minimize(cost, np.zeros(3), jac=True, method="L-BFGS-B", bounds=[(-4, 4), (-4, 4), (-50, 50)]).x)


def choose_thresholds(logits: Array, truths: NDArray[np.bool_]) -> list[float]:
    """For each label, the probability that gives the best F1, drawn towards the one that is best for all together.

    A label's own best is mostly noise while it has few examples, and with none it gets the shared one.
    """
    labels, positives = truths.shape[1], truths.sum(0)
    if not positives.any() or truths.all():
        return [0.5] * labels
    cells = _BINS[:-1].searchsorted(logits - (_BINS[1] - _BINS[0]) / 2) + np.arange(labels) * len(_BINS)
    given = expit((_BINS[:, None] - _CANDIDATES) / _SOFTNESS)
    found, called = (
        np.bincount(chosen, minlength=labels * len(_BINS)).reshape(labels, -1) @ given
        for chosen in (cells[truths], cells.ravel())
    )
    shared = _CANDIDATES[(found.sum(0) / (called.sum(0) + positives.sum())).argmax()]
    own = _CANDIDATES[(found / (called + positives[:, None])).argmax(1)]
    evidence = np.minimum(positives, len(truths) - positives)
    thresholds: list[float] = expit(shared + (own - shared) * evidence / (evidence + _EVEN_TRUST)).round(4).tolist()
    return thresholds
