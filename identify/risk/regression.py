"""Bayesian linear regression that learns cycle by cycle."""

import numpy as np
from scipy.linalg.lapack import dtrtri

from hcci.base.arrays import Floats

NOISE_VARIANCE = 0.03
"""Of one cycle's normalized margin. It allows for errors that last for several cycles."""


class BayesianRegression:
    """The weights have a standard normal prior. Only sums are kept, so the cost per cycle is constant."""

    def __init__(self, features: int, targets: int) -> None:
        self._precision = np.eye(features)
        self._moments = np.zeros((features, targets))

    def add(self, features: Floats, targets: Floats) -> None:
        features = features.astype(float)
        self._precision += features.T @ features / NOISE_VARIANCE
        self._moments += features.T @ targets / NOISE_VARIANCE

    def discount(self, share: float) -> None:
        """Let all the data so far weigh only that share."""
        self._precision = share * self._precision + (1 - share) * np.eye(len(self._precision))
        self._moments *= share

    def posterior(self) -> tuple[Floats, Floats]:
        """The mean weights, and a root R of their covariance: a prediction's variance is |features @ R|²."""
        root, _ = dtrtri(np.linalg.cholesky(self._precision), lower=True)
        weights = root.T @ (root @ self._moments)
        return weights.astype(np.float32), root.T.astype(np.float32)
