"""The survey as a planner: visit, average once settled, refit, and go where the most is left to find."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.data.tables.csv_writer import write_table
from hcci.identify.envelope.envelope import Envelope, Span
from hcci.identify.envelope.fitting import SCATTER, STABLE, SurveyPoints, refuse_empty
from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Finished, Levels, Observations, Step, StepResult
from hcci.rig.planners.survey.criteria import conditions_of, survey_settings
from hcci.rig.planners.survey.frontier import Frontier
from hcci.rig.planners.survey.route import Leg, route
from hcci.rig.planners.survey.visit import Visit

POINTS, ENVELOPE = "points.csv", "envelope.json"
WARNING = 0.05
"""The share of the way from a limit to the safe point's mean at which a visit turns back."""
RETUNE = 1.25
"""The growth in points after which the models' length scales are searched again."""
SAFE_POINT_TRIES = 3
SOONEST, FEWEST = 3, 6
"""A visit that is cut short shows its scatter from this many cycles after arriving, if that many remain."""
SURPRISE = 2.5
"""How many times its limit on scatter a cycle may stray from the expected mean."""


class Survey:
    """Finds the envelope from the safe point outward, and writes points.csv and envelope.json."""

    phase: Literal["survey", "excite"] = "survey"

    def __init__(self, config: Config, folder: Path) -> None:
        self.conditions: Mapping[str, float] = {}
        self.notes: list[dict[str, Any]] = []
        self.envelope: Envelope | None = None
        """As far as it is known."""
        self._config, self._folder, self._rules = config, folder, survey_settings(config)
        self._safe = config.safe_levels
        self._spans = tuple(Span(name, a.unit, a.min, a.max) for name, a in config.actuators.items())
        self._columns = {name: list(config.sources(name)) for name in self._rules.limits}
        self._ramps = np.array([a.ramp / (a.max - a.min) for a in config.actuators.values()])
        self._frontier = Frontier(config.survey, self._ramps, config.seed)
        self._rows: list[dict[str, Any]] = []
        self._visit: Visit | None = None
        self._legs: list[Leg] = []
        self._visits = self._tuned_at = 0
        self._haste = 1.0

    def next_step(self, seen: Observations) -> Step | Finished:
        visit, legs, self._visit, self._legs = self._visit, self._legs, None, []
        ending = seen.endings[-1] if seen.endings else None
        undisturbed = ending and ending.how == "held" and seen.levels == ending.step.levels
        if visit and ending:
            visit.take(seen, ending.number)
            if ending.how == "held" and (longer := self._prolong(visit, ending)) and undisturbed:
                self._visit = visit
                return longer
        if ending and ending.how in ("turned_back", "tripped"):
            if visit:
                self._record_failure(visit, ending)
            elif legs:  # on known ground the move is at fault, not the point
                self._haste = max(self._haste * 0.8, 0.3)
            return self._rest(seen.levels, cooled=ending.how == "tripped")
        if legs and undisturbed:
            return self._follow(legs)
        return self._begin_visit(seen.levels) or self._finish()

    def _rest(self, levels: Levels, *, cooled: bool) -> Step:
        """Without margins, since the engine may still be ringing.

        It stays even after a hard cycle, from which a jump could put the flame out. If trips go on, the
        supervisor recovers at the safe point.
        """
        return replace(
            self._step(levels, self._config.survey.average * (1 + cooled), "rest"), fallback=levels
        )

    def _prolong(self, visit: Visit, ending: StepResult) -> Step | None:
        """Record the visit if it has settled or never will. Otherwise, hold it longer."""
        settings = self._config.survey
        limits = {c: limit for name, limit in self._rules.limits.items() for c in self._columns[name]}
        if moving := visit.moving(limits, settings.average):
            if visit.held < settings.patience:
                return replace(visit.step, via=(), hold=settings.average // 2, label=f"{moving} is settling")
            self._record(visit, ending, visit.step.levels, f"{moving} did not settle")
        else:
            self._record(visit, ending, visit.step.levels, "")
        return None

    def _record_failure(self, visit: Visit, ending: StepResult) -> None:
        way = [levels for levels, _ in visit.step.via] + [visit.step.levels]
        cause = "turned back at the margin of" if ending.how == "turned_back" else "tripped the guard"
        self._record(visit, ending, way[min(visit.cycles, len(way)) - 1], f"{cause} {ending.reason}")

    def _record(self, visit: Visit, ending: StepResult, levels: Levels, trouble: str) -> None:
        config = self._config
        row: dict[str, Any] = {"step": ending.number, **dict(zip(config.actuators, levels, strict=True))}
        row |= {STABLE: int(not trouble), "reason": trouble, "cycles": visit.cycles}
        count = min(config.survey.average, visit.held - (SOONEST if trouble else 0))
        if count >= FEWEST:
            row |= visit.average([name for name in config.units if name not in config.actuators], count)
            # The levels as the bus could encode them.
            row |= {
                name: np.median(applied)
                for name in config.actuators
                if len(applied := visit.last(name, count))
            }
        self._rows.append(row)
        write_table(pd.DataFrame(self._rows), self._folder / POINTS)
        if self.envelope or not trouble:
            retune = len(self._rows) >= RETUNE * self._tuned_at
            self._tuned_at = len(self._rows) if retune else self._tuned_at
            self.envelope = self._points().envelope(self._rules, None if retune else self.envelope)

    def _points(self) -> SurveyPoints:
        def table(columns: list[str]) -> Floats:
            return np.array([[row.get(column, np.nan) for column in columns] for row in self._rows])

        stable = table([STABLE])[:, 0] > 0
        conditions = {name: table([name])[stable, 0] for name in conditions_of(self._config)}
        return SurveyPoints(
            self._spans,
            table(list(self._config.actuators)),
            stable,
            {name: table(columns) for name, columns in self._columns.items()},
            {name: table([c + SCATTER for c in columns]) for name, columns in self._columns.items()},
            self._config.units,
            {name: float(np.nanmean(v)) for name, v in conditions.items() if np.isfinite(v).any()},
        )

    def _begin_visit(self, here: Levels) -> Step | None:
        settings, envelope = self._config.survey, self.envelope
        if self._visits >= (settings.points if envelope else SAFE_POINT_TRIES):
            return None
        self._visits += 1
        if not envelope:
            self._visit = Visit(self._step(self._safe, settings.settle + settings.average, "the safe point"))
            return self._visit.step
        start = envelope.to_unit(np.array(here))
        if (target := self._frontier.next_target(envelope, start)) is None:
            return None
        return self._follow(route(envelope, start, target, self._haste * self._ramps, settings.stride))

    def _follow(self, legs: list[Leg]) -> Step:
        """The step along the first leg. The last leg ends in the visit."""
        assert self.envelope
        (leg, *self._legs), settings, envelope = legs, self._config.survey, self.envelope
        path = np.clip(envelope.from_unit(np.vstack([leg.path, leg.refuge])), *envelope.box)
        *via, levels, refuge = map(tuple, path.tolist())
        hold, label = (
            (1, "on the way to point") if self._legs else (settings.settle + settings.average, "point")
        )
        step = replace(
            self._step(levels, hold, f"{label} {self._visits}"),
            via=tuple((levels, 1) for levels in via),
            bounds=self._margins(envelope, path[:-1]),
            fallback=refuge,
        )
        self._visit = None if self._legs else Visit(step)
        return step

    def _margins(self, envelope: Envelope, path: Floats) -> dict[str, tuple[float | None, float | None]]:
        """Just short of each limit, or nearer if such a cycle would show too much scatter."""
        margins, first = {}, next(row for row in self._rows if row[STABLE])
        for name, expected in envelope.estimate(path).items():
            limit = self._rules.limits[name]
            low = -np.inf if limit.min is None else limit.min + WARNING * (first[name] - limit.min)
            high = np.inf if limit.max is None else limit.max + WARNING * (first[name] - limit.max)
            if limit.scatter and len(envelope.stable) > len(envelope.actuators):
                low = max(low, float(expected.lowest.min()) - SURPRISE * limit.scatter)
                high = min(high, float(expected.highest.max()) + SURPRISE * limit.scatter)
            margins[name] = (low if low > -np.inf else None, high if high < np.inf else None)
        return margins

    def _step(self, levels: Levels, hold: int, label: str) -> Step:
        stable = sum(row[STABLE] for row in self._rows)
        status = f"{stable} stable points, {len(self._rows) - stable} turned back"
        progress = max(self._frontier.progress, self._visits / self._config.survey.points)
        return Step(levels, hold, "survey", label=label, status=status, progress=float(progress))

    def _finish(self) -> Finished:
        if not self.envelope:
            why = self._rows[-1]["reason"] if self._rows else "every visit was interrupted"
            return Finished(
                "failed",
                f"the envelope is empty: the safe point itself is not steady ({why}). Mend safe_point.",
            )
        self.envelope = self._points().envelope(self._rules)
        try:
            refuse_empty(self.envelope, "survey")
        except InputError as error:
            return Finished("failed", str(error))
        self.envelope.save(self._folder / ENVELOPE)
        count, share = len(self.envelope.stable), self.envelope.share
        reason = f"{count} stable points give an envelope of {share:.0%} of the box"
        if self._visits >= self._config.survey.points:
            reason += "; more survey.points may find more"
        self.notes.append({"event": "envelope", "reason": reason})
        return Finished("completed", reason)
