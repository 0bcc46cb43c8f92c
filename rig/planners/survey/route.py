"""The way from one point to the next. Points and lengths are in the unit box.

Slack is `Envelope.slack`: the distance to a limit, as a share of the largest at any stable point.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from hcci.base.arrays import Floats
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.ramp import ramp_cycles, ramp_path

MIN_RESERVE, MAX_RESERVE = 0.07, 0.16
"""The slack that a visit leaves beyond its uncertainty: more where the model is noisy."""
TRANSIT_ALLOWANCE = 0.1
"""How far the safety margin may fall below 0 in passing."""
NEAR_LIMIT_SLACK = 0.4
MAX_LAG_CYCLES = 4
"""By which any actuator may trail the others on the way."""
MAX_LEG_CYCLES = 12
"""So that a leg's fallback is never far."""
FALLBACK_DISTANCES = 0.04, 0.07, 0.1, 0.14


@dataclass(frozen=True, eq=False)
class Leg:
    path: Floats
    """Levels for each cycle."""
    fallback: Floats
    """Where to go at once if the step is turned back."""


def safety_margin(envelope: Envelope, u: Floats, caution: float = 1.0) -> Floats:
    """Positive where the survey may go: the least slack that is left after its uncertainty and a reserve."""
    slack, error = envelope.slack(envelope.from_unit(u))
    reserve = caution * (1.5 * error + np.clip(6 * error, MIN_RESERVE, MAX_RESERVE))
    margin = (slack - np.maximum(reserve, envelope.floors)).min(axis=0)
    near_failure = np.minimum(margin, 0) - 1
    return np.asarray(np.where(envelope.clearance(envelope.from_unit(u), slack) > 0, margin, near_failure))


def route(envelope: Envelope, here: Floats, target: Floats, ramps: Floats, stride: float) -> list[Leg]:
    """Ramps along a chain of stable points, which cut the corners that are clear."""
    corners = _shortest_chain(envelope, here, target)
    parts = []
    while len(corners) > 1:
        for furthest in range(len(corners) - 1, 0, -1):
            start, end = corners[0], corners[furthest]
            ramp = ramp_path(start, end, max(math.ceil(ramp_cycles(start, end, ramps)), 1))
            if furthest == 1 or _is_clear(envelope, ramp, stride):
                break
        parts.append(ramp)
        corners = corners[furthest:]
    path = np.vstack(parts)
    first_leg_cycles = len(path) % MAX_LEG_CYCLES or MAX_LEG_CYCLES
    legs = np.split(path, range(first_leg_cycles, len(path), MAX_LEG_CYCLES))
    return [Leg(leg, _fallback(envelope, leg[-1])) for leg in legs]


def _shortest_chain(envelope: Envelope, here: Floats, target: Floats) -> Floats:
    """In squared distances, which makes for short hops. A hop to a point with little margin costs more."""
    stable = envelope.hull.points
    weights = 1 + 1 / (0.1 + np.clip(safety_margin(envelope, stable) + 0.1, 0, 0.4))
    nodes = np.vstack([stable, here, target])
    costs = (cdist(nodes, nodes, "sqeuclidean") + 1e-6) * np.append(weights, [weights.max()] * 2)
    _, predecessors = dijkstra(costs, indices=len(stable), return_predecessors=True)
    chain = [len(stable) + 1]
    while predecessors[chain[0]] >= 0:
        chain.insert(0, predecessors[chain[0]])
    return nodes[chain]


def _is_clear(envelope: Envelope, ramp: Floats, stride: float) -> bool:
    """Whether a ramp stays near stable points and within the limits, whichever actuator trails."""
    rows = np.arange(len(ramp) - 1, -1, -MAX_LAG_CYCLES)
    on_time = ramp[rows]
    trailing = ramp[np.maximum(rows - MAX_LAG_CYCLES, 0)]
    if cdist(on_time, envelope.hull.points).min(axis=1).max() > stride + 1e-9:
        return False
    u = np.vstack([np.where(late, trailing, on_time) for late in np.eye(ramp.shape[1], dtype=bool)])
    return bool(safety_margin(envelope, u).min() > -TRANSIT_ALLOWANCE)


def _fallback(envelope: Envelope, end: Floats) -> Floats:
    """Near a limit, a small move in which every actuator helps, so that none does harm by arriving first.

    Elsewhere trouble has a cause that the models do not know, and the nearest stable point is safer.
    """
    stable = envelope.hull.points
    # The end itself, and then a small step of each actuator for the gradient.
    probes = end + 0.02 * np.eye(len(end) + 1, len(end), -1)
    slack, _ = envelope.slack(envelope.from_unit(probes))
    tightest = slack[slack[:, 0].argmin()]
    if tightest[0] > NEAR_LIMIT_SLACK or len(stable) <= len(end):
        return np.asarray(stable[cdist([end], stable).argmin()])
    gradient = tightest[1:] - tightest[0]
    direction = gradient / (np.abs(gradient).max() or 1)
    options = np.clip(end + np.outer(FALLBACK_DISTANCES, direction), 0, 1)
    slack, _ = envelope.slack(envelope.from_unit(options))
    return np.asarray(options[slack.min(axis=0).argmax()])
