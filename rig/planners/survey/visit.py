"""One visit to a point: its cycles, whether they have settled, and their average."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.envelope.fitting import SCATTER
from hcci.identify.envelope.settings import Limit
from hcci.rig.planners.planner import Observations, Step

SIGNIFICANT = 2.7
"""Standard errors from which a trend is taken to be real."""
NEGLIGIBLE = 0.03
"""A trend that uses less than this share of the room to the nearest limit, within one average."""


@dataclass
class Visit:
    step: Step
    """The first. Further steps only prolong its hold."""
    parts: list[dict[str, Floats]] = field(default_factory=list)

    def take(self, seen: Observations, number: int) -> None:
        """Add the cycles of the step with that number."""
        ours = seen.cycles["step"] == number
        self.parts.append({name: values[ours] for name, values in seen.cycles.items()})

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

    def moving(self, limits: Mapping[str, Limit], count: int) -> str:
        """The first of these columns that has not settled in the last `count` cycles, if any."""
        for name, limit in limits.items():
            values = self.last(name, count)
            if len(values) <= count / 2:
                return name
            time = np.linspace(-0.5, 0.5, len(values))
            change = time @ values / (time @ time)
            error = np.std(values - change * time, ddof=2) / np.sqrt(time @ time)
            rooms = [abs(side - values.mean()) for side in (limit.min, limit.max) if side is not None]
            if abs(change) > max(SIGNIFICANT * error, NEGLIGIBLE * min(rooms, default=limit.scatter or 0)):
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
