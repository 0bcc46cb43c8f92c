"""Moving the safe point while the conditions change, so that the engine goes on burning as it did."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.planners.planner import Levels

PROBE = 0.03
"""The distance, in the unit box, over which the gains are taken."""
MAX_MOVE = 0.05
"""In the unit box."""
DEADBAND = 0.3
"""The share of its room that a measurement may use before the levels move."""
ROOM_SCATTERS = 2.0
"""A measurement has no more room than this many times its limit on scatter: it may fail before its limit."""
DAMPING = 1.0
"""Of the least-squares step, so that actuators with little effect stay where they are."""


@dataclass(frozen=True)
class Trim:
    """Holds the limited measurements near the values that an envelope gives them at a safe point."""

    names: list[str]
    reference: Floats
    room_below: Floats
    room_above: Floats
    """By measurement: from its reference to its limit, which may be infinitely far."""
    gains: Floats
    """[measurements, actuators], with each actuator's range counted as 1."""
    limits: CommandLimits

    @classmethod
    def around(cls, safe_point: Levels, envelope: Envelope, limits: CommandLimits) -> Self:
        """`envelope` is at the conditions for which `safe_point` is known to be good."""
        count = len(safe_point)
        probes = limits.to_unit(safe_point) + PROBE * np.vstack(
            [np.zeros(count), np.eye(count), -np.eye(count)]
        )
        estimates = envelope.estimate(limits.from_unit(probes)[:, envelope.order_of(limits.names)])
        means = np.array([(estimate.lowest + estimate.highest) / 2 for estimate in estimates.values()])
        below, above = [], []
        for response, mean in zip(envelope.responses, means[:, 0], strict=True):
            limit = response.limit
            most = ROOM_SCATTERS * limit.scatter if limit.scatter else np.inf
            below.append(most if limit.min is None else min(mean - limit.min, most))
            above.append(most if limit.max is None else min(limit.max - mean, most))
        gains = (means[:, 1 : count + 1] - means[:, count + 1 :]) / (2 * PROBE)
        return cls(
            list(estimates), means[:, 0], np.maximum(below, 1e-9), np.maximum(above, 1e-9), gains, limits
        )

    def corrected(self, levels: Levels, measured: Mapping[str, float]) -> Levels:
        """The next levels, given each measurement's mean at `levels`. They stay while all have room."""
        errors = np.nan_to_num([measured.get(name, np.nan) for name in self.names] - self.reference)
        room = np.where(errors > 0, self.room_above, self.room_below)
        used = errors / room
        if np.abs(used).max() < DEADBAND:
            return levels
        gains = self.gains / room[:, None]
        move = -np.linalg.solve(gains.T @ gains + DAMPING * np.eye(len(levels)), gains.T @ used)
        move *= MAX_MOVE / max(float(np.linalg.norm(move)), MAX_MOVE)
        return tuple(self.limits.nearest(self.limits.from_unit(self.limits.to_unit(levels) + move)).tolist())
