"""Which actuators may step now, and how long a step takes, by their rates and least holds."""

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.data.command_limits import CommandLimits
from hcci.rig.planners.excitation.region import Region
from hcci.rig.planners.planner import Levels, Observations

MAX_TRAVEL = 1000
"""Cycles. An actuator that would need more takes a shorter step."""


def rest_after_retreat(limits: CommandLimits, travel: Ints) -> Ints:
    """The cycles for which each actuator may not step, when the rig has just sent it on that much travel."""
    return np.where(limits.min_hold > 1, limits.min_hold + travel, 0)


class Pacing:
    """After it arrives, an actuator rests for its `min_hold`, or for as long as it traveled if that is more.

    Meanwhile the others go on stepping. Points are levels in the unit box. `tick` is the fewest cycles for
    which a step is held once all have arrived.
    """

    def __init__(self, region: Region, tick: int) -> None:
        self._region = region
        self._limits = limits = region.limits
        self._tick = tick
        self._rate = limits.rate / limits.width
        self.paced = limits.paced
        self._levels = np.full(len(limits.names), np.nan)
        self._waits: Ints = rest_after_retreat(limits, np.zeros_like(limits.min_hold))
        """The cycles until each may step again."""

    @property
    def here(self) -> Floats:
        return self._limits.to_unit(self._levels)

    @property
    def free(self) -> Mask:
        """By actuator: whether it may step now."""
        return self._waits <= 0

    def observe(self, observations: Observations) -> None:
        """Take in what the rig has done since the last call, which need not be what was planned."""
        if np.isnan(self._levels).any():
            self.start_at(observations.levels)
            return
        match observations.endings:
            case [result] if result.how == "held" and result.step.levels == observations.levels:
                self.advance(observations.levels, result.step.hold)
            case results:
                moved = self._levels != observations.levels
                way_back = np.zeros_like(self._waits)
                for result in results:
                    moved |= self._levels != result.step.levels
                    way_back = self._limits.travel_cycles(result.step.levels, observations.levels)
                waits = self._waits - len(observations.cycles["cycle"])
                self._waits = np.where(moved, rest_after_retreat(self._limits, way_back), waits)
                self._levels = np.array(observations.levels)

    def start_at(self, levels: Levels) -> None:
        self._levels = np.array(levels)

    def advance(self, levels: Levels, cycles: int) -> None:
        """A step to `levels` has lasted for `cycles`, its travel included."""
        if self.paced:
            self._waits = self._waits_after(levels) - cycles
        self._levels = np.array(levels)

    def candidates(self, points: Floats, movable: Mask | None = None) -> Floats:
        """Points of the region, moved to where a step can go now. Those that then leave it are dropped.

        Only the `movable` actuators step, by default all that are free.
        """
        if not self.paced:
            return points
        reach = np.where(self.free if movable is None else movable, MAX_TRAVEL * self._rate, 0)
        reachable = np.clip(points, self.here - reach, self.here + reach)
        keep = np.ones(len(points), bool)
        moved = (reachable != points).any(axis=1)
        if moved.any():
            keep[moved] = self._region.contains(reachable[moved])
        if self._limits.rules:  # actuators of different rates can break a constraint on the way
            paths = self.paths(reachable, self.travel(reachable))
            keep &= self._limits.allows(self._limits.from_unit(paths)).all(axis=1)
        return np.asarray(reachable[keep])

    def levels(self, point: Floats) -> Levels:
        """A candidate in the actuators' units. One that stays keeps its level to the last digit."""
        return tuple(np.where(point == self.here, self._levels, self._region.levels(point)).tolist())

    def paths(self, points: Floats, cycles: int, start: Floats | None = None) -> Floats:
        """[points, cycles, actuators]: the commands in a step to each point, from here or from `start`."""
        origin = self.here if start is None else start[:, None]
        reach = np.arange(1, cycles + 1)[:, None] * self._rate
        return np.asarray(np.clip(points[:, None], origin - reach, origin + reach))

    def travel(self, points: Floats) -> int:
        """The cycles in which the slowest actuator gets to the farthest of `points`; at least 1."""
        return int(self._limits.travel_cycles(self._levels, self._limits.from_unit(points)).max(initial=1))

    def horizon(self, points: Floats, hold: int) -> int:
        """The cycles over which steps to `points` are to be judged."""
        return max(hold, self.travel(points) - 1 + self._tick)

    def timing(self, levels: Levels, hold: int) -> tuple[int, int]:
        """A step's cycles of travel, and those that follow. Travel takes up what `hold` has over a tick."""
        if not self.paced:
            return 0, hold
        travel = int(self._limits.travel_cycles(self._levels, levels).max())
        ramp = travel if travel > 1 else 0
        until_one_is_free = int(self._waits_after(levels).min())
        return ramp, max(hold - ramp, min(hold, self._tick), until_one_is_free - ramp)

    def _waits_after(self, levels: Levels) -> Ints:
        """From the start of a step to `levels`. In a table's ramp all arrive with the slowest."""
        travel = self._limits.travel_cycles(self._levels, levels)
        ramp = travel.max() if travel.max() > 1 else 0
        rest = np.maximum(self._limits.min_hold, travel)
        return np.where(travel > 0, ramp + rest, self._waits)
