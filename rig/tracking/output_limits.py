"""The limits within which the controller keeps its predictions: of the outputs, and of the risks."""

from collections.abc import Sequence

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.limits import Interval
from hcci.identify.control.objective import MAX_MARGIN_SHARE
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.risk.guard_limit import GuardLimit
from hcci.rig.config.combustion import misfire_rules
from hcci.rig.config.config import Config
from hcci.rig.config.limits import signal_limits

STABLE_SIGMAS = 1.0
"""Standard deviations of its noise by which an output may pass its most extreme stable point."""
MAX_MISFIRE_SIGMAS = 12.0
"""The most that this keeps it from a misfire limit."""


def output_limits(config: Config, model: DynamicModel, envelope: Envelope) -> dict[str, Interval]:
    """By output: the limits of its guards and of the misfire rule, less a margin for its scatter."""
    measurements = {column: name for name in config.measurements for column in (name, *config.sources(name))}
    stable = {response.name: response.values for response in envelope.responses}
    intervals = {}
    for signal, noise in zip(model.outputs, model.noise, strict=True):
        if (name := measurements.get(signal.name)) is None:
            continue
        limits = signal_limits(config, name)
        both = limits.guards & limits.misfire
        margin = min(config.tracking.sigmas * noise, MAX_MARGIN_SHARE * both.width)
        intervals[signal.name] = Interval(both.low + margin, both.high - margin)
        if name in stable:
            seen = Interval(float(stable[name].min()), float(stable[name].max()))
            intervals[signal.name] &= _clear_of_misfire(limits.misfire, seen, noise)
    return intervals


def accepted_risks(config: Config, limits: Sequence[GuardLimit]) -> Floats:
    """For each of a risk model's limits. One misfire can put the flame out, so its risk is kept lower."""
    rules, tracking = misfire_rules(config), config.tracking
    risks = []
    for limit in limits:
        below, above = rules.get(limit.signal, Interval()).ends
        # Where the config does not say what a misfire is, any limit may stand for one.
        misfire = not rules or (above if limit.sign > 0 else below) is not None
        risks.append(tracking.risk if misfire else tracking.trip_risk)
    return np.array(risks)


def _clear_of_misfire(misfire: Interval, stable: Interval, noise: float) -> Interval:
    """Toward a misfire the scatter soars, and a model that was fitted without misfires predicts too little.

    So on that side, predictions stay near the means at which the survey found the engine stable.
    """
    low = min(stable.low - STABLE_SIGMAS * noise, misfire.low + MAX_MISFIRE_SIGMAS * noise)
    high = max(stable.high + STABLE_SIGMAS * noise, misfire.high - MAX_MISFIRE_SIGMAS * noise)
    return Interval(low, high)
