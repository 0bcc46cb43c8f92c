"""The screened strategy: of the steps that are predicted to be safe, the one that teaches the most."""

import itertools
from typing import Any

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.aprbs import amplitudes, holds
from hcci.rig.planners.excitation.coverage_grid import MIN_CELL_CYCLES, CoverageGrid
from hcci.rig.planners.excitation.drift import REFERENCE
from hcci.rig.planners.excitation.hazard import Hazard
from hcci.rig.planners.excitation.memory import Memory, filtered
from hcci.rig.planners.planner import Observations, Step

PASSED_OVER = "passed_over"
TRIED = 16_384
"""About as many points of the box are tried for the pool from which candidates are drawn."""
OFFERED, AIMED = 72, 32
"""Candidates for each step: from the whole envelope, and from cells that are not covered."""
SHORTER = np.array([0.5, 0.5, 0.25, 0.25, 0.12, 0.12, 0.06, 0.03])[:, None]
"""Shares of the way to some of those. While little is known, only such steps are safe."""
OVERDUE = 100
"""Cycles in which the accepted risk of a return to the safe point grows by the config's."""
ATTEMPTS = 2
"""Trips after which a cell is given up."""
STRIDE = 0.95
"""The least mean step that is aimed at, as a share of the plain A-PRBS's."""
MOST_URGE = 8.0
# What a candidate is worth: for the model's doubt, a new cell, a little visited one, and its length.
DOUBT, NEW, RARE, LENGTH = 3.0, 3.0, 1.0, 2.0
RISK = 4.0
"""And what it loses by using up all of the accepted risk."""


class Screen:
    """Two urges keep it from being timid. Each grows while its aim is missed, and fades back to 1."""

    def __init__(
        self, config: Config, grid: CoverageGrid, memory: Memory, notes: list[dict[str, Any]]
    ) -> None:
        self._settings, self._grid, self._memory, self._notes = config.excitation, grid, memory, notes
        self.hazard = Hazard(config, memory)
        self._safe_levels, self._safe = config.safe_levels, grid.box.to_unit(config.safe_levels)
        self._random = np.random.default_rng(config.seed)
        self._holds = holds(config.excitation, config.seed)
        self._hold = next(self._holds)
        size = max(round(TRIED * grid.inside.mean()), 128)
        planned = np.array(list(itertools.islice(amplitudes(grid, config.seed), size)))
        self._stride = STRIDE * np.linalg.norm(np.diff(planned, axis=0), axis=1).mean()
        self._pool = np.vstack([planned, grid.centers[grid.inside]])
        self._cells = grid.cell(self._pool)
        self._trips = np.zeros(len(grid.centers), int)
        self._urge_to_cover = self._urge_to_stride = 1.0
        self._goal: Floats | None = None
        """Where the step in force is a stepping stone to."""
        self._reference_due = 0

    def next_step(self, seen: Observations, visits: Ints, spent: int) -> Step:
        """`visits` are the usable cycles in each cell, and `spent` all the cycles since the survey."""
        settings, grid, here = self._settings, self._grid, self._grid.box.to_unit(seen.levels)
        if tripped := [ending.step.levels for ending in seen.endings if ending.how == "tripped"]:
            self._trips[grid.cell(grid.box.to_unit(tripped[-1]))] += 1
            return self._steadying(here)
        if settings.reference_every and (overdue := spent - self._reference_due) >= 0:
            risk = self.hazard.forecast(self._memory.state, self._safe[None], settings.reference_hold).risk
            if risk[0] <= self._accepted(1 + overdue / OVERDUE):
                self._reference_due = spent + settings.reference_every
                return Step(self._safe_levels, settings.reference_hold, label=REFERENCE, fallback=seen.levels)
            if overdue >= OVERDUE:
                self._goal = self._safe
        hold, self._hold = self._hold, next(self._holds)
        point = self._choose(here, hold, visits)
        shortfall = 1 - np.linalg.norm(point - here) / self._stride
        self._urge_to_stride = _urged(self._urge_to_stride, 0.15 * shortfall)
        label = "" if self._goal is None else "stepping stone"
        # The safe point may be a long and unsafe way off; the levels before are near, and burned well.
        return Step(tuple(grid.levels(point).tolist()), hold, label=label, fallback=seen.levels)

    def _accepted(self, urge: float) -> float:
        return max(min(urge * self._settings.risk, self._settings.most_risk), self._settings.risk)

    def _steadying(self, here: Floats) -> Step:
        """The safest step from where a trip has left the engine."""
        self._goal, hold = None, self._settings.min_hold
        points = np.vstack([self._safe, here, self._anywhere(self._memory.state[0])])
        safest = points[self.hazard.forecast(self._memory.state, points, hold).risk.argmin()]
        return Step(tuple(self._grid.levels(safest).tolist()), hold, label="steadying after a trip")

    def _choose(self, here: Floats, hold: int, visits: Ints) -> Floats:
        lacking = self._grid.inside & (visits < MIN_CELL_CYCLES) & (self._trips < ATTEMPTS)
        goals = [] if self._goal is None else [self._goal]
        points = np.vstack([*goals, self._anywhere(here), self._aimed(lacking)])
        cells = self._grid.cell(points)
        forecast = self.hazard.forecast(self._memory.state, points, hold)
        risk, new = forecast.risk, lacking[cells]
        usual, bold = map(
            self._accepted, (self._urge_to_stride, max(self._urge_to_stride, self._urge_to_cover))
        )
        # On an engine that is rough everywhere, the safest step must do.
        accepted = np.maximum(np.where(new, bold, usual), risk.min())
        worth = (
            DOUBT * forecast.ignorance
            + NEW * self._urge_to_cover * new
            + RARE / (1 + visits[cells] / 100)
            + LENGTH * self._urge_to_stride * np.linalg.norm(points - here, axis=1)
        )
        worth[: len(goals)] += NEW * self._urge_to_cover
        merit = np.where(risk <= accepted, worth - RISK * risk / accepted, -np.inf)
        wanted, taken, self._goal = int(worth.argmax()), int(merit.argmax()), None
        if new.any():
            self._urge_to_cover = _urged(self._urge_to_cover, -0.25 if new[taken] else 0.25)
        if new.any() and not new[taken]:
            goal = int(np.flatnonzero(new)[risk[new].argmin()])
            if (stone := self._stepping_stone(points, merit, hold, points[goal], bold)) is not None:
                wanted, taken, self._goal = goal, stone, points[goal]
        if risk[wanted] > accepted[wanted]:
            guard, reason = self.hazard.explain(forecast, wanted, accepted[wanted])
            levels = dict(zip(self._grid.names, self._grid.levels(points[wanted]).tolist(), strict=True))
            details = {"guard": guard, "levels": levels, "detour": self._goal is not None}
            self._notes.append({"event": PASSED_OVER, "reason": reason, **details})
        return np.asarray(points[taken])

    def _anywhere(self, here: Floats) -> Floats:
        drawn = self._pool[self._random.integers(len(self._pool), size=OFFERED)]
        shorter = here + SHORTER * (drawn[: len(SHORTER)] - here)
        return np.vstack([drawn, shorter[self._grid.contains(shorter)]])

    def _aimed(self, lacking: Mask) -> Floats:
        missed = np.flatnonzero(lacking[self._cells])
        return self._pool.take(self._random.choice(missed, min(AIMED, len(missed)), replace=False), axis=0)

    def _stepping_stone(
        self, points: Floats, merit: Floats, hold: int, goal: Floats, most: float
    ) -> int | None:
        """The best of the safe steps after which the next one can be to `goal`."""
        stones = np.flatnonzero(np.isfinite(merit))
        states = filtered(self._memory.state, points[stones], np.array([hold]))[:, 0]
        onward = self.hazard.forecast(states, np.tile(goal, (len(stones), 1)), self._hold).risk
        if onward.min() > most:
            return None
        return int(stones[np.argmax(np.where(onward <= most, merit[stones] - RISK * onward / most, -np.inf))])


def _urged(urge: float, change: float) -> float:
    return float(np.clip(urge * np.exp(change), 1, MOST_URGE))
