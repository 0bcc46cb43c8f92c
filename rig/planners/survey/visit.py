"""One visit to a point: its cycles, whether they have settled, and their average."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.envelope.fitting import SCATTER
from hcci.identify.envelope.settings import StabilityLimit
from hcci.rig.planners.planner import Observations, Step

TREND_SIGMAS = 2.7
"""Standard errors from which a trend is taken to be real."""
NEGLIGIBLE_TREND = 0.03
"""A share of the distance to the nearest limit, within one average."""


@dataclass
class Visit:
    step: Step
    """The first. Further steps only prolong its hold."""
    parts: list[dict[str, Floats]] = field(default_factory=list)

    def add(self, observations: Observations, number: int) -> None:
        """Add the cycles of the step with that number."""
        rows = observations.cycles["step"] == number
        self.parts.append({name: values[rows] for name, values in observations.cycles.items()})

    def column(self, name: str) -> Floats:
        return np.concatenate([part[name] for part in self.parts])

    @property
    def cycles(self) -> int:
        return len(self.column("step"))

    @property
    def held(self) -> int:
        """Cycles since it reached the point."""
        return max(self.cycles - len(self.step.via), 0)

    def last(self, name: str, count: int) -> Floats:
        """The valid values among the last cycles."""
        values = self.column(name)[-count:]
        return values[np.isfinite(values)]

    def unsettled(self, limits: Mapping[str, StabilityLimit], count: int) -> str:
        """The first of these columns that has not settled in the last `count` cycles, if any."""
        for name, limit in limits.items():
            values = self.last(name, count)
            if len(values) <= count / 2:
                return name
            time = np.linspace(-0.5, 0.5, len(values))
            change = time @ values / (time @ time)
            error = np.std(values - change * time, ddof=2) / np.sqrt(time @ time)
            distances = [abs(end - values.mean()) for end in (limit.min, limit.max) if end is not None]
            negligible = NEGLIGIBLE_TREND * min(distances, default=limit.scatter or 0)
            if abs(change) > max(TREND_SIGMAS * error, negligible):
                return name
        return ""

    def average(self, names: list[str], count: int) -> dict[str, float]:
        """The mean and the standard deviation of each column over the last `count` cycles."""
        row = {}
        for name in names:
            values = self.last(name, count)
            row[name] = float(values.mean()) if len(values) > 1 else np.nan
            row[name + SCATTER] = float(values.std(ddof=1)) if len(values) > 1 else np.nan
        return row
