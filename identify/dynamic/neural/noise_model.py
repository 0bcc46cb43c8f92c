"""What a free run cannot explain, and so how much each of its errors should count in a fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from hcci.base.arrays import Floats
from hcci.base.jit import kernel

OUTLIER = 3.0
"""Errors beyond this many standard deviations count in proportion, not squared (Huber)."""
DRIFT_POLE = 0.998
MAX_DRIFT_GAIN = 0.02
"""A faster drift estimate would also take up the model's own faults at held inputs."""
WINDOW = 20
"""Rows over which errors are pooled, for their local size and for their correlation."""
CAUTION = 1.5
"""Rows count this much less than their correlation says, as the model's own faults are no noise."""
INDEPENDENT_ROWS = 150
"""The fewest that a log counts as. With less, the prior would flatten a start before it has learned."""


@dataclass(frozen=True)
class Noise:
    """Each output's error as a slow drift, which a steady Kalman filter follows, plus innovations."""

    gains: Floats
    """[T, ny]: the share of each innovation that goes into the drift."""
    spread: Floats
    """[ny]: of the innovations."""
    trust: Floats
    """[T, ny]: below 1 where the scatter is wide, and where neighboring rows repeat each other."""

    @classmethod
    def of(cls, errors: Floats) -> Self:
        scored = ~np.isnan(errors)
        sizes = np.nan_to_num(errors / _robust_spread(errors))
        held = np.clip(sizes, -OUTLIER, OUTLIER)
        # A drift shows as more variance in long sums than chance gives them.
        gain = MAX_DRIFT_GAIN * np.clip((_pooled(held, 5 * WINDOW) - 2) / 4, 0, 1)
        gains = gain * scored * _huber_weights(sizes)
        news = _innovations(errors, gains)
        spread = _robust_spread(news)
        held = np.nan_to_num(np.clip(news / spread, -OUTLIER, OUTLIER))
        most = max(scored.sum(axis=0).max() / INDEPENDENT_ROWS, 1)
        redundancy = np.clip(CAUTION * _pooled(held, WINDOW), 1, most)
        local = uniform_filter1d(held**2, WINDOW + 1, axis=0)
        return cls(gains, spread, scored / redundancy / ((1 + local) / 2))

    def innovations(self, errors: Floats) -> Floats:
        return _innovations(errors, self.gains)

    def cost(self, innovations: Floats) -> float:
        """Twice the negative log-likelihood, up to a constant."""
        sizes = np.where(self.trust, abs(innovations) / self.spread, 0)
        held = np.minimum(sizes, OUTLIER)
        return float((self.trust * held * (2 * sizes - held)).sum())

    def weights(self, innovations: Floats) -> Floats:
        """Those of the least-squares problem that touches the cost at these innovations."""
        return self.trust * _huber_weights(np.nan_to_num(innovations / self.spread)) / self.spread**2


def _huber_weights(sizes: Floats) -> Floats:
    return OUTLIER / np.maximum(abs(sizes), OUTLIER)


def _robust_spread(errors: Floats) -> Floats:
    spreads = []
    for column in errors.T:
        sizes, spread = abs(column[~np.isnan(column)]), np.inf
        for _ in range(3):
            held = np.minimum(sizes, OUTLIER * spread)
            spread = np.sqrt(held @ held / len(held))
        spreads.append(spread)
    # The floor is what derivatives in single precision can resolve.
    return np.fmax(spreads, 1e-5)


def _pooled(errors: Floats, rows: int) -> Floats:
    """The variance of sums over that many rows, over what independent rows would give."""
    sums = np.add.reduceat(errors, np.arange(0, len(errors), rows))
    return np.asarray(((sums**2).sum(axis=0) + 1e-9) / (np.einsum("kj,kj->j", errors, errors) + 1e-9))


@kernel
def _innovations(errors: Floats, gains: Floats) -> Floats:
    left = np.empty_like(errors)
    for j in range(errors.shape[1]):
        drift = 0.0
        for k in range(len(errors)):
            left[k, j] = errors[k, j] - drift
            drift = DRIFT_POLE * drift + (gains[k, j] * left[k, j] if gains[k, j] else 0.0)
    return left
