"""How one limited measurement answers the actuators: its settled mean, and its scatter."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.identify.envelope.settings import Limit
from hcci.identify.gp.regression import Posterior, fit_gp

CALM = 5.0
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
class Response:
    """Gaussian processes through the points of one measurement.

    Scatter is modeled as its reciprocal, the steadiness, which falls about linearly toward an instability
    while the scatter itself shoots up.
    """

    name: str
    unit: str
    limit: Limit
    means: tuple[Posterior, ...]
    """One; or those of the lowest and of the highest cylinder, where both matter."""
    slope: float
    """Of the steadiness against the mean."""
    steadiness: Posterior | None
    """What that slope leaves. Its inputs are the actuators and then the mean."""

    @classmethod
    def fit(cls, name: str, unit: str, limit: Limit, samples: Samples, like: Self | None = None) -> Self:
        """Given `like`, its length scales are kept, which saves their search."""
        x, stable = samples.x, samples.stable
        sides = [samples.means[stable].min(axis=1), samples.means[stable].max(axis=1)]
        if samples.means.shape[1] == 1 or None in (limit.min, limit.max):
            del sides[limit.max is None]
        worst = np.fmax.reduce(samples.scatters, axis=1)
        # How wildly a failed point scattered shows where the limit on scatter is, and nothing else.
        known = np.isfinite(worst) & (stable | bool(limit.scatter))
        usual = float(np.median(worst[known & (worst > 0)])) if (worst[known] > 0).any() else 0.0
        means = tuple(
            _young_process(x[stable], side, samples.spans, usual / 4)
            or _process(x[stable], side, like.means[k] if like else None)
            for k, side in enumerate(sides)
        )
        if not usual:
            return cls(name, unit, limit, means, 0.0, None)
        # A coarse sensor can read one value throughout, whose reciprocal would swamp the rest.
        steadiness, level = 1 / np.maximum(worst[known], usual / 3), means[-1].mean(x[known])
        centered = level - level.mean()
        slope = float(centered @ steadiness / (centered @ centered + (2 * usual) ** 2))
        inputs = np.column_stack([x[known], level])
        rest = _process(inputs, steadiness - slope * level, like.steadiness if like else None)
        return cls(name, unit, limit, means, slope, rest)

    def estimate(self, x: Floats, sigmas: float) -> Estimate:
        """At each row of `x`, with `sigmas` of its scatter kept between the mean and the limits."""
        predictions = [mean.predict(x) for mean in self.means]
        (lowest, low_error), (highest, high_error) = predictions[0], predictions[-1]
        limit, sides = self.limit, []
        if self.steadiness:
            rest, error = self.steadiness.predict(np.column_stack([x, highest]))
            steadiness, error = rest + self.slope * highest, np.hypot(error, self.slope * high_error)
            least = (self.steadiness.values + self.slope * self.steadiness.points[:, -1]).min() / 2
            scatter = 1 / np.maximum(steadiness, max(least, 1e-12))
            spread_error = sigmas * scatter**2 * error
            if limit.scatter:
                likely, low = np.minimum(limit.scatter * np.array([steadiness, steadiness - error]), CALM)
                sides.append((limit.scatter * (likely - 1), limit.scatter * (likely - low)))
        else:  # unmeasured, it may be as large as is allowed
            scatter, spread_error = np.full(len(x), limit.scatter or 0.0), np.zeros(len(x))
        if limit.min is not None:
            sides.append((lowest - sigmas * scatter - limit.min, np.hypot(low_error, spread_error)))
        if limit.max is not None:
            sides.append((limit.max - sigmas * scatter - highest, np.hypot(high_error, spread_error)))
        slack, error = np.reshape(sides, (len(sides), 2, len(x))).swapaxes(0, 1)
        return Estimate(lowest, highest, scatter, slack, error)


def _process(points: Floats, values: Floats, like: Posterior | None) -> Posterior:
    return replace(like, points=points, values=values) if like else fit_gp(points, values)


def _young_process(points: Floats, values: Floats, spans: Floats, noise: float) -> Posterior | None:
    """For a few points close together: nearly a plane. Fitted lengths would bend it back to their mean."""
    extent = float((np.ptp(points, axis=0) / spans).max())
    if len(points) >= 6 * len(spans) or extent > 0.5:
        return None
    signal = max(2 * float(np.ptp(values)) / max(extent, 0.01), 20 * noise, 1e-12)
    return Posterior(points, values, 2 * spans, signal, max(noise, signal / 1000))
