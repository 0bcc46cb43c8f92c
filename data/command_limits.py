"""What may be commanded: each actuator's limits and rate, and the linear constraints between actuators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.errors import InputError
from hcci.data.constraints import parse_constraint
from hcci.data.limits import Interval
from hcci.data.unit_box import UnitBox

TOLERANCE = 1e-9
"""The share of an actuator's range by which rounding may pass a limit, a rate or a constraint."""
MIN_ROOM = 1e-4
"""Constraints must leave room for a ball of this radius in the unit box."""


@dataclass(frozen=True, eq=False)
class CommandLimits(UnitBox):
    """Levels are in the actuators' own units, with the actuators on the last axis in the order of `names`."""

    names: tuple[str, ...]
    rate: Floats
    """The largest change per cycle; infinite for an actuator that may jump."""
    min_hold: Ints
    """The fewest cycles from the start of one step to the start of the next."""
    matrix: Floats
    bound: Floats
    """The constraints are `matrix @ levels <= bound`. A row's excess is a distance in the unit box."""
    rules: tuple[str, ...]
    """Each row's constraint as the user wrote it."""

    @classmethod
    def build(
        cls,
        ranges: Mapping[str, Interval],
        constraints: Sequence[str] = (),
        rates: Mapping[str, float | None] | None = None,
        min_holds: Mapping[str, int | None] | None = None,
    ) -> Self:
        """From finite ranges by actuator, and rules such as `main - pilot >= 8`."""
        names = tuple(ranges)
        box = UnitBox.of(ranges.values())
        matrix, bound, rules = np.zeros((0, len(names))), np.zeros(0), []
        for text in constraints:
            rows, bounds = parse_constraint(text, names)
            length = np.linalg.norm(rows * box.width, axis=1)
            length[length == 0] = 1.0
            matrix = np.vstack([matrix, rows / length[:, None]])
            bound = np.append(bound, bounds / length)
            rules += [text] * len(rows)
        rate = np.array([(rates or {}).get(name) or np.inf for name in names], dtype=float)
        min_hold = np.array([(min_holds or {}).get(name) or 1 for name in names])
        return cls(box.low, box.high, names, rate, min_hold, matrix, bound, tuple(rules))

    @property
    def paced(self) -> bool:
        """Whether a step depends on the one before, through a rate or a least hold."""
        return bool(np.isfinite(self.rate).any() or (self.min_hold > 1).any())

    def allows(self, levels: ArrayLike, previous: ArrayLike | None = None) -> Mask:
        """Whether levels keep the limits and constraints, and the rates from the cycle before if given."""
        levels = np.asarray(levels, dtype=float)
        low, high = self._reach(previous)
        slack = TOLERANCE * self.width
        within = ((levels >= low - slack) & (levels <= high + slack)).all(axis=-1)
        return np.asarray(within & ~self._breaks(levels).any(axis=-1))

    def broken_rule(self, levels: ArrayLike) -> str | None:
        """The first constraint that one command breaks."""
        rows = np.flatnonzero(self._breaks(np.asarray(levels, dtype=float)))
        return self.rules[rows[0]] if len(rows) else None

    def nearest(self, target: ArrayLike, previous: ArrayLike | None = None) -> Floats:
        """The allowed command that is nearest to `target` in the unit box, shape (actuators,).

        With `previous`, the command of the cycle before, it also keeps the rates. If no command within the
        rates keeps the constraints, it is the step towards the nearest one that does.
        """
        target = np.asarray(target, dtype=float)
        low, high = self._reach(previous)
        clipped: Floats = np.minimum(np.maximum(target, low), high)
        if not self.rules or not self._breaks(clipped).any():
            return clipped
        projected = self._project(target, low, high)
        if projected is None and previous is not None:
            projected = self._project(np.asarray(previous, dtype=float), self.low, self.high)
        if projected is None:
            raise InputError("constraints: no command keeps them all. Correct or remove one.")
        return np.clip(projected, low, high)

    def travel_cycles(self, start: ArrayLike, end: ArrayLike) -> Ints:
        """The cycles that each actuator needs at its rate; 1 for a jump, and 0 if it stays."""
        distance = np.abs(np.subtract(end, start, dtype=float))
        cycles = np.maximum(np.ceil(distance / self.rate - TOLERANCE), distance > 0)
        return np.asarray(cycles, dtype=int)

    def check_room(self) -> None:
        """Raise `InputError`, naming the fewest constraints at fault, unless they leave room to move."""
        if self._has_room(self.rules):
            return
        culprits = list(dict.fromkeys(self.rules))
        for rule in list(culprits):
            others = [other for other in culprits if other != rule]
            if not self._has_room(others):
                culprits = others
        named = " and ".join(map(repr, culprits))
        problem = "leaves no room" if len(culprits) == 1 else "exclude each other"
        raise InputError(
            f"constraints: {named} {problem} within the actuators' limits. Correct or remove one."
        )

    def _has_room(self, rules: Sequence[str]) -> bool:
        if not rules:
            return True
        rows = np.isin(self.rules, rules)
        tighter = replace(self, matrix=self.matrix[rows], bound=self.bound[rows] - MIN_ROOM)
        return tighter._project((self.low + self.high) / 2, self.low, self.high) is not None

    def _breaks(self, levels: Floats) -> Mask:
        return np.asarray(levels @ self.matrix.T - self.bound > TOLERANCE)

    def _reach(self, previous: ArrayLike | None) -> tuple[Floats, Floats]:
        """The lowest and highest levels one cycle after `previous`. The limits come before the rates."""
        if previous is None:
            return self.low, self.high
        return self.clip(np.subtract(previous, self.rate)), self.clip(np.add(previous, self.rate))

    def _project(self, target: Floats, low: Floats, high: Floats) -> Floats | None:
        """Least distance programming (Lawson and Hanson 1974, chapter 23). None if there is no solution."""
        from scipy.optimize import nnls  # slow to import; `check_room` does so long before the first cycle

        scale = np.where(self.width > 0, self.width, 1.0)
        # A target far outside would cost the solution its precision.
        target = np.clip(target, self.low - scale, self.high + scale)
        identity = np.eye(len(target))
        # The move z from the target, in the unit box, must keep normals @ z >= offsets.
        normals = np.vstack([-self.matrix * scale, identity, -identity])
        excess = self.matrix @ target - self.bound
        offsets = np.concatenate([excess, (low - target) / scale, (target - high) / scale])
        system = np.vstack([normals.T, offsets])
        goal = np.append(np.zeros(len(target)), 1.0)
        residual = system @ nnls(system, goal, maxiter=30 * len(offsets))[0] - goal
        if -residual[-1] < TOLERANCE:
            return None
        return np.asarray(target - scale * residual[:-1] / residual[-1])
