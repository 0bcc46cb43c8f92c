"""The way to an operating point: at the safe point, ask for the conditions bit by bit until they hold."""

import math
from collections.abc import Mapping

import numpy as np

from hcci.data.limits import Interval
from hcci.identify.runs.cleaning import misfired
from hcci.rig.config.config import Config
from hcci.rig.config.limits import stable_interval
from hcci.rig.config.operating_points import describe_conditions
from hcci.rig.planners.campaign.trim import Trim
from hcci.rig.planners.planner import Finished, Levels, Observations, SafePoint, Step

HOLD = 15
"""Cycles between two looks at the engine."""
AVERAGE_CYCLES = 10
SETTLE_CYCLES = 60
"""At the new conditions, for the walls' temperature to follow."""
ARRIVED = 0.25
"""In tolerances, like the next two. A condition that stops further off than this holds all the same."""
PROGRESS = 0.1
RETREAT = 2.0
"""How far the conditions go back when the engine is in trouble."""
STANDSTILL_CYCLES = 200
"""Cycles without `PROGRESS` after which the conditions have stopped moving."""
MIN_MOVE = 0.01
"""Of the safe point, in the unit box."""
MAX_TRIMS = 4
"""Moves of the safe point in a row, after which the conditions move on all the same."""
RETRIES = 2
"""After trouble that was short of a misfire."""


class Transit:
    """Each set point leads its measurement by one tolerance at most, so the way back is always short.

    Args:
        config: Gives the limits, the tolerances and `start.patience`.
        target: The conditions to reach.
        levels: The safe point at the present conditions.
        destination: The safe point at `target`, if it is known. The levels move there with the conditions.
        trim: Without a `destination`, moves the levels as the measurements demand.
    """

    def __init__(
        self,
        config: Config,
        target: Mapping[str, float],
        levels: Levels,
        destination: Levels | None = None,
        trim: Trim | None = None,
    ) -> None:
        self.levels = levels
        """The safe point for now."""
        self.visited: list[SafePoint] = []
        """The conditions on the way at which the engine burned well, with their levels."""
        self._config = config
        self._limits = config.command_limits
        self._target = target
        self._tolerances = {name: config.tolerance(name, value) for name, value in target.items()}
        self._origin, self._destination, self._trim = levels, destination, trim
        intervals = {name: stable_interval(config, name) for name in config.measurements}
        self._bounds = {name: one.ends for name, one in intervals.items() if one != Interval()}
        self._present = dict.fromkeys(target, math.nan)
        self._means: dict[str, float] = {}
        self._first_step = math.inf
        self._first_distance = self._least_distance = math.inf
        self._cycles_without_progress = self._cycles_arrived = self._setbacks = self._trims = 0

    def next_step(self, observations: Observations) -> Step | Finished:
        """`Finished` has the outcome `completed` once the conditions hold, and otherwise `failed`."""
        cycles = len(observations.cycles["cycle"])
        self._measure(observations)
        if failure := self.failure(observations):
            return Finished("failed", failure)
        distance = self._distance(self._present, self._target)
        if math.isinf(self._first_distance):
            self._first_distance = distance
        self._cycles_without_progress += cycles
        if distance < self._least_distance - PROGRESS:
            self._least_distance, self._cycles_without_progress = distance, 0
        if self._cycles_without_progress > self._config.start.patience and distance > 1:
            return Finished("failed", f"it was not reached: {self._awaited}")

        stopped = self._cycles_without_progress > STANDSTILL_CYCLES
        arrived = distance <= (1 if stopped or self._cycles_arrived else ARRIVED)
        self._cycles_arrived = self._cycles_arrived + max(min(cycles, HOLD), 1) if arrived else 0
        if self._move_levels(distance, arrived=arrived):
            return self._step(self._present, int(self._limits.min_hold.max()))
        # The set points must have been asked for, even if the conditions held from the start.
        settled = self._cycles_arrived > SETTLE_CYCLES or (arrived and self._first_distance <= ARRIVED)
        if settled and math.isfinite(self._first_step):
            return Finished("completed", f"the conditions hold: {describe_conditions(self._present)}")
        return self._step(self._towards(self._target, 1.0), HOLD)

    def failure(self, observations: Observations) -> str:
        """Why the engine cannot be taken further, if these cycles show that."""
        endings = [
            one for one in observations.endings if one.step.phase == "transit" and one.how != "dropped"
        ]
        begun = math.isfinite(self._first_step)
        self._first_step = min([self._first_step, *(one.number for one in endings)])
        cycles = observations.cycles
        # What came before the first step is the work of the point before, or of the engine's own controller.
        own = np.maximum.accumulate(cycles["step"] >= self._first_step) | begun
        if observations.resumed_after is not None:
            own = own & (cycles["cycle"] <= observations.resumed_after)
        misfires = np.flatnonzero(own & misfired(cycles, self._config, self._config.cleaning))
        if len(misfires):
            there = {name: float(cycles[name][misfires[0]]) for name in self._target}
            return f"the engine does not burn on the way: it misfired at {describe_conditions(there)}"
        for ending in endings:
            self._setbacks += ending.how in ("turned_back", "tripped")
            if self._setbacks > RETRIES:
                here = describe_conditions(self._present)
                return (
                    f"the engine does not burn well on the way: {ending.reason} passed its limit near {here}"
                )
        return ""

    def _measure(self, observations: Observations) -> None:
        for name in self._config.measurements:
            values = observations.cycles[name][-AVERAGE_CYCLES:]
            values = values[np.isfinite(values)]
            self._means[name] = float(values.mean()) if len(values) else math.nan
            if name in self._present and len(values):
                self._present[name] = float(np.median(values[-3:]))
        here = SafePoint(dict(self._present), self.levels)
        known = all(map(math.isfinite, self._present.values()))
        if known and (not self.visited or self._distance(self.visited[-1].conditions, self._present) > 1):
            self.visited.append(here)

    def _distance(self, first: Mapping[str, float], second: Mapping[str, float]) -> float:
        """In tolerances, of the condition that differs most. It is infinite if one has no value."""
        distances = [abs(first[name] - second[name]) / size for name, size in self._tolerances.items()]
        return float(np.nan_to_num(distances, nan=np.inf, posinf=np.inf).max())

    def _towards(self, goal: Mapping[str, float], tolerances: float) -> dict[str, float]:
        """The present conditions, each moved toward `goal` by no more than so many of its tolerances."""
        return {
            name: Interval(value - tolerances * size, value + tolerances * size).clip(goal[name])
            for (name, value), size in zip(self._present.items(), self._tolerances.values(), strict=True)
            if math.isfinite(value)
        }

    def _move_levels(self, distance: float, *, arrived: bool) -> bool:
        """Move the safe point if the conditions call for that. The supervisor ramps there, and proves it."""
        wanted, least_move = self.levels, MIN_MOVE
        if self._destination and arrived:
            wanted, least_move = self._destination, 0.0
        elif self._destination and math.isfinite(distance):
            done = max(1 - distance / max(self._first_distance, 1), 0)
            way = zip(self._origin, self._destination, strict=True)
            wanted = tuple(start + done * (end - start) for start, end in way)
            least_move = 3 * MIN_MOVE
        elif self._trim and math.isfinite(self._first_step) and self._first_distance > 1:
            corrected = self._trim.corrected(self.levels, self._means)
            if self._trims < MAX_TRIMS and self._cycles_arrived <= SETTLE_CYCLES:
                wanted = corrected
        moves = np.linalg.norm(self._limits.to_unit(wanted) - self._limits.to_unit(self.levels)) > least_move
        self._trims = self._trims + 1 if moves else 0
        if moves:
            self.levels = wanted
        return bool(moves)

    @property
    def _unmet(self) -> list[str]:
        distances = {name: abs(value - self._target[name]) for name, value in self._present.items()}
        return [name for name, size in self._tolerances.items() if not distances[name] <= ARRIVED * size]

    @property
    def _awaited(self) -> str:
        return "; ".join(
            f"{name} is {self._present[name]:.5g}, not {self._target[name]:.5g}" for name in self._unmet
        )

    def _step(self, set_points: Mapping[str, float], hold: int) -> Step:
        by_hand = {name: self._target[name] for name in self._unmet if name not in self._config.set_points}
        status = f"waiting: {self._awaited}" if self._awaited else "waiting for the engine to settle"
        if by_hand:
            status = f"SET {describe_conditions(by_hand)} by hand; {status}"
        back = self._towards(self.visited[0].conditions, RETREAT) if self.visited else {}
        return Step(
            self.levels,
            max(hold, HOLD),
            "transit",
            label=f"on the way to {describe_conditions(self._target)}",
            bounds=self._bounds,
            fallback=self.levels,
            status=status,
            set_points={name: value for name, value in set_points.items() if math.isfinite(value)},
            fallback_set_points=back,
        )
