"""One visit to a point: its step and its cycles."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hcci.base.arrays import Floats
from hcci.rig.planners.planner import Step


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
