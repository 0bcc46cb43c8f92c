"""From a table of steady-state points to an envelope."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.base.settings import validate
from hcci.data.limits import Interval
from hcci.data.tables.columns import source_of, take_columns
from hcci.data.tables.metadata import metadata
from hcci.identify.envelope.conditions import Condition, OperatingRange, usual_tolerance
from hcci.identify.envelope.envelope import ActuatorRange, Envelope
from hcci.identify.envelope.point_screening import cylinder_columns, screen_points
from hcci.identify.envelope.response import ResponseModel, Samples
from hcci.identify.envelope.settings import EnvelopeSettings, StabilityLimit

STABLE = "stable"
"""The column that is 0 where the engine did not burn steadily."""
SCATTER = "_std"
"""The ending of a column with a measurement's standard deviation from cycle to cycle."""
ERROR = "_error"
"""The ending of a column with the standard error of a measurement's settled mean."""
SURVEY_NUMBER = "survey"
"""The column whose value the points of one survey share. They count as measured at their mean conditions."""
MAX_POINTS = 5000
_DEFAULTS = EnvelopeSettings()


@dataclass(frozen=True, eq=False)
class SurveyPoints:
    """Steady-state points, as arrays."""

    actuators: tuple[ActuatorRange, ...]
    x: Floats
    stable: Mask
    means: Mapping[str, Floats]
    """By measurement: [points, cylinders]. So are `scatters` and `errors`."""
    scatters: Mapping[str, Floats]
    errors: Mapping[str, Floats]
    units: Mapping[str, str]
    conditions: Mapping[str, Floats]
    """By name: [points]."""
    tolerances: Mapping[str, float]
    """Of those conditions that do not have the usual one."""
    by_survey: bool
    """Whether `conditions` are the means of whole surveys, which no noise sets apart."""

    @classmethod
    def of(
        cls,
        rows: pd.DataFrame | Mapping[str, Floats],
        actuators: Sequence[ActuatorRange],
        cylinders: Mapping[str, Sequence[str]],
        units: Mapping[str, str],
        tolerances: Mapping[str, float | None],
    ) -> Self:
        """From rows of numbers in `units`. `cylinders` gives each limited measurement's columns."""

        def column(name: str) -> Floats:
            return np.asarray(rows[name], float) if name in rows else np.full(len(rows[STABLE]), np.nan)

        def by_measurement(ending: str) -> dict[str, Floats]:
            return {
                name: np.column_stack([column(cylinder + ending) for cylinder in columns])
                for name, columns in cylinders.items()
            }

        stable, surveys = column(STABLE) != 0, column(SURVEY_NUMBER)
        conditions = {name: column(name) for name in tolerances if np.isfinite(column(name)[stable]).any()}
        by_survey = bool(np.isfinite(surveys).all())
        if by_survey:
            conditions = {name: _group_means(values, surveys) for name, values in conditions.items()}
        return cls(
            actuators=tuple(actuators),
            x=np.column_stack([column(actuator.name) for actuator in actuators]),
            stable=stable,
            means=by_measurement(""),
            scatters=by_measurement(SCATTER),
            errors=by_measurement(ERROR),
            units=units,
            conditions=conditions,
            by_survey=by_survey,
            tolerances={name: tolerance for name, tolerance in tolerances.items() if tolerance},
        )

    def envelope(self, settings: EnvelopeSettings, like: Envelope | None = None) -> Envelope:
        """The envelope of these points, empty or not. Given `like`, its models' length scales are kept."""
        conditions = tuple(map(self._condition, self.conditions))
        varied = [one.name for one in conditions if one.varies]
        x = np.column_stack([self.x, *(self.conditions[name] for name in varied)])
        # A point counts if its conditions are known, and are those of the envelope.
        counts = np.isfinite(x).all(axis=1)
        for one in conditions:
            if not one.varies:
                counts &= ~(np.abs(self.conditions[one.name] - one.value) > one.tolerance)
        x, stable = x[counts], self.stable[counts]
        measured = x[stable, len(self.actuators) :]
        spans = np.append([one.maximum - one.minimum for one in self.actuators], np.ptp(measured, axis=0))
        earlier = {}
        if like and [one.name for one in like.operating_range.varied] == varied:
            earlier = {response.name: response for response in like.responses}
        responses = []
        for name, limit in settings.limits.items():
            measured_there = (part[name][counts] for part in (self.means, self.scatters, self.errors))
            samples = Samples(x, spans, stable, *measured_there)
            responses.append(ResponseModel.fit(name, self.units[name], limit, samples, earlier.get(name)))
        return Envelope(
            actuators=self.actuators,
            operating_range=OperatingRange(conditions, measured),
            responses=tuple(responses),
            stable_inputs=x[stable],
            failed_inputs=x[~stable],
            sigmas=settings.sigmas,
            caution=settings.caution,
            reach=settings.reach,
            min_hole_radius=settings.reach * (len(self.actuators) + 1),
        )

    def _condition(self, name: str) -> Condition:
        values = self.conditions[name][self.stable & np.isfinite(self.conditions[name])]
        mean = float(values.mean())
        tolerance = self.tolerances.get(name) or usual_tolerance(name, self.units[name], mean)
        spread = np.ptp(values) if self.by_survey else np.abs(values - mean).max()
        varies = bool(spread > tolerance)
        return Condition(name, self.units[name], float(values[0]) if varies else mean, tolerance, varies)


def _group_means(values: Floats, groups: Floats) -> Floats:
    """For each row, the mean of its group's valid values."""
    _, index = np.unique(groups, return_inverse=True)
    counts = np.bincount(index, np.isfinite(values))
    return np.asarray((np.bincount(index, np.nan_to_num(values)) / np.where(counts, counts, np.nan))[index])


def fit_envelope(
    table: pd.DataFrame,
    *,
    actuators: Sequence[str] | Mapping[str, tuple[float, float]],
    limits: Mapping[str, StabilityLimit | Mapping[str, float]],
    conditions: Sequence[str] | Mapping[str, float | None] = (),
    units: Mapping[str, str] | None = None,
    sigmas: float = _DEFAULTS.sigmas,
    caution: float = _DEFAULTS.caution,
    reach: float = _DEFAULTS.reach,
    screen: bool = True,
) -> Envelope:
    """Fit the stable envelope to steady-state points.

    Args:
        table: A row for each point, with a column for each actuator and each limited measurement (`ca50`,
            or `ca50_1`, `ca50_2`, … by cylinder). Optional: `<measurement>_std`, its standard deviation
            from cycle to cycle; and `stable`, which is 0 where the engine did not burn steadily.
        actuators: Each one's (min, max) in its unit; or only names, for the table's own ranges.
        limits: By measurement, any of `min`, `max` and `scatter` (the largest standard deviation).
        conditions: Columns such as the speed, if the table has them; or each with its tolerance, which is
            otherwise 5 K or 2%. The envelope is a function of those that stray further from their mean.
        units: By name, the unit of the limits and of the result. The table's columns are converted.
        sigmas: The standard deviations of its cycles that a measurement's mean keeps from its limits.
        caution: The standard errors of the fitted models that the envelope stays inside the limits.
        reach: How far it may extend past the stable points, with each actuator's range counted as 1.
        screen: Treat values that cannot be measurements as missing.

    Returns:
        The envelope. If it would be empty, an `InputError` names the limit that empties it.
    """
    given = {"limits": limits, "sigmas": sigmas, "caution": caution, "reach": reach}
    settings = validate(EnvelopeSettings, given, "")
    if not settings.limits:
        raise InputError("no measurement has a limit, so nothing tells stable from unstable. Give limits.")
    tolerances = conditions if isinstance(conditions, Mapping) else dict.fromkeys(conditions)
    if screen:
        ranges = {
            name: Interval(*actuators[name]) if isinstance(actuators, Mapping) else Interval()
            for name in actuators
        }
        table, _ = screen_points(table, ranges, [*settings.limits, *tolerances], units or {})
    points = _read_points(table, actuators, list(settings.limits), tolerances, units or {})
    envelope = points.envelope(settings)
    refuse_empty(envelope, source_of(table))
    return envelope


def refuse_empty(envelope: Envelope, source: str) -> None:
    """Raise the one message for an envelope with nothing in it, which names the limit that empties it."""
    if (envelope.margin_of_inputs(envelope.stable_inputs) >= 0).any():
        return
    slacks = {
        name: (estimate.slack - envelope.caution * estimate.error).min(axis=0, initial=np.inf)
        for name, estimate in envelope.estimate(envelope.stable_inputs).items()
    }
    worst = min(envelope.responses, key=lambda response: np.count_nonzero(slacks[response.name] >= 0))
    best = worst.estimate(envelope.stable_inputs[[slacks[worst.name].argmax()]], envelope.sigmas)
    raise InputError(
        f"{source}: the envelope is empty: no point keeps all limits with {envelope.sigmas:g} standard "
        f"deviations to spare. The hardest are those of {worst.name} ({worst.limit}), which at best is "
        f"{best.highest[0]:.3g} with a scatter of {best.scatter[0]:.2g}. Start from a steadier point, "
        "or widen these limits."
    )


def _read_points(
    table: pd.DataFrame,
    actuators: Sequence[str] | Mapping[str, tuple[float, float]],
    limited: Sequence[str],
    conditions: Mapping[str, float | None],
    units: Mapping[str, str],
) -> SurveyPoints:
    source = source_of(table)
    if len(table) > MAX_POINTS:
        raise InputError(
            f"{source}: {len(table):,} rows, but an envelope takes at most {MAX_POINTS:,}. "
            "Give one averaged row for each steady-state point, not one for each cycle."
        )
    cylinders = {name: cylinder_columns(table, name) for name in limited}
    measured = [column for columns in cylinders.values() for column in columns]
    units = dict(units)
    for name, columns in cylinders.items():
        if name in units:
            units |= dict.fromkeys(columns, units[name])
    deviations = {column + ending: column for column in measured for ending in (SCATTER, ERROR)}
    units |= {name: units[column] for name, column in deviations.items() if column in units}
    optional = [STABLE, SURVEY_NUMBER, *deviations, *conditions]
    optional = [name for name in optional if name not in measured and name not in actuators]
    rows = take_columns(table, [*actuators, *measured], optional=optional, units=units)
    units = metadata(rows)["units"] | units
    rows = rows.dropna(subset=list(actuators))
    # A point at which something was not measured is not known to be stable, nor to have failed.
    rows = rows[(rows[STABLE] == 0) | rows[measured].notna().all(axis=1)]
    stable = (rows[STABLE] != 0).to_numpy()
    distinct = len(rows[stable].drop_duplicates(list(actuators)))
    if distinct < len(actuators) + 2:
        raise InputError(
            f"{source}: only {distinct} different points are stable and have all of {', '.join(limited)}. "
            f"An envelope of {len(actuators)} actuators needs at least {len(actuators) + 2}."
        )
    spans = []
    for name in actuators:
        if rows[name].nunique() == 1:
            raise InputError(f"{source}: {name} never changes. Add points at which it has other values.")
        if isinstance(actuators, Mapping):
            low, high = actuators[name]
        else:
            low, high = rows[name].min(), rows[name].max()
        if not rows[name][stable].between(low, high).any():
            raise InputError(
                f"{source}: {name} is {rows[name].min():g} to {rows[name].max():g}, never within its limits, "
                f"{low:g} to {high:g}. Check its unit and sign."
            )
        spans.append(ActuatorRange(name, units[name], float(low), float(high)))
    units |= {name: units[columns[0]] for name, columns in cylinders.items()}
    return SurveyPoints.of(rows, spans, cylinders, units, conditions)
