"""The survey as a planner: visit, average once settled, refit, and go where the most is left to find."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.output import write_text
from hcci.data.limits import Interval
from hcci.data.run_files import ENVELOPE, POINTS
from hcci.data.tables.writer import to_csv
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.envelope.fitting import STABLE, refuse_empty
from hcci.rig.config.config import Config
from hcci.rig.planners.line import Line
from hcci.rig.planners.planner import Finished, Levels, Observations, Step, StepResult
from hcci.rig.planners.survey.budget import Budget
from hcci.rig.planners.survey.criteria import survey_settings
from hcci.rig.planners.survey.frontier import Frontier
from hcci.rig.planners.survey.points import PointTable
from hcci.rig.planners.survey.route import Leg, fallback, route
from hcci.rig.planners.survey.safe_point import safer_point
from hcci.rig.planners.survey.visit import Visit

TURN_BACK_SHARE = 0.05
"""The share of the way from a limit to the first point's mean at which a visit turns back."""
UNSTABLE_TURN_BACK_SHARE = 0.26
"""The same toward an instability, where an oscillation must be stopped while it is small."""
TURN_BACK_SCATTERS = 2.5
"""How many times its limit on scatter a cycle may stray from the expected mean."""
COMPLETE = 0.75
"""An envelope with this share of the stable region lacks only what its caution costs along the limits."""
KNOWN_DISTANCE = 0.04
"""Per actuator, in the unit box: a trip in passing further than this from any stable point is a failure."""
SAFE_POINT_TRIES = 3
SAFE_POINT = "the safe point"
SETTLING = " is settling"
"""With `point N`, these labels say what a logged step was for."""


class Survey:
    """Finds the envelope from the safe point outward, and writes points.csv and envelope.json.

    Args:
        config: Gives the safe point, the limits and the `survey` section.
        folder: Where the two files go. They include the earlier points.
        earlier: Points of the same engine at any conditions: another survey's `points`, or `earlier_points`.
    """

    phase: Literal["survey", "excite"] = "survey"

    def __init__(self, config: Config, folder: Path, earlier: pd.DataFrame | None = None) -> None:
        self.conditions: Mapping[str, float] = {}
        self.notes: list[dict[str, Any]] = []
        self.safe_point: Levels | None = None
        """Where it has moved the safe point to, if earlier points let it and the engine needs that."""
        self._config = config
        self._folder = folder
        self._settings = survey_settings(config)
        self._limits = config.command_limits
        self._ramps = (
            np.minimum([a.ramp for a in config.actuators.values()], self._limits.rate) / self._limits.width
        )
        self._points = PointTable(config, earlier)
        self._frontier = Frontier(config.survey, self._limits, self._ramps, config.seed)
        self._budget = Budget.of(config, earlier)
        self._tried = np.empty((0, len(self._ramps)))
        self._visit: Visit | None = None
        self._legs: list[Leg] = []
        self._last_step: Step | None = None
        self._latest: Mapping[str, Floats] = {}
        self._visits = self._cycles = 0
        self._ramp_scale = 1.0
        self._levels = np.array(config.safe_levels)
        self._cycles_unmoved = self._limits.min_hold.copy()

    @property
    def envelope(self) -> Envelope | None:
        """At this survey's conditions, as far as it is known."""
        return self._points.envelope

    @property
    def points(self) -> pd.DataFrame:
        """As in points.csv."""
        return self._points.table

    def next_step(self, observations: Observations) -> Step | Finished:
        cycles = self._points.with_lags(observations.cycles)
        self._cycles += len(cycles["step"])
        self._latest = cycles if len(cycles["step"]) else self._latest
        step = None
        if observations.endings:
            step = self._after(observations.endings[-1], cycles, observations.levels)
        self._last_step = step = step or self._begin_visit(observations.levels)
        return step or self._finish()

    def _after(self, result: StepResult, cycles: Mapping[str, Floats], levels: Levels) -> Step | None:
        """The step that follows from how one ended, unless it is time for a new visit.

        It goes by the step in `result`, which in a resumed run may be one that an older version chose.
        """
        step = result.step
        self._count_holds(step, levels, len(cycles["step"]))
        visit = self._visit if step.label.endswith(SETTLING) else None
        legs = self._legs if self._last_step and step.levels == self._last_step.levels else []
        self._visit, self._legs = None, []
        if number := re.search(r"point (\d+)$", step.label):
            self._visits = int(number[1])
        self._visits += step.label == SAFE_POINT
        if step.label == SAFE_POINT or step.label.startswith("point "):
            visit = Visit(step, result.number)
            self._tried = np.vstack([self._tried, self._limits.to_unit(step.levels)])
        if visit:
            visit.add(cycles)

        if result.how in ("turned_back", "tripped"):
            if legs and result.how == "tripped" and self._is_new_ground(step.levels):
                visit = Visit(step, result.number)
                visit.add(cycles)
            if visit:
                self._record_failure(visit, result)
            elif legs:  # between stable points the move is at fault, not the point
                self._ramp_scale = max(self._ramp_scale * 0.8, 0.3)
            return self._rest(levels, result)
        if result.how != "held":
            return None
        longer_hold = self._record_or_prolong(visit) if visit else None
        if levels != step.levels:
            return None
        self._visit = visit
        return longer_hold or (self._follow(legs) if legs else None)

    def _is_new_ground(self, levels: Levels) -> bool:
        distances = np.linalg.norm(
            self._limits.to_unit(self._points.stable) - self._limits.to_unit(levels), axis=1
        )
        return bool(distances.min() > KNOWN_DISTANCE * len(levels))

    def _count_holds(self, step: Step, levels: Levels, cycles: int) -> None:
        """For each actuator, the cycles since it last moved."""
        moved = (
            np.abs(np.array([*(via for via, _ in step.via), levels]) - self._levels).max(axis=0)
            > 1e-9 * self._limits.width
        )
        since_arrival = max(min(cycles - len(step.via), step.hold), 0) if levels == step.levels else 0
        self._cycles_unmoved = np.where(moved, since_arrival, self._cycles_unmoved + cycles)
        self._levels = np.array(levels)

    def _rest(self, levels: Levels, result: StepResult) -> Step:
        """A hold without bounds, since the engine may still be ringing.

        It stays even after a hard cycle, from which a jump could put the flame out. If trips go on, the
        supervisor recovers at the safe point.
        """
        tripped = result.how == "tripped"
        hold = 2 * self._settings.average if tripped else self._settings.average
        guard = self._config.guards.get(result.reason) if tripped else None
        if self.envelope:  # the fallback was chosen before the cause was known
            cause = guard.signal if guard else result.reason
            levels = fallback(self.envelope, self._limits, self._limits.to_unit(levels), cause) or levels
        return replace(self._step(levels, hold, "rest"), fallback=levels)

    def _record_or_prolong(self, visit: Visit) -> Step | None:
        """Record the visit if it has settled or never will. Otherwise, give the step that holds it longer."""
        settings = self._settings
        unsettled = self._points.unsettled(visit)
        if unsettled and visit.held < settings.patience:
            return replace(visit.step, via=(), hold=settings.average // 2, label=unsettled + SETTLING)
        # A signal that still moves is extrapolated, with the error that this has.
        invalid = unsettled and np.isnan(Line.through(visit.last(unsettled, settings.average)).mean)
        self._record(visit, visit.step.levels, f"{unsettled} stayed invalid" if invalid else "")
        return None

    def _record_failure(self, visit: Visit, result: StepResult) -> None:
        path = [levels for levels, _ in visit.step.via] + [visit.step.levels]
        reached = path[max(min(visit.cycles, len(path)) - 1, 0)]
        cause = "turned back at the margin of" if result.how == "turned_back" else "tripped the guard"
        self._record(visit, reached, f"{cause} {result.reason}")

    def _record(self, visit: Visit, levels: Levels, failure: str) -> None:
        self._points.add(visit, np.array(levels), failure)
        with suppress(PermissionError):  # on Windows, while Excel shows it. The next point tries again
            write_text(self._folder / POINTS, to_csv(self.points))
        self._move_safe_point()

    def _move_safe_point(self) -> None:
        envelope, config = self.envelope, self._config
        if not envelope or len(envelope.stable) == len(self._points.stable):
            return
        if safer := safer_point(envelope, self._limits, self.safe_point or config.safe_levels):
            self.safe_point = safer
            levels = ", ".join(
                f"{name} {level:.4g}" for name, level in zip(config.actuators, safer, strict=True)
            )
            reason = f"the safe point is near a limit at these conditions, and moves to {levels}"
            self.notes.append({"event": "safe_point", "reason": reason})

    def _begin_visit(self, levels: Levels) -> Step | None:
        settings, envelope, limits = self._settings, self.envelope, self._limits
        if not envelope:
            safe = self._step(self._config.safe_levels, settings.settle + settings.average, SAFE_POINT)
            return safe if self._visits < SAFE_POINT_TRIES else None
        if self._spent >= 1:
            return None
        here = limits.to_unit(levels)
        stable = envelope.hull.points[envelope.operating_range.measured_here]
        waits = limits.min_hold - self._cycles_unmoved
        locked = (limits.min_hold > 1) & (waits > 0)
        tried = np.vstack([self._tried, stable])
        # A short wait costs less than a visit that may move only some of the actuators.
        if not locked.any() or waits.max() > settings.average:
            for _ in range(1 if locked.any() else 3):  # each choice judges other probes
                target = self._frontier.next_target(envelope, stable, tried, here, locked)
                if target is not None and (
                    legs := route(envelope, limits, here, target, self._ramp_scale * self._ramps, locked)
                ):
                    return self._follow(legs)
        return self._step(levels, int(waits.max()), "wait for min_hold") if locked.any() else None

    @property
    def _spent(self) -> float:
        """The share of the budget that is used."""
        envelope = self.envelope
        own = len(self._points.stable)
        new_conditions = bool(
            envelope and envelope.operating_range.measured_here.sum() == own < len(envelope.stable)
        )
        return self._budget.spent(self._visits, self._cycles, new_conditions=new_conditions)

    def _follow(self, legs: list[Leg]) -> Step:
        """The step along the first leg. The last leg ends in the visit."""
        assert self.envelope
        leg, *self._legs = legs
        number = self._visits + (not (self._last_step and self._last_step.label.startswith("on the way")))
        *via, levels = map(tuple, leg.path.tolist())
        if self._legs:
            step = self._step(levels, 1, f"on the way to point {number}")
        else:
            step = self._step(levels, self._settings.settle + self._settings.average, f"point {number}")
        bounds = self._turn_back_bounds(self.envelope, leg.path)
        return replace(step, via=tuple((point, 1) for point in via), bounds=bounds, fallback=leg.fallback)

    def _turn_back_bounds(
        self, envelope: Envelope, path: Floats
    ) -> dict[str, tuple[float | None, float | None]]:
        """Just short of each limit, or nearer if such a cycle would show too much scatter."""
        first = next(row for row in self._points.rows if row[STABLE])
        bounds = {}
        for response, expected in zip(envelope.responses, envelope.estimate(path).values(), strict=True):
            name, limit = response.name, response.limit
            low_share, high_share = (
                UNSTABLE_TURN_BACK_SHARE if response.unstable_toward(kind) else TURN_BACK_SHARE
                for kind in ("min", "max")
            )
            low = -np.inf if limit.min is None else limit.min + low_share * (first[name] - limit.min)
            high = np.inf if limit.max is None else limit.max + high_share * (first[name] - limit.max)
            if limit.scatter and len(envelope.stable) > len(envelope.actuators):
                stray = TURN_BACK_SCATTERS * limit.scatter
                low = max(low, float(expected.lowest.min() - stray))
                high = min(high, float(expected.highest.max() + stray))
            # A slow signal may be past its margin already, and must be let come back.
            present = [np.median(self._latest[column][-5:]) for column in self._config.sources(name)]
            room = 3 * float(expected.scatter[0])
            if min(present) < low + room / 3:
                low = min(present) - room
            if max(present) > high - room / 3:
                high = max(present) + room
            bounds[name] = Interval(float(low), float(high)).ends
        return bounds

    def _step(self, levels: Levels, hold: int, label: str) -> Step:
        stable = len(self._points.stable)
        status = f"{stable} stable points, {len(self._points.rows) - stable} turned back"
        return Step(levels, hold, "survey", label=label, status=status, progress=min(self._spent, 1.0))

    def _finish(self) -> Finished:
        points = self._points
        if not points.envelope:
            why = points.rows[-1]["reason"] if points.rows else "every visit was interrupted"
            return Finished(
                "failed",
                f"the envelope is empty: the safe point itself is not steady ({why}). Fix safe_point.",
            )
        points.refit(retune=True)
        assert points.envelope and points.whole_envelope
        try:
            write_text(self._folder / POINTS, to_csv(self.points))
        except PermissionError:
            self.notes.append({"event": "file_in_use", "reason": f"{POINTS} lacks the last points"})
        try:
            refuse_empty(points.envelope, "survey")
        except InputError as error:
            return Finished("failed", str(error))
        points.whole_envelope.save(self._folder / ENVELOPE, overwrite=True)
        reason = self._verdict(points.envelope)
        self.notes.append({"event": "envelope", "reason": reason})
        return Finished("completed", reason)

    def _verdict(self, envelope: Envelope) -> str:
        found = self._frontier.found(envelope)
        verdict = (
            f"{len(self._points.stable)} stable points give an envelope of {100 * envelope.share:.2g}% of "
            f"the box, which is about {found:.0%} of what the models expect to be stable"
        )
        if found >= COMPLETE:
            return verdict
        if self._spent < 1:
            return f"{verdict}; no safe visit would show more"
        key = "survey.points" if self._visits >= self._budget.visits else "survey.cycles"
        return (
            f"{verdict}; it ends at the survey's budget, not at the engine's limits: more {key} may find more"
        )
