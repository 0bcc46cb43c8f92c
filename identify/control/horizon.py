"""How a few knots span the controller's horizon, and the linear inequalities on a plan of them."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.data.command_limits import CommandLimits

HARD_COMPLIANCE = 1e-10
"""In the unit box. Multipliers stay below about 1e5, so such a limit holds to 1e-5 of a range."""
ROUNDING = 5e-5
"""Kept from each constraint, so that no projection has to move an actuator that is to hold still."""
TRUST_COMPLIANCE = 1e-7


class Inequalities(NamedTuple):
    """rows @ plan ≤ bounds. Each has the name by which the user knows that limit."""

    rows: Floats
    bounds: Floats
    compliance: Floats
    names: list[str]

    @classmethod
    def none(cls, unknowns: int) -> "Inequalities":
        return cls(np.empty((0, unknowns)), np.empty(0), np.empty(0), [])

    def joined(self, *others: "Inequalities") -> "Inequalities":
        rows, bounds, compliance, names = zip(self, *others, strict=True)
        return Inequalities(
            np.concatenate(rows), np.concatenate(bounds), np.concatenate(compliance), list(chain(*names))
        )


class Horizon:
    """Commands are linear between knots at cycles 0, 1, 2, 4, 8, …, and constant after the last.

    A plan holds the actuators' positions in the unit box, knot after knot.

    Args:
        cycles: Its length T.
        limits: The actuators' limits, rates and constraints.
        low, high: The positions [na] between which the model has seen each actuator.
    """

    def __init__(self, cycles: int, limits: CommandLimits, low: Floats, high: Floats) -> None:
        self.low, self.high = low, high
        self.knots = np.array([0, *(2**power for power in range(8) if 2**power <= cycles / 2)])
        self.gaps = np.diff(self.knots, prepend=-1)
        """Cycles from the knot before. The first counts from the last command."""
        self.interpolation = self._interpolation(np.arange(cycles))
        """[T, knots]"""
        count, identity = len(self.knots), np.eye(len(limits.names))
        self.shift = np.kron(self._interpolation(self.knots + 1), identity)
        """Turns a plan into the same commands as seen one cycle later."""
        self.moves = np.kron(np.eye(count) - np.eye(count, k=-1), identity)
        """Turns a plan into each knot's change from the one before; the first knot's is from 0."""

        each_knot = np.vstack([identity, -identity, limits.matrix * limits.width])
        bounds = np.concatenate([high, -low, limits.bound - limits.matrix @ limits.low - ROUNDING])
        names = [f"{name} {end}" for end in ("max", "min") for name in limits.names] + list(limits.rules)
        self._levels = _hard(np.kron(np.eye(count), each_knot), np.tile(bounds, count), names * count)

        self._slow = np.flatnonzero(np.isfinite(limits.rate) | (limits.min_hold > 1))
        self._rates = np.minimum(limits.rate / np.where(limits.width > 0, limits.width, 1), 1)
        moves = self.moves.reshape(count, len(identity), -1)[:, self._slow].reshape(-1, len(self.moves))
        names = [f"{limits.names[actuator]} rate" for actuator in self._slow] * (2 * count)
        self._template = self._levels.joined(_hard(np.vstack([moves, -moves]), np.zeros(len(names)), names))

    def held(self, point: Floats) -> Floats:
        """The plan that stays at `point` [na]."""
        return np.tile(point, len(self.knots))

    def inequalities(self, last: Floats, no_rise: Floats, no_fall: Floats) -> Inequalities:
        """The limits, constraints and rates.

        Args:
            last: The last command [na], in the unit box.
            no_rise, no_fall: For how many more cycles [na] each actuator may not move that way.
        """
        if not len(self._slow):
            return self._levels
        free_cycles = np.clip(
            self.knots[:, None] + 1 - np.stack([no_rise, no_fall])[:, None], 0, self.gaps[:, None]
        )
        reach = self._rates * free_cycles
        reach[:, 0] += last, -last
        bounds = np.concatenate([self._levels.bounds, reach[..., self._slow].ravel()])
        return self._template._replace(bounds=bounds)

    def near(self, plan: Floats, radius: float, name: str) -> Inequalities:
        """A trust region: no position differs from that in `plan` by more than `radius`."""
        rows = np.vstack([np.eye(len(plan)), -np.eye(len(plan))])
        return Inequalities(
            rows, rows @ plan + radius, np.full(len(rows), TRUST_COMPLIANCE), [name] * len(rows)
        )

    def _interpolation(self, cycles: Ints) -> Floats:
        return np.column_stack([np.interp(cycles, self.knots, unit) for unit in np.eye(len(self.knots))])


def _hard(rows: Floats, bounds: Floats, names: list[str]) -> Inequalities:
    return Inequalities(rows, bounds, np.full(len(bounds), HARD_COMPLIANCE), names)
