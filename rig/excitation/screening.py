"""The screened strategy: of the steps that are predicted to be safe, the one that teaches the most."""

import itertools
from typing import Any

import numpy as np

from hcci.identify.arrays import Floats, Ints, Mask
from hcci.rig.excitation.aprbs import amplitudes, holds
from hcci.rig.excitation.hazard import Hazard
from hcci.rig.excitation.memory import Memory, filtered
from hcci.rig.excitation.reference import REFERENCE
from hcci.rig.excitation.region import COVERED, Region
from hcci.rig.planning import Ending, Seen, Step
from hcci.rig.settings import Config

PASSED_OVER = "passed_over"
POOL = 4096
"""Amplitudes of the A-PRBS among which steps are chosen."""
OFFERED = 64
"""Candidates for each step from the whole envelope, and as many again from cells that are not covered."""
SHORTER = np.array([0.5, 0.5, 0.25, 0.25, 0.12, 0.12, 0.06, 0.03])[:, None]
"""Shares of the way to some of those. While little is known, only such steps are safe."""
BOLDEST = 5
"""For a cell that is not covered, the accepted risk grows to at most this many times the config's."""
OVERDUE = 200
"""Cycles in which the accepted risk of a return to the safe point grows by the config's."""
ATTEMPTS = 2
"""Trips after which a cell is given up."""
W_INFO = 3.0
STRIDE, GAIN = 0.95, 0.15
W_COVER, W_STEP, W_RISK, W_EVEN, GROW = 3.0, 2.0, 4.0, 1.0, 1.3


class Screen:
    def __init__(self, config: Config, region: Region, memory: Memory, notes: list[dict[str, Any]]) -> None:
        self._settings, self._region, self._memory, self._notes = config.excitation, region, memory, notes
        self.hazard = Hazard(config, memory)
        self._safe_levels = config.safe_levels
        self._random = np.random.default_rng(config.seed)
        self._holds = holds(config.excitation, config.seed)
        self._hold = next(self._holds)
        planned = itertools.islice(amplitudes(region, config.seed), POOL)
        self._pool = np.array([*planned, *region.centers[region.inside]])
        self._cells = region.cell(self._pool)
        self._trips = np.zeros(len(region.centers), int)
        self._boldness = self._stride_boldness = 1.0
        self._stride = STRIDE * np.linalg.norm(np.diff(self._pool[:POOL], axis=0), axis=1).mean()
        self._goal: Floats | None = None
        """Where the step in force is a stepping stone to."""
        self._reference_due = 0

    def next_step(self, seen: Seen, visits: Ints, spent: int) -> Step:
        """`visits` are the usable cycles in each cell, and `spent` all the cycles since the survey."""
        settings = self._settings
        here = self._region.scaled(seen.levels)
        if sum(map(self._was_cut_short, seen.endings)):
            last = self._memory.state[0]
            points = np.vstack([here, self._region.scaled(self._safe_levels), self._candidates(last, self._trips < 0)])
            safest = self.hazard.forecast(self._memory.state, points, settings.min_hold).risk.argmin()
            return Step(tuple(self._region.levels(points[safest]).tolist()), settings.min_hold, label="steadying after a trip")
        if settings.reference_every and spent >= self._reference_due:
            safe = self._region.scaled(self._safe_levels)
            risk = self.hazard.forecast(self._memory.state, safe[None], settings.min_hold).risk[0]
            if risk <= settings.risk * (1 + (spent - self._reference_due) / OVERDUE):
                self._reference_due = spent + settings.reference_every
                return Step(self._safe_levels, settings.reference_hold, label=REFERENCE)
        hold, self._hold = self._hold, next(self._holds)
        point, label = self._choose(here, hold, visits)
        shortfall = 1 - np.linalg.norm(point - here) / self._stride
        self._stride_boldness = np.clip(self._stride_boldness * np.exp(GAIN * shortfall), 1, BOLDEST)
        return Step(tuple(self._region.levels(point).tolist()), hold, label=label, fallback=seen.levels)

    def _was_cut_short(self, ending: Ending) -> bool:
        if tripped := ending.step.phase == "excite" and ending.how == "tripped":
            self._trips[self._region.cell(self._region.scaled(ending.step.levels))] += 1
            self._goal = None
        return tripped

    def _choose(self, here: Floats, hold: int, visits: Ints) -> tuple[Floats, str]:
        lacking = self._region.inside & (visits < COVERED) & (self._trips < ATTEMPTS)
        points = self._candidates(here, lacking)
        cells = self._region.cell(points)
        forecast = self.hazard.forecast(self._memory.state, points, hold)
        risk, new = forecast.risk, lacking[cells]
        # On an engine that is rough everywhere, the safest step must do.
        usual = self._settings.risk * self._stride_boldness
        bold = max(usual, self._boldness * self._settings.risk)
        accepted = np.maximum(np.where(new, bold, usual), risk.min())
        safe = risk <= accepted
        worth = (
            W_INFO * forecast.ignorance
            + W_COVER * self._boldness * new
            + W_STEP * self._stride_boldness * np.linalg.norm(points - here, axis=1)
            + W_EVEN / (1 + visits[cells] / 100)
        )
        if self._goal is not None:
            worth[0] += W_COVER * self._boldness
        merit = np.where(safe, worth - W_RISK * risk / accepted, -np.inf)
        wanted, taken, self._goal = int(worth.argmax()), int(merit.argmax()), None
        if new[taken]:
            self._boldness = max(self._boldness / GROW, 1)
        elif new.any():
            self._boldness = min(self._boldness * GROW, BOLDEST)
            goal = np.flatnonzero(new)[risk[new].argmin()]
            if (stone := self._stepping_stone(points, merit, hold, points[goal], bold)) is not None:
                wanted, taken, self._goal = goal, stone, points[goal]
        if not safe[wanted]:
            self._pass_over(points[wanted], *self.hazard.explain(forecast, wanted, accepted[wanted]))
        return points[taken], "" if self._goal is None else "stepping stone"

    def _candidates(self, here: Floats, lacking: Mask) -> Floats:
        anywhere = self._pool[self._random.integers(len(self._pool), size=OFFERED)]
        missed = np.flatnonzero(lacking[self._cells])
        missed = self._random.choice(missed, min(OFFERED // 2, len(missed)), replace=False)
        shorter = here + SHORTER * (anywhere[: len(SHORTER)] - here)
        goal = [] if self._goal is None else [self._goal]
        return np.vstack([*goal, anywhere, self._pool[missed], shorter[self._region.contains(shorter)]])

    def _stepping_stone(
        self, points: Floats, merit: Floats, hold: int, goal: Floats, most: float
    ) -> int | None:
        """The best of the safe steps after which the next one can be to `goal`."""
        stones = np.flatnonzero(np.isfinite(merit))
        states = filtered(self._memory.state, points[stones], np.array([hold]))[:, 0]
        onward = self.hazard.forecast(states, np.tile(goal, (len(stones), 1)), self._hold).risk
        if onward.min() > most:
            return None
        return int(stones[np.argmax(np.where(onward <= most, merit[stones] - onward / most, -np.inf))])

    def _pass_over(self, point: Floats, guard: str | None, reason: str) -> None:
        levels = dict(zip(self._region.names, self._region.levels(point).tolist(), strict=True))
        self._notes.append(
            {
                "event": PASSED_OVER,
                "reason": reason,
                "guard": guard,
                "levels": levels,
                "detour": self._goal is not None,
            }
        )
