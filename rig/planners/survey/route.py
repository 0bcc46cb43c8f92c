"""The way from one point to the next. Points and lengths are in the unit box.

Slack is `Envelope.slack`: the distance to a limit, as a share of the largest at any stable point.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from hcci.base.arrays import Floats, Mask
from hcci.data.command_limits import CommandLimits
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.envelope.response import ResponseModel
from hcci.rig.planners.planner import Levels
from hcci.rig.ramp import ramp_cycles, ramp_path

RESERVE = 0.03
"""The slack that a visit leaves beyond its uncertainty."""
SCATTER_RESERVE = 0.11
UNSTABLE_RESERVE = 0.2
"""The same on a scatter, and on a mean toward an instability: near those limits the flame can go out."""
ADVANCE_SHARE = 0.7
"""Toward an instability, a visit keeps this share of the slack that `PROOF_POINTS` points had at most."""
PROOF_POINTS = 2
RESERVE_SIGMAS = 1.0
RESERVE_POINTS = 5
"""Per actuator. With so few points the reserve is doubled, since the errors themselves are uncertain."""
TRANSIT_ALLOWANCE = 0.03
"""How far the safety margin may fall below 0 in passing."""
NEAR_LIMIT_SLACK = 0.45
MAX_LAG_CYCLES = 4
"""By which any actuator may trail the others on the way."""
MAX_LEG_CYCLES = 12
"""So that a leg's fallback is never far."""
MAX_GAP = 0.07
"""Per actuator: how far a ramp may pass from the nearest stable point."""
FALLBACK_DISTANCES = 0.04, 0.07, 0.1, 0.14


@dataclass(frozen=True, eq=False)
class Leg:
    """In the actuators' units."""

    path: Floats
    """Levels for each cycle."""
    fallback: Levels | None
    """Where to go at once if the step is turned back; None for the last good levels."""


def safety_margin(
    envelope: Envelope, u: Floats, slack: Floats, error: Floats, caution: float = 1.0
) -> Floats:
    """Positive where the survey may go: the least slack that is left after its uncertainty and a reserve."""
    reserves = np.array([[_reserve(response, kind)] for response, kind in _limits(envelope)])
    sigmas = RESERVE_SIGMAS * (1 + min(RESERVE_POINTS * u.shape[1] / len(envelope.stable), 1))
    reserve = sigmas * error + reserves
    # Toward an instability the survey advances in small steps, from where several points have been steady.
    known = np.sort(envelope.stable_slack, axis=1)[:, :PROOF_POINTS][:, -1:]
    advance = ADVANCE_SHARE * known * _unstable_limits(envelope)[:, None]
    margin = (slack - np.maximum(caution * np.maximum(reserve, advance), envelope.floors)).min(axis=0)
    near_failure = np.minimum(margin, 0) - 1
    return np.asarray(np.where(envelope.clearance(envelope.from_unit(u), slack) > 0, margin, near_failure))


def _reserve(response: ResponseModel, kind: str) -> float:
    if kind == "scatter":
        return SCATTER_RESERVE
    return UNSTABLE_RESERVE if response.unstable_toward(kind) else RESERVE


def _margin_at(envelope: Envelope, u: Floats) -> Floats:
    return safety_margin(envelope, u, *envelope.slack(envelope.from_unit(u)))


def route(
    envelope: Envelope, limits: CommandLimits, here: Floats, target: Floats, ramps: Floats, locked: Mask
) -> list[Leg]:
    """A straight ramp if it is clear, or else ramps along a chain of stable points, cutting clear corners.

    There is none if the straight one is not clear and some actuators are `locked`, since a chain moves them.
    """
    path = _ramp(here, target, ramps)
    if not _is_clear(envelope, path):
        if locked.any():
            return []
        corners = _shortest_chain(envelope, limits, here, target)
        parts = []
        while len(corners) > 1:
            for furthest in range(len(corners) - 1, 0, -1):
                ramp = _ramp(corners[0], corners[furthest], ramps)
                if furthest == 1 or _is_clear(envelope, ramp):
                    break
            parts.append(ramp)
            corners = corners[furthest:]
        path = np.vstack(parts)
    first_leg_cycles = len(path) % MAX_LEG_CYCLES or MAX_LEG_CYCLES
    legs = np.split(path, range(first_leg_cycles, len(path), MAX_LEG_CYCLES))
    return [Leg(limits.clip(limits.from_unit(leg)), fallback(envelope, limits, leg[-1])) for leg in legs]


def _ramp(start: Floats, end: Floats, ramps: Floats) -> Floats:
    return ramp_path(start, end, max(math.ceil(ramp_cycles(start, end, ramps)), 1))


def _shortest_chain(envelope: Envelope, limits: CommandLimits, here: Floats, target: Floats) -> Floats:
    """In squared distances, which makes for short hops. A hop to a point with little margin costs more."""
    stable = envelope.hull.points[limits.allows(envelope.stable)]
    margins = _margin_at(envelope, stable)
    weights = 1 + 1 / (0.1 + np.clip(margins + 0.1, 0, 0.4))
    if envelope.operating_range.varied:  # points of other conditions may not be stable at these
        weights[margins < -TRANSIT_ALLOWANCE] *= 100
    nodes = np.vstack([stable, here, target])
    costs = (cdist(nodes, nodes, "sqeuclidean") + 1e-6) * np.append(weights, [11.0] * 2)
    _, predecessors = dijkstra(costs, indices=len(stable), return_predecessors=True)
    chain = [len(stable) + 1]
    while predecessors[chain[0]] >= 0:
        chain.insert(0, predecessors[chain[0]])
    return nodes[chain]


def _is_clear(envelope: Envelope, ramp: Floats) -> bool:
    """Whether a ramp stays near stable points and within the limits, whichever actuator trails."""
    rows = np.arange(len(ramp) - 1, -1, -max(MAX_LAG_CYCLES, len(ramp) // 8))
    on_time = ramp[rows]
    trailing = ramp[np.maximum(rows - MAX_LAG_CYCLES, 0)]
    distances = cdist(on_time, envelope.hull.points).min(axis=1)
    if distances.max() > max(distances[0], MAX_GAP * ramp.shape[1]):
        return False
    u = np.vstack([np.where(late, trailing, on_time) for late in np.eye(ramp.shape[1], dtype=bool)])
    return bool(_margin_at(envelope, u).min() > -TRANSIT_ALLOWANCE)


def fallback(
    envelope: Envelope, limits: CommandLimits, end: Floats, measurement: str | None = None
) -> Levels | None:
    """`_retreat`, in the actuators' units."""
    point = _retreat(envelope, end, measurement)
    return None if point is None else tuple(limits.nearest(limits.from_unit(point)).tolist())


def _retreat(envelope: Envelope, end: Floats, measurement: str | None) -> Floats | None:
    """Near a limit, a small move in which every actuator helps, so that none does harm by arriving first.

    It is away from the nearest limit of `measurement`, which has turned a visit back. Before the cause is
    known, it is away from an instability, or None: if the models are wrong, a move away from another limit
    can put the flame out. Far from all limits, trouble has a cause that the models do not know, and the
    nearest stable point is safer.
    """
    stable = envelope.hull.points
    # The end itself, and then a small step of each actuator for the gradient.
    probes = end + 0.02 * np.eye(len(end) + 1, len(end), -1)
    slack, _ = envelope.slack(envelope.from_unit(probes))
    unstable = _unstable_limits(envelope)
    near = slack[:, 0] <= NEAR_LIMIT_SLACK
    if measurement:
        own = np.array([response.name == measurement for response, _ in _limits(envelope)])
        causes = own & near if (own & near).any() else own & unstable
        if (unstable & near).any():  # an oscillation passes the other limits too
            causes &= unstable
    elif unstable.any():
        causes = unstable & (near | (slack[:, 0] < np.median(envelope.stable_slack, axis=1)))
    else:
        causes = near
    if not causes.any() and (measurement or near.any()):
        return None
    if not causes.any() or len(stable) <= len(end):
        return np.asarray(stable[cdist([end], stable).argmin()])
    cause = np.where(causes, slack[:, 0], np.inf).argmin()
    gradient = slack[cause, 1:] - slack[cause, 0]
    # The root gives more to the weaker actuators, which may be the faster ones.
    direction = np.sign(gradient) * np.sqrt(np.abs(gradient) / (np.abs(gradient).max() or 1))
    distances = (0, *FALLBACK_DISTANCES) if measurement else FALLBACK_DISTANCES[int(unstable[cause]) :]
    options = np.clip(end + np.outer(distances, direction), 0, 1)
    slack, _ = envelope.slack(envelope.from_unit(options))
    return np.asarray(options[slack.min(axis=0).argmax()])


def _limits(envelope: Envelope) -> list[tuple[ResponseModel, str]]:
    """For each row of the slack: the measurement, and the kind of its limit."""
    return [(response, kind) for response in envelope.responses for kind in response.limit_kinds]


def _unstable_limits(envelope: Envelope) -> Mask:
    return np.array([response.unstable_toward(kind) for response, kind in _limits(envelope)])
