"""A safe point for conditions at which the present one is near a limit, or past it."""

import numpy as np

from hcci.data.command_limits import CommandLimits
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.planners.planner import Levels

ENOUGH_SHARE = 0.35
"""Of the best margin: a safe point that has this much stays."""
WANTED_SHARE = 0.8
"""Of the best margin: the safe point moves to the nearest point that has this much."""


def safer_point(envelope: Envelope, limits: CommandLimits, present: Levels) -> Levels | None:
    """One of the stable points that is deep in the envelope at its conditions, if `present` is not.

    Args:
        envelope: At the conditions in question, with the actuators in the order of `limits`.
        limits: The config's `command_limits`.
        present: The safe point so far.
    """
    points = envelope.stable[limits.allows(envelope.stable)]
    if not len(points):
        return None
    # The last two parts of a margin are distances to the points, and say nothing of the engine's limits.
    margins = envelope.margins(np.vstack([present, points]))[:, :-2].min(axis=1)
    own, margins = margins[0], margins[1:]
    if margins.max() <= 0 or own >= ENOUGH_SHARE * margins.max():
        return None
    deep = points[margins >= WANTED_SHARE * margins.max()]
    distances = np.linalg.norm(limits.to_unit(deep) - limits.to_unit(present), axis=1)
    return tuple(deep[distances.argmin()].tolist())
