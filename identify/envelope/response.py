"""How one limited measurement answers the actuators: its settled mean, and its scatter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hcci.identify.arrays import Floats
from hcci.identify.envelope.settings import Limit
from hcci.identify.steady.process import Process, fit_process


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
class Response:
    """Gaussian processes through the points of one measurement."""

    name: str
    unit: str
    limit: Limit
    means: tuple[Process, ...]
    """One; or those of the lowest and of the highest cylinder, where both matter."""
    steadiness: Process | None
    """1 / scatter, which falls about linearly toward an instability while scatter itself shoots up.

    Its inputs are the actuators and then the mean, since scatter mostly follows the level.
    """

    @classmethod
    def fit(
        cls,
        name: str,
        unit: str,
        limit: Limit,
        x: Floats,
        means: Floats,
        scatters: Floats,
        *,
        like: Self | None = None,
        tune: bool = True,
    ) -> Self:
        """Fit to `means` and `scatters` [points, cylinders]. Without `tune`, keep the lengths of `like`."""

        def through(points: Floats, values: Floats, earlier: Process | None) -> Process:
            known = np.isfinite(values)
            if earlier and not tune:
                return replace(earlier, points=points[known], values=values[known])
            return fit_process(points[known], values[known])

        sides = [np.fmin.reduce(means, axis=1), np.fmax.reduce(means, axis=1)]
        if means.shape[1] == 1 or None in (limit.min, limit.max):
            del sides[limit.max is None]
        fitted = tuple(through(x, side, like.means[k] if like else None) for k, side in enumerate(sides))
        worst = np.fmax.reduce(scatters, axis=1)
        if not (worst > 0).any():
            return cls(name, unit, limit, fitted, None)
        # A coarse sensor can read one value throughout, whose reciprocal would swamp the rest.
        steadiness = 1 / np.maximum(worst, np.median(worst[worst > 0]) / 3)
        inputs = np.column_stack([x, fitted[-1].mean(x)])
        return cls(name, unit, limit, fitted, through(inputs, steadiness, like.steadiness if like else None))

    @classmethod
    def from_document(cls, body: Mapping[str, Any], actuators: int) -> Self:
        """Rebuild a stored response."""
        means = tuple(map(Process.from_document, body["means"]))
        scatter = None if body["steadiness"] is None else Process.from_document(body["steadiness"])
        widths = {len(mean.lengths) for mean in means} | {len(scatter.lengths) - 1 if scatter else actuators}
        if not means or widths != {actuators}:
            raise ValueError("a measurement's model does not match the actuators")
        return cls(str(body["name"]), str(body["unit"]), Limit.model_validate(body["limit"]), means, scatter)

    def estimate(self, x: Floats, sigmas: float) -> Estimate:
        """At each row of `x`, with `sigmas` of its scatter kept between the mean and the limits."""
        predictions = [mean.predict(x) for mean in self.means]
        (lowest, low_error), (highest, high_error) = predictions[0], predictions[-1]
        limit = self.limit
        if self.steadiness:
            steadiness, its_error = self.steadiness.predict(np.column_stack([x, highest]))
            scatter = 1 / np.maximum(steadiness, self.steadiness.values.min() / 2)
            scatter_error = scatter**2 * its_error
        else:  # unmeasured, it may be as large as is allowed
            scatter, scatter_error = np.full(len(x), limit.scatter or 0.0), np.zeros(len(x))
        sides = []
        if limit.min is not None:
            sides.append((lowest - sigmas * scatter - limit.min, np.hypot(low_error, sigmas * scatter_error)))
        if limit.max is not None:
            sides.append((limit.max - sigmas * scatter - highest, np.hypot(high_error, sigmas * scatter_error)))
        if limit.scatter and self.steadiness:
            sides.append((limit.scatter**2 * steadiness - limit.scatter, limit.scatter**2 * its_error))
        slack, error = np.reshape(sides, (len(sides), 2, len(x))).swapaxes(0, 1)
        return Estimate(lowest, highest, scatter, slack, error)
