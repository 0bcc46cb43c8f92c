"""The scale on which a measurement's mean is modeled, and the trend of its steadiness with that mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.surface.form import warp

MAX_TOTAL_GROWTH = 3.0
"""Over the range of the points."""
MAX_POLE_SHARE = 0.95
"""Back from a scale with growth, the measurement has a pole. An estimate stops this short of it."""
BENDS = np.array([0, 0.15, 0.3, 0.45, 0.6, 0.8, 1, 1.25])
"""Of a trend, per standard deviation of the means."""
BEND_PRIOR = 0.5
"""The standard deviation of the same."""
MIN_BEND_POINTS = 15


@dataclass(frozen=True)
class Scale:
    """On it, a measurement scatters about as much everywhere (a variance-stabilizing transformation).

    Toward an instability, the measurement answers ever more strongly to the actuators, as it does to noise.
    So this scale also straightens the mean, and an estimate beyond the points foresees its rise. On the
    steady side of `center` it is the measurement's own, since an estimate must not count on a weaker answer.
    """

    logarithmic: bool
    """For a product or a ratio. The other two fields are then not used."""
    growth: float
    """Of the logarithm of the scatter, per unit of the measurement."""
    center: float

    @classmethod
    def fit(cls, means: Floats, scatters: Floats) -> Self:
        """From the stable points, whose scatters may be unknown."""
        center = float(means.mean())
        known = scatters > 0
        if not known.any():
            return cls(False, 0.0, center)
        centered = means[known] - means[known].mean()
        ridge = (4 * np.median(scatters[known])) ** 2
        growth = centered @ np.log(scatters[known]) / (centered @ centered + ridge)
        total = abs(growth) * np.ptp(means)
        return cls(False, float(growth / max(total / MAX_TOTAL_GROWTH, 1)), center)

    def forward(self, values: Floats) -> Floats:
        """From the measurement's unit."""
        if self.logarithmic:
            return np.log(values)
        offsets = values - self.center
        return np.where(self.growth * offsets > 0, warp(offsets, -self.growth), offsets)

    def back(self, scaled: Floats) -> Floats:
        """To the measurement's unit."""
        if self.logarithmic:
            return np.exp(scaled)
        share = np.minimum(self.growth * scaled, MAX_POLE_SHARE)
        return self.center + np.where(share > 0, -np.log1p(-share) / (self.growth or 1), scaled)

    def slope(self, values: Floats) -> Floats:
        """Of `back`, where it gives these values."""
        return values if self.logarithmic else np.exp(np.maximum(self.growth * (values - self.center), 0))


@dataclass(frozen=True)
class Trend:
    """A line that may bend down toward an instability: slope · warp(mean − center, bend)."""

    slope: float = 0.0
    bend: float = 0.0
    center: float = 0.0

    @classmethod
    def fit(cls, means: Floats, steadiness: Floats, min_spread: float) -> Self:
        """The most probable of `BENDS`. Means that differ by less than `min_spread` show no trend."""
        center = float(means.mean())
        spread = max(float(means.std()), min_spread)

        def least_squares(bend: float) -> tuple[float, float, float]:
            """Twice the negative log posterior, the slope and the bend."""
            shape = warp(means - center, bend)
            shape = shape - shape.mean()
            slope = float(shape @ steadiness / (shape @ shape + min_spread**2))
            variance = max(np.var(steadiness - slope * shape), np.finfo(float).tiny)
            return len(means) * np.log(variance) + (bend * spread / BEND_PRIOR) ** 2, slope, bend

        _, slope, bend = least_squares(0.0)
        if len(means) >= MIN_BEND_POINTS:
            _, slope, bend = min(map(least_squares, (-np.sign(slope) * BENDS / spread).tolist()))
        return cls(slope, bend, center)

    def __call__(self, means: Floats) -> Floats:
        return self.slope * warp(means - self.center, self.bend)

    def derivative(self, means: Floats) -> Floats:
        return self.slope + self.bend * self(means)
