"""Returns to the safe point: the cycle-to-cycle noise there, and whether the engine drifts between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from hcci.base.arrays import Floats
from hcci.identify.risk.features import CycleBatch
from hcci.rig.planners.line import Line

REFERENCE = "reference"
"""The label of such a step, and the event that holds what was measured in it."""
CONFIDENCE = 0.999
"""High, since the trend is tested again after every return."""
MIN_RETURNS = 4
MIN_CYCLES_PER_RETURN = 8

ReferenceEvent = Mapping[str, Any]
"""`at`, its cycle; and `mean` and `noise`, each by measurement."""


def measure_reference(batch: CycleBatch, step: int, names: Sequence[str], hold: int) -> dict[str, Any] | None:
    """The event for a reference step. A third of its hold is left to settle, and the rest is detrended."""
    rows = np.flatnonzero(batch.columns["step"] == step)[-hold:][hold // 3 :]
    rows = rows[batch.usable[rows]]
    means, noises = {}, {}
    for name in names:
        valid = rows[np.isfinite(batch.columns[name][rows])]
        if len(valid) >= MIN_CYCLES_PER_RETURN:
            line = Line.fit(valid.astype(float), batch.columns[name][valid])
            means[name], noises[name] = line.mean, line.scatter
    if not means:
        return None
    reason = ", ".join(f"{name} {means[name]:.4g} ± {noises[name]:.2g}" for name in means)
    at = int(batch.columns["cycle"][rows[-1]])
    return {"event": REFERENCE, "reason": reason, "at": at, "mean": means, "noise": noises}


@dataclass(frozen=True)
class DriftTrend:
    """One measurement over all returns."""

    mean: float
    noise: float
    """The standard deviation from cycle to cycle."""
    change: float | None = None
    """Along the trend, from the first return to the last."""
    uncertainty: float | None = None
    """Half the width of the change's confidence interval."""
    drifts: bool = False
    """The change is beyond both its uncertainty and the noise."""


def drift_trends(events: Sequence[ReferenceEvent]) -> dict[str, DriftTrend]:
    returns: dict[str, list[tuple[float, float, float]]] = {}
    for event in events:
        for name, mean in event["mean"].items():
            returns.setdefault(name, []).append((event["at"], mean, event["noise"][name]))
    return {name: _trend(*np.array(rows).T) for name, rows in returns.items()}


def _trend(cycles: Floats, means: Floats, noises: Floats) -> DriftTrend:
    mean = float(means.mean())
    noise = float(np.sqrt(np.square(noises).mean()))
    if len(cycles) < MIN_RETURNS:
        return DriftTrend(mean, noise)
    progress = (cycles - cycles[0]) / (cycles[-1] - cycles[0])
    line = Line.fit(progress, means)
    change = line.trend
    uncertainty = float(stdtrit(len(cycles) - 2, (1 + CONFIDENCE) / 2) * line.trend_error)
    return DriftTrend(mean, noise, change, uncertainty, drifts=abs(change) > max(uncertainty, noise, 1e-9))
