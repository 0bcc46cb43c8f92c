"""The mean, the trend and the scatter of a measurement, by a least-squares line."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hcci.base.arrays import Floats


@dataclass(frozen=True)
class Line:
    """All NaN if there were too few values."""

    mean: float = np.nan
    trend: float = np.nan
    """The change per unit of time."""
    scatter: float = np.nan
    """The standard deviation about the line."""
    trend_error: float = np.nan

    @classmethod
    def fit(cls, time: Floats, values: Floats) -> Self:
        """Through three or more valid values."""
        centered = time - time.mean()
        mean = values.mean()
        trend = centered @ values / (centered @ centered)
        residuals = values - mean - trend * centered
        scatter = np.sqrt(residuals @ residuals / (len(time) - 2))
        return cls(float(mean), float(trend), float(scatter), float(scatter / np.linalg.norm(centered)))

    @classmethod
    def through(cls, values: Floats) -> Self:
        """Through the valid ones among consecutive cycles, if most are valid."""
        cycles = np.flatnonzero(np.isfinite(values))
        if len(cycles) <= max(len(values) / 2, 2):
            return cls()
        return cls.fit(cycles.astype(float), values[cycles])
