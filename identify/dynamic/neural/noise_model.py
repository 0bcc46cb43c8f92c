"""What a free run cannot explain, and so how much each of its errors should count in a fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # loads scipy.ndimage on first use, which a linear fit need not wait for

from hcci.base.arrays import Floats, Mask
from hcci.base.jit import kernel
from hcci.identify.dynamic.metrics import rms

HUBER_SIGMAS = 3.0
"""Errors beyond this many standard deviations count in proportion, not squared (Huber)."""
DRIFT_POLE = 0.998
MAX_DRIFT_GAIN = 0.02
"""A faster drift estimate would also take up the model's own faults at held inputs."""
WINDOW_ROWS = 20
"""Rows over which errors are pooled, for their local size and for their correlation."""
REDUNDANCY_FACTOR = 1.5
"""Rows count this much less than their correlation says, as the model's own faults are no noise."""
MIN_SPREAD = 1e-5
"""What derivatives in single precision can resolve."""
MIN_INDEPENDENT_ROWS = 150
"""A log counts as at least this many. With fewer, the prior would flatten a start before it has learned."""


@dataclass(frozen=True)
class NoiseModel:
    """Each output's error as a slow drift, which a steady Kalman filter follows, plus innovations."""

    gains: Floats
    """[T, ny]: the share of each innovation that goes into the drift."""
    spread: Floats
    """[ny]: of the innovations."""
    row_weights: Floats
    """[T, ny]: below 1 where the scatter is wide, and where neighboring rows repeat each other."""
    huber_sigmas: float = HUBER_SIGMAS

    @classmethod
    def of(cls, errors: Floats, *, robust: bool = True) -> Self:
        """Unless `robust`, there is no drift and all errors count squared, so that a fit gives the mean."""
        scored = ~np.isnan(errors)
        if not robust:
            spread = np.fmax(rms(errors), MIN_SPREAD)
            row_weights = scored / _redundancy(np.nan_to_num(errors / spread), scored)
            return cls(np.zeros(errors.shape), spread, row_weights, huber_sigmas=1e6)
        standardized = np.nan_to_num(errors / _robust_spread(errors))
        clipped = np.clip(standardized, -HUBER_SIGMAS, HUBER_SIGMAS)
        # A drift shows as more variance in long sums than chance gives them.
        gain = MAX_DRIFT_GAIN * np.clip((_variance_ratio(clipped, 5 * WINDOW_ROWS) - 2) / 4, 0, 1)
        gains = gain * scored * _huber_weights(standardized)
        innovations = _innovations(errors, gains)
        spread = _robust_spread(innovations)
        clipped = np.nan_to_num(np.clip(innovations / spread, -HUBER_SIGMAS, HUBER_SIGMAS))
        redundancy = _redundancy(clipped, scored)
        local_variance = scipy.ndimage.uniform_filter1d(clipped**2, WINDOW_ROWS + 1, axis=0)
        return cls(gains, spread, scored / redundancy / ((1 + local_variance) / 2))

    def innovations(self, errors: Floats) -> Floats:
        return _innovations(errors, self.gains)

    def cost(self, innovations: Floats) -> float:
        """Twice the negative log-likelihood, up to a constant."""
        standardized = np.where(self.row_weights, abs(innovations) / self.spread, 0)
        clipped = np.minimum(standardized, self.huber_sigmas)
        return float((self.row_weights * clipped * (2 * standardized - clipped)).sum())

    def weights(self, innovations: Floats) -> Floats:
        """The weights of iteratively reweighted least squares at these innovations."""
        standardized = np.nan_to_num(innovations / self.spread)
        return self.row_weights * _huber_weights(standardized, self.huber_sigmas) / self.spread**2


def _huber_weights(standardized: Floats, sigmas: float = HUBER_SIGMAS) -> Floats:
    return sigmas / np.maximum(abs(standardized), sigmas)


def _redundancy(standardized: Floats, scored: Mask) -> Floats:
    """How many neighboring rows count as one."""
    most = max(scored.sum(axis=0).max() / MIN_INDEPENDENT_ROWS, 1)
    return np.asarray(np.clip(REDUNDANCY_FACTOR * _variance_ratio(standardized, WINDOW_ROWS), 1, most))


def _robust_spread(errors: Floats) -> Floats:
    spreads = []
    for column in errors.T:
        magnitudes, spread = abs(column[~np.isnan(column)]), np.inf
        for _ in range(3):
            clipped = np.minimum(magnitudes, HUBER_SIGMAS * spread)
            spread = np.sqrt(clipped @ clipped / len(clipped))
        spreads.append(spread)
    return np.fmax(spreads, MIN_SPREAD)


def _variance_ratio(errors: Floats, rows: int) -> Floats:
    """The variance of sums over that many rows, over what independent rows would give."""
    sums = np.add.reduceat(errors, np.arange(0, len(errors), rows))
    return np.asarray(((sums**2).sum(axis=0) + 1e-9) / (np.einsum("kj,kj->j", errors, errors) + 1e-9))


@kernel
def _innovations(errors: Floats, gains: Floats) -> Floats:
    innovations = np.empty_like(errors)
    for j in range(errors.shape[1]):
        drift = 0.0
        for k in range(len(errors)):
            innovations[k, j] = errors[k, j] - drift
            drift = DRIFT_POLE * drift + (gains[k, j] * innovations[k, j] if gains[k, j] else 0.0)
    return innovations
