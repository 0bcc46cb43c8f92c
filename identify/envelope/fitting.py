"""From a table of steady-state points to an envelope."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.base.settings import validate
from hcci.data.tables.columns import find_column, source_of, take_columns
from hcci.identify.envelope.envelope import Envelope, Span
from hcci.identify.envelope.response import Response, Samples
from hcci.identify.envelope.settings import EnvelopeSettings, Limit

STABLE = "stable"
"""The column that is 0 where the engine did not burn steadily."""
SCATTER = "_std"
"""The ending of a column with a measurement's standard deviation from cycle to cycle."""
MOST_POINTS = 5000


@dataclass(frozen=True, eq=False)
class SurveyPoints:
    """Steady-state points, as arrays."""

    actuators: tuple[Span, ...]
    x: Floats
    stable: Mask
    means: Mapping[str, Floats]
    """By measurement: [points, cylinders]."""
    scatters: Mapping[str, Floats]
    units: Mapping[str, str]
    conditions: Mapping[str, float]

    def envelope(self, settings: EnvelopeSettings, like: Envelope | None = None) -> Envelope:
        """The envelope of these points, empty or not. Given `like`, its models' length scales are kept."""
        earlier = {response.name: response for response in like.responses} if like else {}
        spans = np.array([actuator.maximum - actuator.minimum for actuator in self.actuators])
        responses = []
        for name, limit in settings.limits.items():
            samples = Samples(self.x, spans, self.stable, self.means[name], self.scatters[name])
            responses.append(Response.fit(name, self.units[name], limit, samples, earlier.get(name)))
        points = self.x[self.stable], self.x[~self.stable]
        rules = settings.sigmas, settings.caution, settings.reach
        return Envelope(self.actuators, self.conditions, tuple(responses), *points, *rules)


def fit_envelope(
    table: pd.DataFrame,
    *,
    actuators: Sequence[str] | Mapping[str, tuple[float, float]],
    limits: Mapping[str, Limit | Mapping[str, float]],
    conditions: Sequence[str] = (),
    units: Mapping[str, str] | None = None,
    **rules: float,
) -> Envelope:
    """The envelope of a table with a row for each steady-state point.

    `actuators` gives each one's (min, max), or only names, for the table's own ranges. `limits` gives `min`,
    `max` and `scatter` by measurement. `conditions` are columns to record, if the table has them. `rules` are
    `sigmas`, `caution` and `reach`.
    """
    settings = validate(EnvelopeSettings, {"limits": limits, **rules}, "")
    if not settings.limits:
        raise InputError("no measurement has a limit, so nothing tells stable from unstable. Give limits.")
    envelope = _read_points(table, actuators, list(settings.limits), conditions, units or {}).envelope(
        settings
    )
    refuse_empty(envelope, source_of(table))
    return envelope


def refuse_empty(envelope: Envelope, source: str) -> None:
    """Raise the one message for an envelope with nothing in it, which names the limit that empties it."""
    if envelope.contains(envelope.stable).any():
        return
    slacks = {
        name: (estimate.slack - envelope.caution * estimate.error).min(axis=0, initial=np.inf)
        for name, estimate in envelope.estimate(envelope.stable).items()
    }
    worst = min(envelope.responses, key=lambda response: np.count_nonzero(slacks[response.name] >= 0))
    best = worst.estimate(envelope.stable[[slacks[worst.name].argmax()]], envelope.sigmas)
    limit = ", ".join(f"{key} {value:g}" for key, value in worst.limit.model_dump(exclude_none=True).items())
    raise InputError(
        f"{source}: the envelope is empty: no point keeps all limits with {envelope.sigmas:g} standard "
        f"deviations to spare. The hardest are those of {worst.name} ({limit}), which at best is "
        f"{best.highest[0]:.3g} with a scatter of {best.scatter[0]:.2g}. Start from a steadier point, "
        "or widen these limits."
    )


def _read_points(
    table: pd.DataFrame,
    actuators: Sequence[str] | Mapping[str, tuple[float, float]],
    limited: Sequence[str],
    conditions: Sequence[str],
    units: Mapping[str, str],
) -> SurveyPoints:
    source = source_of(table)
    if len(table) > MOST_POINTS:
        raise InputError(
            f"{source}: {len(table):,} rows, but an envelope takes at most {MOST_POINTS:,}. "
            "Give one averaged row for each steady-state point, not one for each cycle."
        )
    cylinders = {name: _cylinders(table, name) for name in limited}
    measured = [column for columns in cylinders.values() for column in columns]
    units = {**units, **{c: units[name] for name in cylinders if name in units for c in cylinders[name]}}
    units |= {column + SCATTER: units[column] for column in measured if column in units}
    optional = [STABLE, *(column + SCATTER for column in measured), *conditions]
    optional = [name for name in optional if name not in measured]
    rows = take_columns(table, [*actuators, *measured], optional=optional, units=units)
    units = {name: units.get(name) or unit for name, unit in rows.attrs["units"].items()} | dict(units)
    rows = rows.dropna(subset=list(actuators))
    # A point at which something was not measured is not known to be stable, nor to have failed.
    rows = rows[(rows[STABLE] == 0) | rows[measured].notna().all(axis=1)]
    stable = (rows[STABLE] != 0).to_numpy()
    if (distinct := len(rows[stable].drop_duplicates(list(actuators)))) < len(actuators) + 2:
        raise InputError(
            f"{source}: only {distinct} different points are stable and have all of {', '.join(limited)}. "
            f"An envelope of {len(actuators)} actuators needs at least {len(actuators) + 2}."
        )
    spans = []
    for name in actuators:
        if rows[name].nunique() == 1:
            raise InputError(f"{source}: {name} never changes. Add points at which it has other values.")
        low, high = (
            actuators[name] if isinstance(actuators, Mapping) else (rows[name].min(), rows[name].max())
        )
        if not rows[name][stable].between(low, high).any():
            raise InputError(
                f"{source}: {name} is {rows[name].min():g} to {rows[name].max():g}, never within its limits, "
                f"{low:g} to {high:g}. Check its unit and sign."
            )
        spans.append(Span(name, units[name], float(low), float(high)))
    return SurveyPoints(
        tuple(spans),
        rows[list(actuators)].to_numpy(),
        stable,
        {name: rows[columns].to_numpy() for name, columns in cylinders.items()},
        {name: rows[[c + SCATTER for c in columns]].to_numpy() for name, columns in cylinders.items()},
        {name: units[columns[0]] for name, columns in cylinders.items()},
        {name: float(rows[name].mean()) for name in conditions if rows[name].notna().any()},
    )


def _cylinders(table: pd.DataFrame, name: str) -> list[str]:
    """`ca50_1`, `ca50_2`, … if the table has them, or else `ca50`."""
    numbered = (f"{name}_{number}" for number in itertools.count(1))
    return list(itertools.takewhile(lambda column: find_column(table, column), numbered)) or [name]
