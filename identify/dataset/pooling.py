"""Data from several operating points: its records, and the conditions in which they differ."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Ints

RELATIVE_TOLERANCE = 0.02
TEMPERATURE_TOLERANCE = 2.0
"""In K. Records whose conditions are closer than this are at the same operating point."""
MIN_PLATEAU_ROWS = 200

Records = tuple[Ints, list[str]]
"""Each row's record, and what tells each record from the table's others."""


def by_operating_point(conditions: pd.DataFrame, points: Sequence[Mapping[str, float]]) -> Records:
    """A campaign's rows, each with the point whose conditions are nearest to its own."""
    asked = pd.DataFrame(points, dtype=float).reindex(columns=conditions.columns).dropna(axis=1, how="all")
    if asked.empty or len(points) < 2:
        return np.zeros(len(conditions), int), [""]
    logged = conditions[asked.columns].ffill().bfill()
    # A point that leaves a condition out keeps the one before, or that with which the run began.
    asked = asked.ffill().fillna(logged.iloc[0]) if len(logged) else asked
    span = (asked.max() - asked.min()).replace(0, np.inf).to_numpy()
    distances = [np.nansum(((logged.to_numpy() - point) / span) ** 2, axis=1) for point in asked.to_numpy()]
    labels = [", ".join(f"{name} {value:g}" for name, value in point.items()) for point in points]
    return np.argmin(distances, axis=0), labels


def by_plateau(conditions: pd.DataFrame) -> Records:
    """A table that was joined from long logs at different conditions, cut where one of them jumps."""
    starts = {0}
    for name, column in conditions.items():
        values = column.ffill().to_numpy()
        if np.isfinite(values).any():
            jumps = np.flatnonzero(abs(np.diff(values)) > _tolerance(str(name), values)) + 1
            if np.diff([0, *jumps, len(values)]).min() >= MIN_PLATEAU_ROWS:
                starts.update(jumps.tolist())
    firsts = sorted(starts)
    labels = [f"from row {conditions.index[first]}" for first in firsts] if len(firsts) > 1 else [""]
    return np.searchsorted(firsts, np.arange(len(conditions)), side="right") - 1, labels


def differing_conditions(conditions: pd.DataFrame, records: Ints) -> dict[str, tuple[float, float]]:
    """The conditions that differ more between the records than within one: their lowest and highest level."""
    grouped = conditions.groupby(records)
    levels, spreads = grouped.median(), grouped.quantile(0.75) - grouped.quantile(0.25)
    differing = {}
    for name in conditions.columns[levels.count() > 1]:
        low, high = float(levels[name].min()), float(levels[name].max())
        if high - low > max(_tolerance(name, levels[name].to_numpy()), spreads[name].median()):
            differing[name] = low, high
    return differing


def _tolerance(name: str, values: Floats) -> float:
    return TEMPERATURE_TOLERANCE if "temp" in name else RELATIVE_TOLERANCE * float(np.nanmean(abs(values)))
