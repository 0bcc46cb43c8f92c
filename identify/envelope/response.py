"""The settled mean and the scatter of one limited measurement, as functions of the actuators."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.identify.envelope.settings import StabilityLimit
from hcci.identify.gp.regression import Posterior, fit_gp

MAX_SCATTER_RATIO = 5.0
"""A scatter this many times below its limit is as good as none."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A measurement at some settings. On one cylinder, `lowest` and `highest` are the same."""

    lowest: Floats
    highest: Floats
    """The mean of the cylinder where it is highest."""
    scatter: Floats
    slack: Floats
    """[limits, settings]: how far inside each of its limits, in the measurement's unit."""
    error: Floats
    """The standard error of `slack`."""


@dataclass(frozen=True, eq=False)
class Samples:
    """A measurement at the points `x`, with the actuators' ranges as `spans`."""

    x: Floats
    spans: Floats
    stable: Mask
    means: Floats
    """[points, cylinders], like `scatters`."""
    scatters: Floats


@dataclass(frozen=True, eq=False)
class ResponseModel:
    """Gaussian processes through the points of one measurement.

    Scatter is modeled as its reciprocal, the steadiness, which falls about linearly toward an instability
    while the scatter itself shoots up.
    """

    name: str
    unit: str
    limit: StabilityLimit
    means: tuple[Posterior, ...]
    """One; or those of the lowest and of the highest cylinder, where both matter."""
    slope: float
    """Of the steadiness against the mean."""
    steadiness: Posterior | None
    """What that slope leaves. Its inputs are the actuators and then the mean."""

    @classmethod
    def fit(
        cls, name: str, unit: str, limit: StabilityLimit, samples: Samples, like: Self | None = None
    ) -> Self:
        """Given `like`, its length scales are kept, which saves their search."""
        x, stable = samples.x, samples.stable
        scatter = np.fmax.reduce(samples.scatters, axis=1)  # of the worst cylinder
        # The scatter of a failed point shows where the limit on scatter is, and nothing else.
        known = np.isfinite(scatter) if limit.scatter else np.isfinite(scatter) & stable
        positive = scatter[known & (scatter > 0)]
        median_scatter = float(np.median(positive)) if len(positive) else 0.0
        means = tuple(
            _small_sample_gp(x[stable], values, samples.spans, noise=median_scatter / 4)
            or _gp(x[stable], values, like.means[index] if like else None)
            for index, values in enumerate(_limiting_means(samples.means[stable], limit))
        )
        if not median_scatter:
            return cls(name, unit, limit, means, slope=0.0, steadiness=None)

        # A coarse sensor can read one value throughout, whose reciprocal would swamp the rest.
        steadiness = 1 / np.maximum(scatter[known], median_scatter / 3)
        mean = means[-1].mean(x[known])
        centered = mean - mean.mean()
        ridge = (2 * median_scatter) ** 2
        slope = float(centered @ steadiness / (centered @ centered + ridge))
        inputs = np.column_stack([x[known], mean])
        residual = _gp(inputs, steadiness - slope * mean, like.steadiness if like else None)
        return cls(name, unit, limit, means, slope, residual)

    def estimate(self, x: Floats, sigmas: float) -> Estimate:
        """At each row of `x`, with `sigmas` of its scatter kept between the mean and the limits."""
        predictions = [mean.predict(x) for mean in self.means]
        lowest, lowest_error = predictions[0]
        highest, highest_error = predictions[-1]
        limit = self.limit
        slacks, errors = [], []
        if self.steadiness:
            residual, residual_error = self.steadiness.predict(np.column_stack([x, highest]))
            steadiness = residual + self.slope * highest
            error = np.hypot(residual_error, self.slope * highest_error)
            observed = self.steadiness.values + self.slope * self.steadiness.points[:, -1]
            scatter = 1 / np.maximum(steadiness, max(observed.min() / 2, 1e-12))
            spread_error = sigmas * scatter**2 * error  # of `sigmas * scatter`, to first order
            if limit.scatter:
                ratio = np.minimum(limit.scatter * steadiness, MAX_SCATTER_RATIO)
                low_ratio = np.minimum(limit.scatter * (steadiness - error), MAX_SCATTER_RATIO)
                slacks.append(limit.scatter * (ratio - 1))
                errors.append(limit.scatter * (ratio - low_ratio))
        else:  # unmeasured, it may be as large as is allowed
            scatter = np.full(len(x), limit.scatter or 0.0)
            spread_error = np.zeros(len(x))
        if limit.min is not None:
            slacks.append(lowest - sigmas * scatter - limit.min)
            errors.append(np.hypot(lowest_error, spread_error))
        if limit.max is not None:
            slacks.append(limit.max - sigmas * scatter - highest)
            errors.append(np.hypot(highest_error, spread_error))
        shape = len(slacks), len(x)
        return Estimate(lowest, highest, scatter, np.reshape(slacks, shape), np.reshape(errors, shape))


def _limiting_means(means: Floats, limit: StabilityLimit) -> list[Floats]:
    """Of `means` [points, cylinders], those that can reach a limit: the lowest, the highest, or both."""
    if limit.max is None:
        return [means.min(axis=1)]
    if limit.min is None or means.shape[1] == 1:
        return [means.max(axis=1)]
    return [means.min(axis=1), means.max(axis=1)]


def _gp(points: Floats, values: Floats, like: Posterior | None) -> Posterior:
    return replace(like, points=points, values=values) if like else fit_gp(points, values)


def _small_sample_gp(points: Floats, values: Floats, spans: Floats, noise: float) -> Posterior | None:
    """For a few points close together: nearly a plane. Fitted lengths would bend it back to their mean."""
    extent = float((np.ptp(points, axis=0) / spans).max())
    if len(points) >= 6 * len(spans) or extent > 0.5:
        return None
    signal = max(2 * float(np.ptp(values)) / max(extent, 0.01), 20 * noise, 1e-12)
    return Posterior(points, values, 2 * spans, signal, max(noise, signal / 1000))
