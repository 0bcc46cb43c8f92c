"""Gaussian process regression with a Matérn 5/2 kernel and a length scale per input."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from hcci.base.arrays import Floats
from hcci.identify.gp.hyperparameters import fit_hyperparameters
from hcci.identify.surface.activations import center_factors, matern, squared_distances


@dataclass(frozen=True, eq=False)
class Posterior:
    """A process given its points, in their units (Rasmussen and Williams, 2006, algorithm 2.1)."""

    points: Floats
    values: Floats
    lengths: Floats
    signal: float
    """The deviation of the function about the mean of `values`, far from any point."""
    noise: float
    """The deviation of a measurement about the function."""
    errors: Floats | float = 0.0
    """Each measurement's own standard error, which adds to `noise`."""

    def correlations(self, x: Floats) -> Floats:
        """Between each row of `x` and each point."""
        return matern(squared_distances(x - self.points[0], self._factors))

    @cached_property
    def _prior_mean(self) -> float:
        return float(self.values.mean())

    @cached_property
    def _factors(self) -> Floats:
        return center_factors(self.points - self.points[0], 1 / self.lengths)

    @cached_property
    def whitener(self) -> Floats:
        """The inverse of the Cholesky factor of the measurements' correlations."""
        matrix = self.correlations(self.points)
        matrix.flat[:: len(matrix) + 1] += (self.noise**2 + self.errors**2) / self.signal**2
        whitener: Floats = lapack.dtrtri(np.linalg.cholesky(matrix), lower=True, overwrite_c=True)[0]
        return whitener

    @cached_property
    def weights(self) -> Floats:
        """What each point's correlation adds to the mean of `values`."""
        return np.asarray(self.whitener @ (self.values - self.values.mean()) @ self.whitener)

    def mean(self, x: Floats) -> Floats:
        """The function's expected value at each row of `x`."""
        return np.asarray(self._prior_mean + self.correlations(x) @ self.weights)

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """The function's expected value and deviation at each row of `x`. The latter leaves out `noise`."""
        correlations = self.correlations(x)
        whitened = blas.dtrmm(1.0, self.whitener, correlations.T, lower=True)
        variance = np.maximum(1 - np.einsum("ij,ij->j", whitened, whitened), 0)
        return self._prior_mean + correlations @ self.weights, self.signal * np.sqrt(variance)

    def precisions(self) -> Floats:
        """The inverse of the measurements' covariance matrix."""
        return self.whitener.T @ self.whitener / self.signal**2


def fit_gp(points: Floats, values: Floats, shortest: Floats | None = None) -> Posterior:
    """The most probable process through `values`, whose lengths are at least `shortest` [inputs]."""
    points, values = np.asarray(points, float), np.asarray(values, float)
    half_ranges = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0) / 2, 1.0)
    centered = values - values.mean()
    hyper = fit_hyperparameters(
        (points - points.mean(axis=0)) / half_ranges,
        centered / (np.ptp(values) or 1.0),
        shortest=None if shortest is None else shortest / half_ranges,
    )
    unit_signal = Posterior(points, values, hyper.lengths[0] * half_ranges, 1.0, hyper.noise)
    signal = max(float(centered @ unit_signal.weights) / len(values), 1e-24) ** 0.5
    return replace(unit_signal, signal=signal, noise=signal * hyper.noise)
