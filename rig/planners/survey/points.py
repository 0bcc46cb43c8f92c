"""The survey's table of points, with those of earlier surveys, and the envelope that it gives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.identify.envelope.conditions import usual_tolerance
from hcci.identify.envelope.envelope import ActuatorRange, Envelope
from hcci.identify.envelope.fitting import ERROR, SCATTER, STABLE, SURVEY_NUMBER, SurveyPoints
from hcci.rig.config.config import Config
from hcci.rig.planners.line import Line
from hcci.rig.planners.survey.criteria import condition_tolerances, survey_settings
from hcci.rig.planners.survey.settling import ActuatorLags, Settling
from hcci.rig.planners.survey.visit import Visit

REMAINDER = "_remainder"
"""The ending of a column with the part of a settled value that was extrapolated."""
LAGS = "actuator lags"
"""The column [cycles, lags] that `with_lags` adds."""
RETUNE_GROWTH = 1.25
"""The growth in points after which the models' length scales are searched again."""
RESETTLE_GROWTH = 1.08
"""The same for the coefficients of `Settling`."""
ARRIVAL_CYCLES = 3
"""The first cycles at a point, which are left out of the average of a visit that is cut short."""
MIN_AVERAGE_CYCLES = 6
TREND_SIGMAS = 2.7
"""Standard errors from which a trend is taken to be real."""
SETTLED_ERROR = 0.1
"""A settled value is known well enough if its error is this share of its distance to the nearest limit."""


class PointTable:
    """Turns visits into rows, and rows into an envelope. `earlier` has the columns of points.csv."""

    def __init__(self, config: Config, earlier: pd.DataFrame | None = None) -> None:
        self.envelope: Envelope | None = None
        """At this survey's conditions, from its first stable point on."""
        self.whole_envelope: Envelope | None = None
        """The same at all conditions."""
        self.rows: list[dict[str, Any]] = []
        """This survey's, as measured."""
        self._config = config
        self._settings = survey_settings(config)
        self._earlier = {} if earlier is None else {str(n): c.to_numpy() for n, c in earlier.items()}
        self._number = 1 if earlier is None else int(earlier[SURVEY_NUMBER].max()) + 1
        self._actuators = [
            ActuatorRange(n, a.unit, a.limits.low, a.limits.high) for n, a in config.actuators.items()
        ]
        self._columns = {name: list(config.sources(name)) for name in self._settings.limits}
        self._lags = ActuatorLags(np.array(config.safe_levels))
        self._tolerances = condition_tolerances(config)
        unknown = Settling.unknown(len(self._actuators), len(self._tolerances))
        self._settling = dict.fromkeys(self._columns, unknown)
        self._transients: dict[str, list[Floats]] = {name: [] for name in self._columns}
        """The trend and the lags of each of this survey's stable points."""
        self._rows_when_tuned = self._rows_when_settled = 0
        self._all_columns = self._earlier

    @property
    def table(self) -> pd.DataFrame:
        """What points.csv holds."""
        return pd.DataFrame(self._all_columns)

    @property
    def stable(self) -> Floats:
        """[points, actuators]: where this survey has found the engine steady."""
        rows = [[row[name] for name in self._config.actuators] for row in self.rows if row[STABLE]]
        return np.reshape(rows, (-1, len(self._actuators)))

    def with_lags(self, cycles: Mapping[str, Floats]) -> dict[str, Floats]:
        """The cycles as a `Visit` needs them. It must be given every cycle, once."""
        levels = np.column_stack([cycles[name] for name in self._config.actuators])
        return {**cycles, LAGS: self._lags.add(levels)}

    def unsettled(self, visit: Visit) -> str:
        """The first limited column whose settled value is not known well enough yet, if any."""
        count = self._settings.average
        for name, limit in self._settings.limits.items():
            no_drift = np.zeros(len(self._tolerances))
            regressors = np.append(self._transient(visit, name), no_drift)
            remainder, error = self._settling[name].remainder(regressors)
            for column in self._columns[name]:
                line = Line.through(visit.last(column, count))
                if np.isnan(line.mean):
                    return column
                settled = line.mean + remainder
                distances = [abs(end - settled) for end in (limit.min, limit.max) if end is not None]
                tolerance = max(SETTLED_ERROR * min(distances, default=0), self._model_error(name))
                has_trend = abs(line.trend) > TREND_SIGMAS * line.trend_error
                # A scatter is not extrapolated, so it must be measured near the settled mean.
                far = limit.scatter and abs(remainder) > max(limit.scatter / 2, line.scatter)
                if far or (has_trend and error > tolerance):
                    return column
        return ""

    def _model_error(self, name: str) -> float:
        """An error that is too small to matter: a hundredth of what the points span."""
        values = [row.get(name, np.nan) for row in self.rows if row[STABLE]]
        return 0.01 * float(np.ptp(values)) if values else 1e-12

    def _transient(self, visit: Visit, name: str) -> Floats:
        count = self._settings.average
        trend = Line.through(visit.last(name, count)).trend
        return np.append(np.nan_to_num(trend), visit.last(LAGS, count).mean(axis=0))

    def _regressors(self) -> dict[str, Floats]:
        """Of each measurement's `Settling`, for this survey's stable points."""
        stable = [row for row in self.rows if row[STABLE]]
        drifts = np.zeros((len(stable), len(self._tolerances)))
        for drift, (name, tolerance) in zip(drifts.T, self._tolerances.items(), strict=True):
            values = np.array([row.get(name, np.nan) for row in stable])
            if np.isfinite(values).any():
                mean = float(np.nanmean(values))
                tolerance = tolerance or usual_tolerance(name, self._config.units[name], mean)
                drift[:] = np.nan_to_num(values - mean) / tolerance
        return {name: np.hstack([rows, drifts]) for name, rows in self._transients.items() if rows}

    def add(self, visit: Visit, levels: Floats, failure: str) -> None:
        """Add a visit that ended at `levels`, and refit the envelope. `failure` is empty if it was steady."""
        config, settings = self._config, self._settings
        row: dict[str, Any] = {SURVEY_NUMBER: self._number, "step": visit.number}
        row |= dict(zip(config.actuators, levels, strict=True))
        row |= {STABLE: int(not failure), "reason": failure, "cycles": visit.cycles}
        count = min(settings.average, visit.held - ARRIVAL_CYCLES if failure else visit.held)
        scatter_count = min(max(count, visit.held - ARRIVAL_CYCLES), 2 * settings.average)
        if count >= MIN_AVERAGE_CYCLES:
            for name in config.units:
                values = visit.last(name, count)
                if name not in config.actuators:
                    line = Line.through(values)
                    scatter = Line.through(visit.last(name, scatter_count)).scatter
                    row |= {name: line.mean, name + SCATTER: scatter}
                elif np.isfinite(values).any():
                    row[name] = np.nanmedian(values)  # as the bus could encode it
        self.rows.append(row)
        if not failure:
            for name, transients in self._transients.items():
                transients.append(self._transient(visit, name))
        self.refit(retune=len(self.rows) >= RETUNE_GROWTH * self._rows_when_tuned)

    def refit(self, *, retune: bool) -> None:
        """Extrapolate the points and fit the envelope. `retune` searches the length scales again."""
        self._update_table()
        if not len(self.stable):
            return
        self._fit(like=self.whole_envelope)
        if retune or len(self.rows) >= RESETTLE_GROWTH * self._rows_when_settled:
            self._rows_when_settled = len(self.rows)
            self._fit_settling()
            self._update_table()
            self._fit(like=None if retune else self.whole_envelope)
        if retune:
            self._rows_when_tuned = len(self.rows)

    def _update_table(self) -> None:
        names = dict.fromkeys(name for row in self.rows for name in row)
        own = {name: np.array([row.get(name, np.nan) for row in self.rows]) for name in names}
        regressors = self._regressors()
        for name, columns in self._columns.items():
            remainder, error = extrapolated = np.zeros((2, len(self.rows)))
            if regressors:
                extrapolated[:, own[STABLE] > 0] = self._settling[name].remainder(regressors[name])
            for column in dict.fromkeys([name, *columns]):
                if column in own:
                    own[column] = own[column] + remainder
                    own[column + REMAINDER] = remainder
                    own[column + ERROR] = np.hypot(own[column + SCATTER] / self._settings.average**0.5, error)
        self._all_columns = _stacked(self._earlier, own) if self._earlier else own

    def _fit(self, like: Envelope | None) -> None:
        units = self._config.units
        points = SurveyPoints.of(self._all_columns, self._actuators, self._columns, units, self._tolerances)
        self.whole_envelope = points.envelope(self._settings, like)
        varied = self.whole_envelope.operating_range.varied
        self.envelope = self.whole_envelope.at({one.name: points.conditions[one.name][-1] for one in varied})

    def _fit_settling(self) -> None:
        assert self.envelope
        spans = np.ptp(self.envelope.box, axis=0)
        by_measurement = self._regressors()
        for response in self.envelope.responses:
            regressors = by_measurement[response.name]
            remainder, _ = self._settling[response.name].remainder(regressors)
            means = response.values[-len(regressors) :] - remainder
            self._settling[response.name] = Settling.fit(response, spans, means, regressors)


def _stacked(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Columns by name, one table below the other. It runs after every visit, for which pandas is slow."""
    names = dict.fromkeys(name for table in tables for name in table)
    gaps = [np.full(len(table[STABLE]), np.nan, object) for table in tables]
    return {
        name: np.concatenate([table.get(name, gap) for table, gap in zip(tables, gaps, strict=True)])
        for name in names
    }
