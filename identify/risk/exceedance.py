"""Two ways from a predicted mean to the probability that one cycle crosses its limit.

The scatter about the mean warns of a limit that has never been crossed. The rate of past crossings finds the
places where an engine fails without such warning. In both, the design matrix begins with a column of ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hcci.base.arrays import Floats, Mask

TAIL_SHARE = 0.01
"""The share of errors from which the tail is learned."""
NORMAL_THRESHOLD = 2.33
"""Standard deviations at which that tail begins, for normal errors."""
NORMAL_MEAN_EXCESS = 0.34
"""Standard deviations by which normal errors in the tail exceed the threshold, on average."""
TAIL_PRIOR_COUNT = 10
"""The normal tail weighs as much as this many large errors."""
RATE_RIDGE = 0.25
THINNING = 8
"""Each healthy cycle in the fit of a rate stands for this many: neighbors are nearly alike."""
ITERATIONS = 12
MAX_LOG_STEP = 2
"""The largest change, in one iteration, of any row's log variance or log rate."""


@dataclass(frozen=True)
class ScatterModel:
    """Errors whose log variance is linear in a design, with an exponential tail. A column for each limit."""

    weights: Floats
    threshold: Floats
    mean_excess: Floats

    @classmethod
    def fit(cls, design: Floats, errors: Floats) -> Self:
        """By Fisher scoring of a gamma regression on the squared errors, then peaks over a threshold."""
        squares = np.square(errors) + 1e-6
        ridge = np.diag(np.r_[0, np.ones(design.shape[1] - 1)])
        inverse_information = np.linalg.inv(design.T @ design + ridge)
        weights = np.zeros((design.shape[1], errors.shape[1]))
        weights[0] = np.log(squares.mean(axis=0))
        for _ in range(ITERATIONS):
            score = design.T @ (squares * np.exp(-design @ weights) - 1) - ridge @ weights
            weights += _damped(inverse_information @ score, design)

        standardized = errors * np.exp(-design @ weights / 2)
        threshold = np.maximum(np.quantile(standardized, 1 - TAIL_SHARE, axis=0), NORMAL_THRESHOLD)
        excess = np.maximum(standardized - threshold, 0)
        total = excess.sum(axis=0) + TAIL_PRIOR_COUNT * NORMAL_MEAN_EXCESS
        count = (excess > 0).sum(axis=0) + TAIL_PRIOR_COUNT
        return cls(weights, threshold, total / count)

    def log_exceedance(self, design: Floats, distance: Floats, mean_variance: Floats) -> Floats:
        """The log probability of an error above `distance`, when the mean is uncertain. It may pass 0."""
        sigmas = distance / np.sqrt(np.exp(design @ self.weights) + mean_variance)
        return np.asarray(np.log(TAIL_SHARE) + (self.threshold - sigmas) / self.mean_excess)


def fit_crossing_rate(design: Floats, crossed: Mask) -> Floats:
    """The weights of the log rate of crossings, by Newton's method on a Poisson regression with a ridge."""
    rows = np.vstack([design[crossed], design[~crossed][::THINNING]])
    exposure = np.full(len(rows), THINNING)
    exposure[: crossed.sum()] = 1
    ridge = np.diag(np.r_[0, np.full(design.shape[1] - 1, RATE_RIDGE)])
    observed = design[crossed].sum(axis=0)
    weights = np.zeros(design.shape[1])
    weights[0] = np.log(crossed.mean())
    for _ in range(ITERATIONS):
        expected = exposure * np.exp(rows @ weights)
        gradient = observed - expected @ rows - ridge @ weights
        hessian = (rows.T * expected) @ rows + ridge
        weights += _damped(np.linalg.solve(hessian, gradient), rows)
    return weights


def _damped(step: Floats, design: Floats) -> Floats:
    return np.asarray(step / np.maximum(np.abs(design @ step).max(axis=0) / MAX_LOG_STEP, 1))
