"""The envelope as the excitation sees it: in the unit box, and cut into cells that are to be covered."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from scipy.stats import qmc

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.errors import InputError
from hcci.data.unit_box import UnitBox
from hcci.data.wiring import Actuator
from hcci.identify.envelope.envelope import Envelope

TARGET_CELLS = 512
"""In the whole box, roughly: 8 × 8 × 8 for three actuators."""
MIN_CELL_CYCLES = 20
"""Usable cycles that cover a cell."""
SOBOL_BLOCK = 2048


class CoverageGrid:
    """Points have the actuators as their last axis, each scaled so that its limits are 0 and 1."""

    def __init__(
        self, actuators: Mapping[str, Actuator], envelope: Envelope, source: str = "the envelope"
    ) -> None:
        self.names = list(actuators)
        self._order = envelope.order_of(self.names, source)
        self._envelope = envelope
        self._source = source
        self.conditions: Mapping[str, float] = dict(envelope.conditions)
        self.box = UnitBox.of(actuator.limits for actuator in actuators.values())
        self._decimals = 4 - np.floor(np.log10(self.box.width)).astype(int)
        self.divisions = min(max(round(TARGET_CELLS ** (1 / len(self.names))), 2), 32)
        self._shape = (self.divisions,) * len(self.names)
        self.centers: Floats = (np.indices(self._shape).reshape(len(self.names), -1).T + 0.5) / self.divisions
        self.inside: Mask = self.contains(self.centers)
        """By cell: whether its center is in the envelope."""
        if not self.inside.any():
            next(self.sobol_points(0))  # refuses an empty envelope

    @classmethod
    def load(cls, actuators: Mapping[str, Actuator], path: Path) -> Self:
        return cls(actuators, Envelope.load(path), str(path))

    def levels(self, points: Floats) -> Floats:
        """In the actuators' units, rounded to the digits that are worth writing."""
        scale = 10.0**self._decimals
        rounded = np.round(self.box.from_unit(points) * scale) / scale
        return self.box.clip(rounded)

    def contains(self, points: Floats) -> Mask:
        return self._envelope.contains(self.levels(points)[..., self._order])

    def sobol_points(self, seed: int) -> Iterator[Floats]:
        """The points of a scrambled Sobol sequence that lie in the envelope."""
        sobol = qmc.Sobol(len(self.names), rng=seed)
        found = 0
        while True:
            points = sobol.random(SOBOL_BLOCK)
            points = points[self.contains(points)]
            found += len(points)
            if not found and sobol.num_generated >= 4 * SOBOL_BLOCK:
                raise InputError(
                    f"{self._source} is empty within the actuators' limits. Check those, or survey again."
                )
            yield from points

    def cell(self, points: Floats) -> Ints:
        indices = np.clip((points * self.divisions).astype(int), 0, self.divisions - 1)
        return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), self._shape))

    def visits(self, points: Floats) -> Ints:
        """How many of `points` lie in each cell."""
        return np.bincount(self.cell(points), minlength=len(self.centers))

    def coverage(self, visits: Ints) -> float:
        """Of the cells inside the envelope, the share with enough usable cycles."""
        return float(np.mean(visits[self.inside] >= MIN_CELL_CYCLES)) if self.inside.any() else 1.0
