"""Moving the safe point while the conditions change, so that the engine goes on burning as it did."""

from collections.abc import Mapping

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.planners.planner import Levels

PROBE = 0.03
"""The least distance over which a gain is taken. Like the next, it is in the unit box."""
MAX_MOVE = 0.05
DEADBAND = 0.3
"""The share of its room that a measurement may use before the levels move."""
ROOM_SCATTERS = 2.0
"""A measurement has no more room than this many times its limit on scatter: it may fail before its limit."""
DAMPING = 1.0
"""Of the least-squares step, so that actuators with little effect stay where they are."""
LEARNING_RATE = 0.7


class Trim:
    """Holds the limited measurements near the values that they have at a safe point.

    Args:
        safe_point: Levels that are known to be good.
        envelope: At the conditions of `safe_point`. It gives those values, and a first guess of the gains.
        limits: The config's `command_limits`.
    """

    def __init__(self, safe_point: Levels, envelope: Envelope, limits: CommandLimits) -> None:
        count = len(safe_point)
        offsets = PROBE * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])
        probes = limits.from_unit(limits.to_unit(safe_point) + offsets)
        estimates = envelope.estimate(probes[:, envelope.order_of(limits.names)])
        means = np.array([(estimate.lowest + estimate.highest) / 2 for estimate in estimates.values()])
        self._limits = limits
        self._names = list(estimates)
        self._reference = means[:, 0]
        self._gains = (means[:, 1 : count + 1] - means[:, count + 1 :]) / (2 * PROBE)
        """[measurements, actuators], in the unit box."""
        below, above = [], []
        for response, mean in zip(envelope.responses, self._reference, strict=True):
            limit = response.limit
            most = ROOM_SCATTERS * limit.scatter if limit.scatter else np.inf
            below.append(most if limit.min is None else min(mean - limit.min, most))
            above.append(most if limit.max is None else min(limit.max - mean, most))
        self._room_below, self._room_above = np.maximum([below, above], 1e-9)
        self._last: tuple[Floats, Floats] | None = None

    def corrected(self, levels: Levels, measured: Mapping[str, float]) -> Levels:
        """The next levels, given each measurement's mean at `levels`. They stay while all have room."""
        point = self._limits.to_unit(levels)
        errors = np.array([measured.get(name, np.nan) for name in self._names]) - self._reference
        self._update_gains(point, errors)
        room = np.where(errors > 0, self._room_above, self._room_below)
        used = np.nan_to_num(errors / room)
        if np.abs(used).max() < DEADBAND:
            return levels
        gains = self._gains / room[:, None]
        move = -np.linalg.solve(gains.T @ gains + DAMPING * np.eye(len(levels)), gains.T @ used)
        move *= MAX_MOVE / max(float(np.linalg.norm(move)), MAX_MOVE)
        return tuple(self._limits.nearest(self._limits.from_unit(point + move)).tolist())

    def _update_gains(self, point: Floats, errors: Floats) -> None:
        """Broyden's update (1965), since an envelope of few points may have even a gain's sign wrong."""
        if self._last:
            move, change = point - self._last[0], errors - self._last[1]
            surprise = np.nan_to_num(change - self._gains @ move)
            self._gains += LEARNING_RATE * np.outer(surprise, move) / max(float(move @ move), PROBE**2)
        self._last = point, errors
