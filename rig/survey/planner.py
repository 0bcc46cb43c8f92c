"""The survey as a planner: visit, average once settled, refit, and go where the most is left to find."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from hcci.identify.arrays import Floats
from hcci.identify.envelope.envelope import Envelope, Span
from hcci.identify.envelope.fitting import SCATTER, STABLE, Points, refuse_empty
from hcci.identify.errors import InputError
from hcci.identify.readers.writing import write_table
from hcci.rig.planning import Ending, Finished, Levels, Seen, Step
from hcci.rig.settings import Config
from hcci.rig.survey.criteria import conditions_of, rules_of
from hcci.rig.survey.frontier import Frontier
from hcci.rig.survey.visit import Visit

POINTS, ENVELOPE = "points.csv", "envelope.json"
WARNING = 0.05
"""The share of the way from a limit to the safe point's mean at which a visit turns back."""
RETUNE = 1.25
"""The growth in points after which the models' length scales are searched again."""
SAFE_POINT_TRIES = 3


class Survey:
    """Finds the envelope from the safe point outward, and writes points.csv and envelope.json."""

    phase: Literal["survey", "excite"] = "survey"

    def __init__(self, config: Config, folder: Path) -> None:
        self.conditions: Mapping[str, float] = {}
        self.notes: list[dict[str, Any]] = []
        self.envelope: Envelope | None = None
        """As far as it is known."""
        self._config, self._folder, self._rules = config, folder, rules_of(config)
        self._safe = config.safe_levels
        self._spans = tuple(Span(name, a.unit, a.min, a.max) for name, a in config.actuators.items())
        self._columns = {name: list(config.sources(name)) for name in self._rules.limits}
        ramps = np.array([a.ramp / (a.max - a.min) for a in config.actuators.values()])
        self._frontier = Frontier(config.survey, ramps, config.seed)
        self._rows: list[dict[str, Any]] = []
        self._visit: Visit | None = None
        self._visits = self._tuned_at = 0

    def next_step(self, seen: Seen) -> Step | Finished:
        visit, self._visit = self._visit, None
        if visit and seen.endings:
            ending = seen.endings[-1]
            visit.take(seen, ending.number)
            if ending.how == "held" and (longer := self._prolong(visit, ending, seen.levels)):
                self._visit = visit
                return longer
            if ending.how in ("turned_back", "tripped"):
                self._record_failure(visit, ending)
                # Without margins, since the engine may still be ringing.
                return self._step(seen.levels, self._config.survey.settle + 1, "rest")
        return self._begin_visit(seen.levels) or self._finish()

    def _prolong(self, visit: Visit, ending: Ending, levels: Levels) -> Step | None:
        """Record the visit if it has settled or never will. Otherwise, hold it longer."""
        settings = self._config.survey
        limits = {c: limit for name, limit in self._rules.limits.items() for c in self._columns[name]}
        if moving := visit.moving(limits, settings.average):
            if visit.held < settings.patience:
                more = replace(visit.step, via=(), hold=settings.average // 2, label=f"{moving} is settling")
                return more if levels == visit.step.levels else None
            self._record(visit, ending, visit.step.levels, f"{moving} did not settle")
        else:
            self._record(visit, ending, visit.step.levels, "")
        return None

    def _record_failure(self, visit: Visit, ending: Ending) -> None:
        if visit.cycles <= visit.known_way:
            # The move was at fault, not the point.
            self._frontier.ramps = np.maximum(self._frontier.ramps * 0.8, np.minimum(self._frontier.ramps, 0.005))
            return
        way = [levels for levels, _ in visit.step.via] + [visit.step.levels]
        cause = "turned back at the margin of" if ending.how == "turned_back" else "tripped the guard"
        self._record(visit, ending, way[min(visit.cycles, len(way)) - 1], f"{cause} {ending.reason}")

    def _record(self, visit: Visit, ending: Ending, levels: Levels, trouble: str) -> None:
        config = self._config
        row = {"step": ending.number, **dict(zip(config.actuators, levels, strict=True))}
        row |= {STABLE: int(not trouble), "reason": trouble, "cycles": visit.cycles}
        if not trouble:
            count = config.survey.average
            row |= visit.average([name for name in config.units if name not in config.actuators], count)
            # The levels as the bus could encode them.
            row |= {name: np.median(applied) for name in config.actuators if len(applied := visit.last(name, count))}
        self._rows.append(row)
        write_table(pd.DataFrame(self._rows), self._folder / POINTS)
        if self.envelope or not trouble:
            stable = sum(row[STABLE] for row in self._rows)
            tune = stable >= RETUNE * self._tuned_at
            self._tuned_at = stable if tune else self._tuned_at
            self.envelope = self._points().envelope(self._rules, self.envelope, tune=tune)

    def _points(self) -> Points:
        def table(columns: list[str]) -> Floats:
            return np.array([[row.get(column, np.nan) for column in columns] for row in self._rows])

        stable = table([STABLE])[:, 0] > 0
        conditions = {name: table([name])[stable, 0] for name in conditions_of(self._config)}
        return Points(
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
        hold = settings.settle + settings.average
        if not envelope:
            self._visit = Visit(self._step(self._safe, hold, "the safe point"), -1)
            return self._visit.step
        if not (way := self._frontier.next_way(envelope, envelope.to_unit(np.array(here)))):
            return None
        *via, levels = map(tuple, np.clip(envelope.from_unit(way.path), *envelope.box).tolist())
        step = replace(
            self._step(levels, hold, f"point {self._visits}"),
            via=tuple((levels, 1) for levels in via),
            bounds=self._margins(envelope),
            fallback=tuple(envelope.from_unit(way.refuge).tolist()),
        )
        self._visit = Visit(step, way.known)
        return step

    def _margins(self, envelope: Envelope) -> dict[str, tuple[float | None, float | None]]:
        margins = {}
        for name, limit in self._rules.limits.items():
            usual = next(row[name] for row in self._rows if row[STABLE])
            low, high = (None if side is None else side + WARNING * (usual - side) for side in (limit.min, limit.max))
            margins[name] = low, high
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
                "failed", f"the envelope is empty: the safe point itself is not steady ({why}). Mend safe_point."
            )
        self.envelope = self._points().envelope(self._rules)
        try:
            refuse_empty(self.envelope, "survey")
        except InputError as error:
            return Finished("failed", str(error))
        self.envelope.save(self._folder / ENVELOPE)
        reason = f"{len(self.envelope.stable)} stable points give an envelope of {self.envelope.share:.0%} of the box"
        if self._visits >= self._config.survey.points:
            reason += "; more survey.points may find more"
        self.notes.append({"event": "envelope", "reason": reason})
        return Finished("completed", reason)
