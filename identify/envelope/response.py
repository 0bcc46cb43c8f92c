"""The settled mean and the scatter of one limited measurement, as functions of the actuators."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.data.limits import Interval
from hcci.identify.envelope.scale import Scale, Trend
from hcci.identify.envelope.settings import StabilityLimit
from hcci.identify.gp.regression import Posterior, fit_gp

MAX_SCATTER_RATIO = 5.0
"""A scatter this many times below its limit is as good as none."""
MIN_SCATTER_SHARE = 0.05
"""Of its limit. Differences below that are what is left of transients, and show no trend."""
MIN_STEADINESS_LENGTH = 0.8  # of each input's range
MIN_STEADINESS_SIGNAL = 0.1  # of the median steadiness
MIN_STEADINESS_ERROR = 0.05
CLEAR_GROWTH = 0.15
"""Of the logarithm of the scatter, while the mean moves by the limit on scatter."""
SMOOTH_POINTS = 10
"""Per input. With so many points a length is at least that input's range, and with twice as many half."""
MAX_SCATTER_POINTS = 100
"""For a scatter that has no limit of its own, and only adds to the distance that the mean keeps."""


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
    """A measurement at the points `x`, whose columns have the ranges `spans`."""

    x: Floats
    spans: Floats
    stable: Mask
    means: Floats
    """[points, cylinders], like `scatters` and `errors`."""
    scatters: Floats
    errors: Floats
    """The standard errors of `means`; NaN where they are not known."""


@dataclass(frozen=True, eq=False)
class ResponseModel:
    """Gaussian processes through the points of one measurement.

    Scatter is modeled as its reciprocal, the steadiness, which falls about linearly toward an instability
    while the scatter itself shoots up.
    """

    name: str
    unit: str
    limit: StabilityLimit
    scale: Scale
    """Of the processes in `means`."""
    means: tuple[Posterior, ...]
    """One; or those of the lowest and of the highest cylinder, where both matter."""
    trend: Trend
    """Of the steadiness against the mean."""
    steadiness: Posterior | None
    """What that trend leaves. Its inputs are those of `means`, and then the mean."""

    @classmethod
    def fit(
        cls, name: str, unit: str, limit: StabilityLimit, samples: Samples, like: Self | None = None
    ) -> Self:
        """Given `like`, its length scales are kept, which saves their search."""
        x, stable = samples.x, samples.stable
        scatter = np.fmax.reduce(samples.scatters, axis=1)  # of the worst cylinder
        scatter = np.maximum(scatter, MIN_SCATTER_SHARE * (limit.scatter or 0))
        # The scatter of a failed point shows where the limit on scatter is, and nothing else.
        known = np.isfinite(scatter) if limit.scatter else np.isfinite(scatter) & stable
        positive = scatter[known & (scatter > 0)]
        median_scatter = float(np.median(positive)) if len(positive) else 0.0
        if like and like.scale.logarithmic and samples.means[stable].min() <= 0:
            like = None
        scale = like.scale if like else _fit_scale(x[stable], samples.means[stable], scatter[stable], limit)
        errors = np.nan_to_num(np.fmax.reduce(samples.errors[stable], axis=1))
        means = []
        for index, values in enumerate(_limiting_means(samples.means[stable], limit)):
            targets, slopes = scale.forward(values), scale.slope(values)
            noise = median_scatter / 4 / float(np.median(slopes))
            process = _small_sample_gp(x[stable], targets, samples.spans, noise)
            process = process or _gp(x[stable], targets, samples.spans, like.means[index] if like else None)
            # The fitted noise stands for the usual error, so each point adds only what it has beyond that.
            excess = np.sqrt(np.maximum((errors / slopes) ** 2 - process.noise**2, 0))
            means.append(replace(process, errors=excess))
        model = cls(name, unit, limit, scale, tuple(means), trend=Trend(), steadiness=None)
        if not median_scatter:
            return model

        rows = np.flatnonzero(known)
        if not limit.scatter:
            rows = rows[:: -(-len(rows) // MAX_SCATTER_POINTS)]
        # A coarse sensor can read one value throughout, whose reciprocal would swamp the rest.
        steadiness = 1 / np.maximum(scatter[rows], median_scatter / 3)
        mean = scale.back(means[-1].mean(x[rows]))
        trend = Trend.fit(mean, steadiness, 2 * median_scatter)
        inputs = np.column_stack([x[rows], mean])
        spans = np.append(samples.spans, max(float(np.ptp(mean)), 10 * median_scatter))
        residual = _steadiness_gp(inputs, steadiness, trend, spans, like.steadiness if like else None)
        return replace(model, trend=trend, steadiness=residual)

    @property
    def values(self) -> Floats:
        """The stable points' means, on the cylinder of the last of `means`."""
        return self.scale.back(self.means[-1].values)

    @cached_property
    def min_steadiness(self) -> float:
        """Half the least that was observed. It keeps an estimate's scatter finite."""
        assert self.steadiness
        observed = self.steadiness.values + self.trend(self.steadiness.points[:, -1])
        return max(float(observed.min()) / 2, 1e-12)

    @property
    def limit_kinds(self) -> list[str]:
        """`scatter`, `min` or `max` for each row of an estimate's slack."""
        limits = {
            "scatter": self.limit.scatter if self.steadiness else None,
            "min": self.limit.min,
            "max": self.limit.max,
        }
        return [kind for kind, value in limits.items() if value is not None]

    def unstable_toward(self, kind: str) -> bool:
        """Whether the engine may become unstable on the way to that one of its `limit_kinds`.

        Of a measurement with a limit on its scatter, that is the upper one, as for a late combustion, unless
        the scatter clearly grows downward.
        """
        if not self.limit.scatter:
            return False
        downward = self.scale.growth * self.limit.scatter < -CLEAR_GROWTH
        return kind in ("scatter", "min" if downward else "max")

    def tightened(self, limit: StabilityLimit, cylinders: int) -> Self | None:
        """With the tighter of its own limit and this one. None if its models cannot tell where that is."""
        own = self.limit
        new_side = (limit.min is not None and own.min is None) or (limit.max is not None and own.max is None)
        low, high = (Interval.of(own.min, own.max) & Interval.of(limit.min, limit.max)).ends
        scatter = min(filter(None, (own.scatter, limit.scatter)), default=None)
        if (new_side and cylinders > 1) or (scatter != own.scatter and not self.steadiness):
            return None
        return replace(self, limit=own.model_copy(update={"min": low, "max": high, "scatter": scatter}))

    def estimate(self, x: Floats, sigmas: float) -> Estimate:
        """At each row of `x`, with `sigmas` of its scatter kept between the mean and the limits."""
        predictions = []
        for process in self.means:
            scaled, error = process.predict(x)
            mean = self.scale.back(scaled)
            predictions.append((mean, self.scale.slope(mean) * error))
        lowest, lowest_error = predictions[0]
        highest, highest_error = predictions[-1]
        limit = self.limit
        slacks, errors = [], []
        if self.steadiness:
            residual, residual_error = self.steadiness.predict(np.concatenate([x, highest[:, None]], axis=1))
            steadiness = residual + self.trend(highest)
            error = np.hypot(residual_error, self.trend.derivative(highest) * highest_error)
            scatter = 1 / np.maximum(steadiness, self.min_steadiness)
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
        return Estimate(
            lowest, highest, scatter, np.array(slacks).reshape(shape), np.array(errors).reshape(shape)
        )


def _limiting_means(means: Floats, limit: StabilityLimit) -> list[Floats]:
    """Of `means` [points, cylinders], those that can reach a limit: the lowest, the highest, or both."""
    if limit.max is None:
        return [means.min(axis=1)]
    if limit.min is None or means.shape[1] == 1:
        return [means.max(axis=1)]
    return [means.min(axis=1), means.max(axis=1)]


def _fit_scale(points: Floats, means: Floats, scatters: Floats, limit: StabilityLimit) -> Scale:
    if limit.scatter:
        return Scale.fit(means.max(axis=1), scatters)
    return Scale(_suits_logarithm(points, means), growth=0.0, center=0.0)


def _suits_logarithm(points: Floats, means: Floats) -> bool:
    """Whether a plane is likelier through the logarithms than through the values (Box and Cox, 1964)."""
    if means.min() <= 0 or len(points) < 3 * points.shape[1] + 3:
        return False
    values = means.mean(axis=1)
    logarithms = np.log(values)
    terms = np.column_stack([np.ones(len(points)), points - points.mean(axis=0)])
    both = np.column_stack([values, logarithms * np.exp(logarithms.mean())])
    plain, logarithmic = (both - terms @ np.linalg.lstsq(terms, both)[0]).std(axis=0)
    return bool(logarithmic < 0.9 * plain)


def _gp(points: Floats, values: Floats, spans: Floats, like: Posterior | None) -> Posterior:
    if like:
        return replace(like, points=points, values=values, errors=0.0)
    # With lengths that few points cannot support, the estimate beyond them would turn back to their mean.
    return fit_gp(points, values, shortest=spans * min(SMOOTH_POINTS * len(spans) / len(points), 1.5))


def _steadiness_gp(
    inputs: Floats, steadiness: Floats, trend: Trend, spans: Floats, like: Posterior | None
) -> Posterior:
    """What `trend` leaves. A scatter from a few dozen cycles is too rough to show fine structure."""
    along_mean = trend(inputs[:, -1])
    if like:
        process = replace(like, points=inputs, values=steadiness - along_mean, errors=0.0)
    else:
        process = fit_gp(inputs, steadiness - along_mean)
        lengths = np.maximum(process.lengths, MIN_STEADINESS_LENGTH * spans)
        lengths[-1] = min(lengths[-1], spans[-1])
        signal = max(process.signal, MIN_STEADINESS_SIGNAL * float(np.median(steadiness)))
        process = replace(process, lengths=lengths, signal=signal, noise=max(process.noise, signal / 1000))
    # Its error is a share of its size, so the points near an instability are the most precise.
    uniform = replace(process, noise=max(process.noise, float(np.mean(like.errors)) if like else 0.0))
    expected = np.maximum(uniform.mean(inputs) + along_mean, steadiness.min())
    share = np.sqrt(np.mean((steadiness / expected - 1) ** 2))
    return replace(process, noise=process.signal / 1000, errors=max(share, MIN_STEADINESS_ERROR) * expected)


def _small_sample_gp(points: Floats, values: Floats, spans: Floats, noise: float) -> Posterior | None:
    """For a few points close together: nearly a plane. Fitted lengths would bend it back to their mean."""
    extent = float((np.ptp(points, axis=0) / spans).max())
    if len(points) >= 6 * len(spans) or extent > 0.5:
        return None
    signal = max(2 * float(np.ptp(values)) / max(extent, 0.01), 20 * noise, 1e-12)
    return Posterior(points, values, 2 * spans, signal, max(noise, signal / 1000))
