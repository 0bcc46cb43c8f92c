"""The screened strategy: of the steps that are predicted to be safe, the one that teaches the most.

The candidates are levels of the A-PRBS, some from cells that are not yet covered. The risk of each is its
chance of crossing a limit, summed over its hold. The choices are logged, so a replay does not run this.

Points are levels in the unit box, and so are lengths.
"""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.identify.risk.learner import RiskLearner
from hcci.identify.risk.model import Forecast
from hcci.rig.config.excitation import ExcitationSettings
from hcci.rig.planners.excitation.aprbs import amplitudes, holds
from hcci.rig.planners.excitation.coverage_grid import MIN_CELL_CYCLES, CoverageGrid
from hcci.rig.planners.excitation.drift import REFERENCE
from hcci.rig.planners.excitation.pacing import Pacing
from hcci.rig.planners.planner import Levels, Observations, Step

PASSED_OVER = "passed_over"
POOL_DRAWS = 16_384
"""About as many points of the box are drawn. Those in the envelope are the pool of candidates."""
MIN_POOL = 1024
RANDOM_CANDIDATES = 240
MIN_CANDIDATES = 16
"""With fewer, staying here becomes one of them."""
TARGETED_CANDIDATES = 32
"""Further candidates for each step, from cells that are not covered."""
SHORT_STEP_SHARES = np.array([0.5, 0.5, 0.25, 0.25, 0.12, 0.12, 0.06, 0.03])[:, None]
"""Shares of the way to some random candidates. While little is known, only such steps are safe."""
OVERDUE_CYCLES = 100
"""Cycles in which the accepted risk of a return to the safe point grows by `excitation.risk`."""
MAX_TRIPS_PER_CELL = 2
TARGET_STEP_SHARE = 0.95
"""The least mean step that is aimed at, as a share of the plain A-PRBS's."""
MAX_WEIGHT = 8.0

# The terms of a candidate's score.
INFORMATION_WEIGHT = 1.0
NEW_CELL_WEIGHT = 3.0
RARE_CELL_WEIGHT = 1.0
LENGTH_WEIGHT = 2.0
RISK_PENALTY = 4.0  # for using all of the accepted risk


class StepScreen:
    """Chooses the next step by its information gain, under a limit on its risk.

    Two adaptive weights raise that limit while coverage or the steps' length lags, and then decay to 1.
    Events are appended to `notes`.
    """

    def __init__(
        self,
        settings: ExcitationSettings,
        grid: CoverageGrid,
        pacing: Pacing,
        learner: RiskLearner,
        safe_levels: Levels,
        seed: int,
        notes: list[dict[str, Any]],
    ) -> None:
        self._settings = settings
        self._grid = grid
        self._region = region = grid.region
        self._pacing = pacing
        self.learner = learner
        self.model = learner.model
        self._notes = notes
        self._safe_levels = safe_levels
        self._safe_point = region.limits.to_unit(safe_levels)
        self._random = np.random.default_rng(seed)
        self._holds = holds(settings, seed)
        self._next_hold = next(self._holds)

        pool_size = max(round(POOL_DRAWS * region.share), MIN_POOL)
        planned = np.array(list(itertools.islice(amplitudes(region, seed), pool_size)))
        self._plain_steps = np.diff(planned[:MIN_POOL], axis=0)
        centers = grid.centers(np.flatnonzero(grid.inside))
        centers = centers[np.isfinite(centers).all(axis=1)]
        self._pool = np.vstack([planned, centers[region.contains(centers)]])
        self._pool_cells = grid.cells(self._pool)
        self._trips = np.zeros(grid.size, int)
        self._coverage_weight = 1.0
        self._length_weight = 1.0
        self._goal: Floats | None = None  # where the step in force is a waypoint to
        self._reference_due = 0

    def next_step(self, observations: Observations, visits: Ints, cycles: int) -> Step:
        """`visits` are the usable cycles in each cell, and `cycles` all those since the survey."""
        pacing = self._pacing
        tripped = [result.step.levels for result in observations.endings if result.how == "tripped"]
        if tripped:
            self._trips[self._grid.cells(self._region.limits.to_unit(tripped[-1]))] += 1
            return self._safest_step()

        # The safe point may be a long and unsafe way off; the levels before are near, and burned well.
        fallback = observations.levels
        movable = pacing.free
        overdue = cycles - self._reference_due
        if self._settings.reference_every and overdue >= 0:
            if not (pacing.free | (pacing.here == self._safe_point)).all():
                # The slow actuators wait for each other, so that they can return together.
                movable = pacing.free & (self._region.limits.min_hold <= self._settings.min_hold)
            elif reference := self._reference_step(overdue):
                self._reference_due = cycles + self._settings.reference_every
                return replace(reference, fallback=fallback)
            elif overdue >= OVERDUE_CYCLES:
                self._goal = self._safe_point

        hold = self._next_hold
        self._next_hold = next(self._holds)
        point = self._choose(hold, visits, movable)
        if movable.any():
            plain_length = np.linalg.norm(self._plain_steps[:, movable], axis=1).mean()
            shortfall = 1 - np.linalg.norm(point - pacing.here) / (TARGET_STEP_SHARE * plain_length)
            self._length_weight = _adapted(self._length_weight, 0.15 * shortfall)
        label = "" if self._goal is None else "stepping stone"
        return replace(self._step(point, hold, label), fallback=fallback)

    def _step(self, point: Floats, hold: int, label: str) -> Step:
        levels = self._pacing.levels(point)
        return Step(levels, sum(self._pacing.timing(levels, hold)), label=label)

    def _forecast(self, points: Floats, hold: int) -> Forecast:
        return self.model.forecast(self._pacing.paths(points, self._pacing.horizon(points, hold)))

    def _accepted_risk(self, weight: float) -> float:
        return max(min(weight * self._settings.risk, self._settings.most_risk), self._settings.risk)

    def _reference_step(self, overdue: int) -> Step | None:
        """The return to the safe point, if it is safe from here."""
        point = self._safe_point[None]
        hold = self._pacing.travel(point) - 1 + self._settings.reference_hold
        if self._forecast(point, hold).risk[0] > self._accepted_risk(1 + overdue / OVERDUE_CYCLES):
            return None
        return Step(self._safe_levels, hold, label=REFERENCE)

    def _safest_step(self) -> Step:
        """From where a trip has left the engine."""
        self._goal = None
        hold = self._settings.min_hold
        last_command = self.model.bank.state[0]
        points = self._pacing.candidates(np.vstack([self._safe_point, self._random_points(last_command)]))
        points = np.vstack([self._pacing.here, points])
        return self._step(points[self._forecast(points, hold).risk.argmin()], hold, "steadying after a trip")

    def _choose(self, hold: int, visits: Ints, movable: Mask) -> Floats:
        pacing, here = self._pacing, self._pacing.here
        uncovered = self._grid.inside & (visits < MIN_CELL_CYCLES) & (self._trips < MAX_TRIPS_PER_CELL)
        goals = np.empty((0, len(here))) if self._goal is None else self._goal[None]
        goals = pacing.candidates(goals, movable)
        drawn = np.vstack([self._random_points(here), self._targeted_points(uncovered)])
        points = np.vstack([goals, pacing.candidates(drawn, movable)])
        if len(points) < MIN_CANDIDATES:
            points = np.vstack([points, here])
        cells = self._grid.cells(points)
        # With a grid for each pair of actuators, a point may be new in some of them.
        new_cells = uncovered[cells].sum(axis=1)
        novelty = new_cells / max(new_cells.max(), 1)
        is_new = novelty > 0.5
        forecast = self._forecast(points, hold)
        risk = forecast.risk

        usual_limit = self._accepted_risk(self._length_weight)
        new_cell_limit = self._accepted_risk(max(self._length_weight, self._coverage_weight))
        # The risk that even the safest step has is no reason to prefer it.
        accepted = np.where(is_new, new_cell_limit, usual_limit) + risk.min()
        benefit = (
            INFORMATION_WEIGHT * forecast.information_gain
            + NEW_CELL_WEIGHT * self._coverage_weight * novelty
            + RARE_CELL_WEIGHT * (1 / (1 + visits[cells] / 100)).mean(axis=1)
            + LENGTH_WEIGHT * self._length_weight * np.linalg.norm(points - here, axis=1)
        )
        benefit[: len(goals)] += NEW_CELL_WEIGHT * self._coverage_weight
        score = _net_score(benefit, risk, accepted)
        preferred = int(benefit.argmax())
        chosen = int(score.argmax())

        self._goal = None
        if is_new[chosen]:
            self._coverage_weight = _adapted(self._coverage_weight, -0.25)
        elif is_new.any():
            self._coverage_weight = _adapted(self._coverage_weight, 0.25)
            goal = int(np.flatnonzero(is_new)[risk[is_new].argmin()])
            waypoint = self._waypoint(points, score, hold, points[goal], new_cell_limit)
            if waypoint is not None:
                preferred, chosen = goal, waypoint
                self._goal = points[goal]
        if risk[preferred] > accepted[preferred]:
            guard, reason = self._explain(forecast, preferred, accepted[preferred])
            self._note_passed_over(points[preferred], guard, reason)
        return np.asarray(points[chosen])

    def _random_points(self, here: Floats) -> Floats:
        drawn = self._pool[self._random.integers(len(self._pool), size=RANDOM_CANDIDATES)]
        short = here + SHORT_STEP_SHARES * (drawn[: len(SHORT_STEP_SHARES)] - here)
        return np.vstack([drawn, short[self._region.contains(short)]])

    def _targeted_points(self, uncovered: Mask) -> Floats:
        rows = np.flatnonzero(uncovered[self._pool_cells].any(axis=1))
        drawn = self._random.choice(rows, min(TARGETED_CANDIDATES, len(rows)), replace=False)
        return self._pool.take(drawn, axis=0)

    def _waypoint(self, points: Floats, score: Floats, hold: int, goal: Floats, limit: float) -> int | None:
        """The best of the safe candidates from which the step to `goal` has a risk within `limit`."""
        pacing = self._pacing
        safe = np.flatnonzero(np.isfinite(score))
        states = self.model.bank.state_after(pacing.paths(points[safe], pacing.horizon(points[safe], hold)))
        onward = pacing.paths(np.tile(goal, (len(safe), 1)), self._next_hold, start=points[safe])
        onward_risk = self.model.forecast(onward, states).risk
        if onward_risk.min() > limit:
            return None
        return int(safe[_net_score(score[safe], onward_risk, limit).argmax()])

    def _explain(self, forecast: Forecast, index: int, accepted: float) -> tuple[str | None, str]:
        """Why a step's risk is above `accepted`: the guard that it would trip, if one, and that in words."""
        chance = f"{min(forecast.risk[index], 0.99):.1%} chance of a trip"
        crossings = forecast.expected_crossings[index]
        if crossings.sum() < accepted / 2:
            return None, f"too little is known of the way there ({chance})"
        worst = int(crossings.argmax())
        limit = self.model.limits[worst]
        side = "above" if limit.sign > 0 else "below"
        crossing = f"{limit.signal} may go {side} {limit.value:g}"
        peak = forecast.peaks[index, worst]
        return limit.guard, f"{crossing}: its mean would reach {peak:.3g} ({chance})"

    def _note_passed_over(self, point: Floats, guard: str | None, reason: str) -> None:
        levels = dict(zip(self._region.names, self._region.levels(point).tolist(), strict=True))
        details = {"guard": guard, "levels": levels, "detour": self._goal is not None}
        self._notes.append({"event": PASSED_OVER, "reason": reason, **details})


def _net_score(benefit: Floats, risk: Floats, accepted: Floats | float) -> Floats:
    return np.where(risk <= accepted, benefit - RISK_PENALTY * risk / accepted, -np.inf)


def _adapted(weight: float, log_change: float) -> float:
    return float(np.clip(weight * np.exp(log_change), 1, MAX_WEIGHT))
