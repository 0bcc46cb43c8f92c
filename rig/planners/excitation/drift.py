"""Returns to the safe point: the cycle-to-cycle noise there, and whether the engine drifts between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from hcci.base.arrays import Floats
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.memory import Stretch

REFERENCE = "reference"
"""The label of such a step, and the event that holds what was measured in it."""
CONFIDENCE = 0.999
"""High, since the trend is tested again after every return."""
MIN_RETURNS = 4
"""Returns that it takes to judge a trend."""

Visit = Mapping[str, Any]
"""A `reference` event: `at`, its cycle; and `mean` and `noise`, each by measurement."""


def measure(stretch: Stretch, step: int, config: Config) -> dict[str, Any] | None:
    """The event for a reference step. Its first third is left to settle, and a line takes out the rest."""
    rows = np.flatnonzero(stretch.columns["step"] == step)[config.excitation.reference_hold // 3 :]
    rows = rows[stretch.usable[rows]]
    means, noises = {}, {}
    for name in dict.fromkeys([*config.model.outputs, *config.start.conditions]):
        valid = rows[np.isfinite(stretch.columns[name][rows])]
        if len(valid) >= 8:
            values = stretch.columns[name][valid]
            means[name], noises[name] = float(values.mean()), _line(valid.astype(float), values)[1]
    if not means:
        return None
    reason = ", ".join(f"{name} {means[name]:.4g} ± {noises[name]:.2g}" for name in means)
    at = int(stretch.columns["cycle"][rows[-1]])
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
    drifts: bool = False
    """The change is beyond both its uncertainty and the noise."""


def drift_trends(visits: Sequence[Visit]) -> dict[str, DriftTrend]:
    found = {}
    for name in dict.fromkeys(name for visit in visits for name in visit["mean"]):
        at, means, noises = np.array(
            [(v["at"], v["mean"][name], v["noise"][name]) for v in visits if name in v["mean"]]
        ).T
        mean, noise = float(means.mean()), float(np.sqrt(np.square(noises).mean()))
        found[name] = DriftTrend(mean, noise)
        if len(at) >= MIN_RETURNS:
            share = (at - at[0]) / (at[-1] - at[0])
            change, scatter = _line(share, means)
            error = scatter / (share.std() * np.sqrt(len(at)))
            uncertainty = float(stdtrit(len(at) - 2, (1 + CONFIDENCE) / 2) * error)
            drifts = abs(change) > max(uncertainty, noise, 1e-9)
            found[name] = DriftTrend(mean, noise, change, uncertainty, drifts)
    return found


def _line(x: Floats, y: Floats) -> tuple[float, float]:
    """The slope of the least-squares line, and the standard deviation about it."""
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    return float(slope), float(np.sqrt(np.square(y - slope * x).sum() / (len(x) - 2)))
