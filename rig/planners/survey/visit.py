"""One visit to a point: its cycles, and their means, trends and scatters."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hcci.base.arrays import Floats
from hcci.rig.planners.planner import Step


@dataclass(frozen=True)
class Line:
    """A straight line through the valid values among some cycles. All NaN if there are too few."""

    mean: float = np.nan
    trend: float = np.nan
    """The change per cycle."""
    scatter: float = np.nan
    """The standard deviation about the line."""
    mean_error: float = np.nan
    trend_error: float = np.nan

    @classmethod
    def through(cls, values: Floats) -> "Line":
        time = np.flatnonzero(np.isfinite(values))
        if len(time) <= max(len(values) / 2, 2):
            return cls()
        values = values[time]
        centered = time - time.mean()
        mean = values.mean()
        trend = centered @ values / (centered @ centered)
        residuals = values - mean - trend * centered
        scatter = np.sqrt(residuals @ residuals / (len(time) - 2))
        return cls(mean, trend, scatter, scatter / np.sqrt(len(time)), scatter / np.linalg.norm(centered))


@dataclass
class Visit:
    step: Step
    """The first. Further steps only prolong its hold."""
    number: int
    """Of that step."""
    parts: list[Mapping[str, Floats]] = field(default_factory=list)

    def add(self, cycles: Mapping[str, Floats]) -> None:
        """Add cycles by column, except for those before the visit began."""
        begun = np.maximum.accumulate(cycles["step"] == self.number) | bool(self.parts)
        self.parts.append({name: values[begun] for name, values in cycles.items()})

    def last(self, name: str, count: int) -> Floats:
        """A column's values in the last cycles."""
        return np.concatenate([part[name] for part in self.parts])[-count:]

    @property
    def cycles(self) -> int:
        return sum(len(part["step"]) for part in self.parts)

    @property
    def held(self) -> int:
        """Cycles since it reached the point."""
        return max(self.cycles - len(self.step.via), 0)
