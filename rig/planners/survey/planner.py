"""The survey as a planner: visit, average once settled, refit, and go where the most is left to find."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.output import write_text
from hcci.data.limits import Interval
from hcci.data.run_files import ENVELOPE
from hcci.data.tables.csv_writer import to_csv
from hcci.identify.envelope.envelope import ActuatorRange, Envelope
from hcci.identify.envelope.fitting import STABLE, SURVEY_NUMBER, SurveyPoints, refuse_empty
from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Finished, Levels, Observations, Step, StepResult
from hcci.rig.planners.survey.criteria import condition_tolerances, survey_settings
from hcci.rig.planners.survey.frontier import Frontier
from hcci.rig.planners.survey.route import Leg, route
from hcci.rig.planners.survey.visit import Visit

POINTS = "points.csv"
TURN_BACK_SHARE = 0.05
"""The share of the way from a limit to the safe point's mean at which a visit turns back."""
TURN_BACK_SCATTERS = 2.5
"""How many times its limit on scatter a cycle may stray from the expected mean."""
RETUNE_GROWTH = 1.25
"""The growth in points after which the models' length scales are searched again."""
SAFE_POINT_TRIES = 3
ARRIVAL_CYCLES = 3
"""The first cycles at a point, which are left out of the average of a visit that is cut short."""
MIN_AVERAGE_CYCLES = 6


class Survey:
    """Finds the envelope from the safe point outward, and writes points.csv and envelope.json."""

    phase: Literal["survey", "excite"] = "survey"

    def __init__(self, config: Config, folder: Path) -> None:
        self.conditions: Mapping[str, float] = {}
        self.notes: list[dict[str, Any]] = []
        self.envelope: Envelope | None = None
        """As far as it is known."""
        self._config = config
        self._folder = folder
        self._settings = survey_settings(config)
        self._safe_levels = config.safe_levels
        self._actuators = tuple(
            ActuatorRange(name, a.unit, a.limits.low, a.limits.high) for name, a in config.actuators.items()
        )
        self._columns = {name: list(config.sources(name)) for name in self._settings.limits}
        self._ramps = np.array(
            [min(a.ramp, a.rate or a.ramp) / a.limits.width for a in config.actuators.values()]
        )
        self._frontier = Frontier(config.survey, self._ramps, config.seed)
        self._rows: list[dict[str, Any]] = []
        self._visit: Visit | None = None
        self._legs: list[Leg] = []
        self._visits = 0
        self._rows_when_tuned = 0
        self._ramp_scale = 1.0

    def next_step(self, observations: Observations) -> Step | Finished:
        visit, self._visit = self._visit, None
        legs, self._legs = self._legs, []
        if not observations.endings:
            return self._begin_visit(observations.levels) or self._finish()
        result = observations.endings[-1]
        if visit:
            visit.add(observations, result.number)

        if result.how in ("turned_back", "tripped"):
            if visit:
                self._record_failure(visit, result)
            elif legs:  # between stable points the move is at fault, not the point
                self._ramp_scale = max(self._ramp_scale * 0.8, 0.3)
            return self._rest(observations.levels, tripped=result.how == "tripped")

        if result.how == "held":
            still_there = observations.levels == result.step.levels
            longer_hold = self._record_or_prolong(visit, result) if visit else None
            if longer_hold and still_there:
                self._visit = visit
                return longer_hold
            if legs and still_there:
                return self._follow(legs)
        return self._begin_visit(observations.levels) or self._finish()

    def _rest(self, levels: Levels, *, tripped: bool) -> Step:
        """A hold without bounds, since the engine may still be ringing.

        It stays even after a hard cycle, from which a jump could put the flame out. If trips go on, the
        supervisor recovers at the safe point.
        """
        hold = 2 * self._settings.average if tripped else self._settings.average
        return replace(self._step(levels, hold, "rest"), fallback=levels)

    def _record_or_prolong(self, visit: Visit, result: StepResult) -> Step | None:
        """Record the visit if it has settled or never will. Otherwise, give the step that holds it longer."""
        settings = self._settings
        limits = {column: limit for name, limit in settings.limits.items() for column in self._columns[name]}
        unsettled = visit.unsettled(limits, settings.average)
        if unsettled and visit.held < settings.patience:
            return replace(visit.step, via=(), hold=settings.average // 2, label=f"{unsettled} is settling")
        self._record(visit, result, visit.step.levels, f"{unsettled} did not settle" if unsettled else "")
        return None

    def _record_failure(self, visit: Visit, result: StepResult) -> None:
        path = [levels for levels, _ in visit.step.via] + [visit.step.levels]
        reached = path[min(visit.cycles, len(path)) - 1]
        cause = "turned back at the margin of" if result.how == "turned_back" else "tripped the guard"
        self._record(visit, result, reached, f"{cause} {result.reason}")

    def _record(self, visit: Visit, result: StepResult, levels: Levels, failure: str) -> None:
        """Add the visit to points.csv, and refit the envelope. `failure` is empty for a stable point."""
        config = self._config
        row: dict[str, Any] = {"step": result.number, **dict(zip(config.actuators, levels, strict=True))}
        row |= {STABLE: int(not failure), "reason": failure, "cycles": visit.cycles}
        count = min(self._settings.average, visit.held - ARRIVAL_CYCLES if failure else visit.held)
        if count >= MIN_AVERAGE_CYCLES:
            row |= visit.average([name for name in config.units if name not in config.actuators], count)
            for name in config.actuators:
                applied = visit.last(name, count)  # as the bus could encode them
                if len(applied):
                    row[name] = np.median(applied)
        self._rows.append(row)
        write_text(self._folder / POINTS, to_csv(pd.DataFrame(self._rows)))
        if failure and not self.envelope:
            return
        if len(self._rows) >= RETUNE_GROWTH * self._rows_when_tuned:
            self._rows_when_tuned = len(self._rows)
            self.envelope = self._points().envelope(self._settings)
        else:
            self.envelope = self._points().envelope(self._settings, like=self.envelope)

    def _points(self) -> SurveyPoints:
        rows = pd.DataFrame(self._rows).assign(**{SURVEY_NUMBER: 1})
        tolerances = condition_tolerances(self._config)
        return SurveyPoints.of(rows, self._actuators, self._columns, self._config.units, tolerances)

    def _begin_visit(self, here: Levels) -> Step | None:
        settings, envelope = self._settings, self.envelope
        if self._visits >= (settings.points if envelope else SAFE_POINT_TRIES):
            return None
        self._visits += 1
        if not envelope:
            self._visit = Visit(
                self._step(self._safe_levels, settings.settle + settings.average, "the safe point")
            )
            return self._visit.step
        start = envelope.to_unit(np.array(here))
        target = self._frontier.next_target(envelope, start)
        if target is None:
            return None
        return self._follow(route(envelope, start, target, self._ramp_scale * self._ramps, settings.stride))

    def _follow(self, legs: list[Leg]) -> Step:
        """The step along the first leg. The last leg ends in the visit."""
        assert self.envelope
        envelope = self.envelope
        leg, *self._legs = legs
        path = np.clip(envelope.from_unit(np.vstack([leg.path, leg.fallback])), *envelope.box)
        *via, levels, fallback = map(tuple, path.tolist())
        if self._legs:
            step = self._step(levels, 1, f"on the way to point {self._visits}")
        else:
            step = self._step(levels, self._settings.settle + self._settings.average, f"point {self._visits}")
        bounds = self._turn_back_bounds(envelope, path[:-1])
        step = replace(step, via=tuple((point, 1) for point in via), bounds=bounds, fallback=fallback)
        self._visit = None if self._legs else Visit(step)
        return step

    def _turn_back_bounds(
        self, envelope: Envelope, path: Floats
    ) -> dict[str, tuple[float | None, float | None]]:
        """Just short of each limit, or nearer if such a cycle would show too much scatter."""
        safe = next(row for row in self._rows if row[STABLE])
        bounds = {}
        for name, expected in envelope.estimate(path).items():
            limit = self._settings.limits[name]
            low = -np.inf if limit.min is None else limit.min + TURN_BACK_SHARE * (safe[name] - limit.min)
            high = np.inf if limit.max is None else limit.max + TURN_BACK_SHARE * (safe[name] - limit.max)
            if limit.scatter and len(envelope.stable) > len(envelope.actuators):
                low = max(low, float(expected.lowest.min()) - TURN_BACK_SCATTERS * limit.scatter)
                high = min(high, float(expected.highest.max()) + TURN_BACK_SCATTERS * limit.scatter)
            bounds[name] = Interval(low, high).ends
        return bounds

    def _step(self, levels: Levels, hold: int, label: str) -> Step:
        stable = sum(row[STABLE] for row in self._rows)
        status = f"{stable} stable points, {len(self._rows) - stable} turned back"
        progress = max(self._frontier.progress, self._visits / self._settings.points)
        return Step(levels, hold, "survey", label=label, status=status, progress=float(progress))

    def _finish(self) -> Finished:
        if not self.envelope:
            why = self._rows[-1]["reason"] if self._rows else "every visit was interrupted"
            return Finished(
                "failed",
                f"the envelope is empty: the safe point itself is not steady ({why}). Fix safe_point.",
            )
        self.envelope = self._points().envelope(self._settings)
        try:
            refuse_empty(self.envelope, "survey")
        except InputError as error:
            return Finished("failed", str(error))
        self.envelope.save(self._folder / ENVELOPE, overwrite=True)
        count, share = len(self.envelope.stable), self.envelope.share
        reason = f"{count} stable points give an envelope of {share:.0%} of the box"
        if self._visits >= self._settings.points:
            reason += "; more survey.points may find more"
        self.notes.append({"event": "envelope", "reason": reason})
        return Finished("completed", reason)
