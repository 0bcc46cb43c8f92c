"""Two ways from a predicted mean to the chance that one cycle crosses its limit.

The scatter about the mean warns of a limit that has never been crossed. The rate of past crossings finds the
places where an engine fails without such warning. In both, a design's first column is all ones.
"""

from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats, Mask

TAIL = 0.01
"""The share of errors from which the tail is learned."""
NORMAL_ONSET, NORMAL_DECAY = 2.33, 0.34
"""For normal errors, in standard deviations: where that tail begins, and its mean excess."""
TAIL_PRIOR = 10
"""The normal tail weighs as much as this many large errors."""
RATE_RIDGE = 0.25
THINNING = 8
"""Each healthy cycle in the fit of a rate stands for this many: neighbors are nearly alike."""


@dataclass(frozen=True)
class Scatter:
    """Errors whose log variance is linear in a design, with an exponential tail. A column for each limit."""

    weights: Floats
    onset: Floats
    decay: Floats

    @classmethod
    def fit(cls, design: Floats, errors: Floats) -> "Scatter":
        """By Fisher scoring of a gamma regression on the squared errors, then peaks over a threshold."""
        squares = np.square(errors) + 1e-6
        ridge = np.diag(np.r_[0, np.ones(design.shape[1] - 1)])
        inverse = np.linalg.inv(design.T @ design + ridge)
        weights = np.zeros((design.shape[1], errors.shape[1]))
        weights[0] = np.log(squares.mean(axis=0))
        for _ in range(12):
            step = inverse @ (design.T @ (squares * np.exp(-design @ weights) - 1) - ridge @ weights)
            weights += _damped(step, design)
        standard = errors * np.exp(-design @ weights / 2)
        onset = np.maximum(np.quantile(standard, 1 - TAIL, axis=0), NORMAL_ONSET)
        beyond = np.maximum(standard - onset, 0)
        decay = (beyond.sum(axis=0) + TAIL_PRIOR * NORMAL_DECAY) / ((beyond > 0).sum(axis=0) + TAIL_PRIOR)
        return cls(weights, onset, decay)

    def chances(self, design: Floats, room: Floats, doubt: Floats) -> Floats:
        """That an error is larger than `room`, when the mean itself has the variance `doubt`."""
        deviations = room / np.sqrt(np.exp(design @ self.weights) + doubt)
        return np.asarray(np.exp(np.minimum(np.log(TAIL) + (self.onset - deviations) / self.decay, 0)))


def fit_rate(design: Floats, crossed: Mask) -> Floats:
    """The weights of the log rate of crossings, by Newton's method on a Poisson regression with a ridge."""
    healthy = design[~crossed][::THINNING]
    rows, exposure = np.vstack([design[crossed], healthy]), np.full(crossed.sum() + len(healthy), THINNING)
    exposure[: crossed.sum()] = 1
    ridge = np.diag(np.r_[0, np.full(design.shape[1] - 1, RATE_RIDGE)])
    weights, observed = np.zeros(design.shape[1]), design[crossed].sum(axis=0)
    weights[0] = np.log(crossed.mean())
    for _ in range(12):
        expected = exposure * np.exp(rows @ weights)
        gradient = observed - expected @ rows - ridge @ weights
        weights += _damped(np.linalg.solve((rows.T * expected) @ rows + ridge, gradient), rows)
    return weights


def _damped(step: Floats, design: Floats) -> Floats:
    """So that no row's logarithm moves by more than 2."""
    return np.asarray(step / np.maximum(np.abs(design @ step).max(axis=0) / 2, 1))
