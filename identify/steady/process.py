"""Gaussian process regression with a Matérn 5/2 kernel and a length scale per input."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize

from hcci.identify.arrays import Floats

# Log-normal priors, as (median, deviation of the logarithm). They decide only what a few points leave open.
LENGTH_PRIOR = (1.0, 1.5)  # in units of the input's range
NOISE_PRIOR = (0.05, 3.0)  # in units of the signal's deviation
LENGTH_BOUNDS = (0.01, 1000.0)
NOISE_BOUNDS = (1e-5, 30.0)


def squared_distances(a: Floats, b: Floats) -> Floats:
    """Between every row of `a` and every row of `b`."""
    middle = b.mean(axis=0)
    a, b = a - middle, b - middle
    squares: Floats = a @ (-2 * b.T)
    squares += (a * a).sum(axis=1)[:, None]
    squares += (b * b).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


def matern(squares: Floats) -> Floats:
    """The Matérn 5/2 correlation at these squared distances."""
    r = np.sqrt(5 * squares)
    return (1 + r * (1 + r / 3)) * np.exp(-r)


@dataclass(frozen=True, eq=False)
class Process:
    """A fitted process, in the units of its data. Its fields are all that is stored."""

    points: Floats
    values: Floats
    lengths: Floats
    signal: float
    """The deviation of the function about the mean of `values`, far from any point."""
    noise: float
    """The deviation of a measurement about the function."""

    @classmethod
    def from_document(cls, body: Mapping[str, Any]) -> Self:
        """The process that `to_json` stored."""
        values, lengths = (np.asarray_chkfinite(body[key], float).ravel() for key in ("values", "lengths"))
        points = np.asarray_chkfinite(body["points"], float).reshape(len(values), len(lengths))
        return cls(points, values, lengths, float(body["signal"]), float(body["noise"]))

    def correlations(self, x: Floats) -> Floats:
        """Between each row of `x` and each point."""
        return matern(squared_distances(x / self.lengths, self.points / self.lengths))

    @cached_property
    def _whitener(self) -> Floats:
        """The inverse of the Cholesky factor of the measurements' correlations."""
        matrix = self.correlations(self.points)
        matrix.flat[:: len(matrix) + 1] += (self.noise / self.signal) ** 2
        whitener: Floats = lapack.dtrtri(np.linalg.cholesky(matrix), lower=True, overwrite_c=True)[0]
        return whitener

    @cached_property
    def weights(self) -> Floats:
        """What each point's correlation adds to the mean of `values`."""
        return self._whitener @ (self.values - self.values.mean()) @ self._whitener

    def mean(self, x: Floats) -> Floats:
        """The function's expected value at each row of `x`."""
        return np.asarray(self.values.mean() + self.correlations(x) @ self.weights)

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """The function's expected value and deviation at each row of `x`. The deviation leaves out `noise`."""
        correlations = self.correlations(x)
        known = blas.dtrmm(1.0, self._whitener, correlations.T, lower=True)
        unknown = np.maximum(1 - np.einsum("ij,ij->j", known, known), 0)
        return self.values.mean() + correlations @ self.weights, self.signal * np.sqrt(unknown)

    def left_out(self) -> tuple[Floats, Floats]:
        """Each value's error when predicted from the others, and that error's expected deviation."""
        precisions = np.einsum("ij,ij->j", self._whitener, self._whitener)
        return self.weights / precisions, self.signal / np.sqrt(precisions)


@dataclass(frozen=True)
class Evidence:
    """The negative log-likelihood at the best signal variance, and its derivatives."""

    cost: float
    signal: float
    by_point: Floats
    by_value: Floats
    by_log_noise: Floats


def evidence(points: Floats, values: Floats, noise: Floats | float) -> Evidence:
    """Of centered `values` at `points` given in length scales, with `noise` relative to the signal."""
    count = len(values)
    r = squared_distances(points * 5**0.5, points * 5**0.5)
    np.sqrt(r, out=r)
    decay = np.exp(-r)
    slope = (1 + r) * decay  # −3/5 of the correlation's derivative by half the squared distance
    r *= r
    decay *= r
    matrix = np.add(slope, np.divide(decay, 3, out=decay), out=r)
    matrix.flat[:: count + 1] = 1 + noise**2
    factor = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
    weights = lapack.dpotrs(factor, values, lower=True)[0]
    variance = max(values @ weights / count, 1e-24)
    cost = count / 2 * (1 + np.log(2 * np.pi * variance)) + np.log(factor.diagonal()).sum()
    # Twice the cost's derivative by each correlation; only the lower triangle is kept.
    pull = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    pull = blas.dsyr(-1 / variance, weights, lower=True, a=pull, overwrite_a=True)
    by_log_noise = pull.diagonal() * noise**2
    pull *= slope.T
    sums = blas.dsymm(5 / 3, pull, np.column_stack([points, np.ones(count)]), lower=True)
    by_point = sums[:, :-1] - sums[:, -1:] * points
    return Evidence(cost, variance**0.5, by_point, weights / variance, by_log_noise)


def fit_process(points: Floats, values: Floats, *, start: Process | None = None) -> Process:
    """The most probable process through `values`. An earlier fit as `start` saves most of the search."""
    points, values = np.asarray(points, float), np.asarray(values, float)
    spans = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    scaled, centered = (points - points.mean(axis=0)) / spans, values - values.mean()
    medians, widths = np.array([LENGTH_PRIOR] * len(spans) + [NOISE_PRIOR]).T

    def cost(logs: Floats) -> tuple[float, Floats]:
        z = scaled / np.exp(logs[:-1])
        found = evidence(z, centered, np.exp(logs[-1]))
        surprise = (logs - np.log(medians)) / widths
        slopes = np.append(-(found.by_point * z).sum(axis=0), found.by_log_noise.sum())
        return found.cost + surprise @ surprise / 2, slopes + surprise / widths

    first = medians if start is None else np.append(start.lengths / spans, start.noise / start.signal)
    bounds = np.log([LENGTH_BOUNDS] * len(spans) + [NOISE_BOUNDS])
    best = np.exp(
        minimize(cost, np.log(first), jac=True, bounds=bounds, options={"gtol": 0.02, "ftol": 1e-6}).x
    )
    signal = evidence(scaled / best[:-1], centered, best[-1]).signal
    return Process(points, values, best[:-1] * spans, signal, signal * best[-1])
