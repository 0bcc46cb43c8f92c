"""The way from one point to the next. All lengths are in the unit box."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from hcci.base.arrays import Floats
from hcci.identify.envelope.envelope import Envelope

KEEP_BACK = 0.07, 0.16
"""The share of a limit's slack that a visit leaves beyond its uncertainty: more where the model is noisy."""
LAG = 4
"""Cycles by which any actuator may trail the others on the way."""
LEG = 12
"""The most cycles in a leg, so that its refuge is never far."""


@dataclass(frozen=True, eq=False)
class Leg:
    path: Floats
    """Levels for each cycle."""
    refuge: Floats
    """Where to go at once if the engine falters."""


def room(envelope: Envelope, u: Floats, care: float = 1.0) -> Floats:
    """Positive where the survey may go: the least slack that is left over after all caution."""
    slack, error = envelope.slack(envelope.from_unit(u))
    caution = care * (1.5 * error + np.clip(6 * error, *KEEP_BACK))
    left = (slack - np.maximum(caution, envelope.floors)).min(axis=0)
    return np.asarray(np.where(envelope.clearance(u, slack) > 0, left, np.minimum(left, 0) - 1))


def route(envelope: Envelope, here: Floats, target: Floats, ramps: Floats, stride: float) -> list[Leg]:
    """Ramps along a chain of stable points, which cut the corners that are clear."""
    corners, parts = _chain(envelope, here, target), []
    while len(corners) > 1:
        for furthest in range(len(corners) - 1, 0, -1):
            cycles = max(int(np.ceil(np.abs((corners[furthest] - corners[0]) / ramps).max())), 1)
            ramp = np.linspace(corners[0], corners[furthest], cycles + 1)[1:]
            if furthest == 1 or _is_clear(envelope, ramp, stride):
                break
        parts.append(ramp)
        corners = corners[furthest:]
    path = np.vstack(parts)
    legs = np.split(path, range(len(path) % LEG or LEG, len(path), LEG))
    return [Leg(leg, _refuge(envelope, leg[-1])) for leg in legs]


def _chain(envelope: Envelope, here: Floats, target: Floats) -> Floats:
    """The cheapest in squared distances, which makes for short hops. Points with little room cost more."""
    stable = envelope.ground.stable
    tolls = 1 + 1 / (0.1 + np.clip(room(envelope, stable) + 0.1, 0, 0.4))
    nodes = np.vstack([stable, here, target])
    costs = (cdist(nodes, nodes, "sqeuclidean") + 1e-6) * np.append(tolls, [tolls.max()] * 2)
    before = dijkstra(costs, indices=len(stable), return_predecessors=True)[1]
    chain = [len(stable) + 1]
    while before[chain[0]] >= 0:
        chain.insert(0, before[chain[0]])
    return nodes[chain]


def _is_clear(envelope: Envelope, ramp: Floats, stride: float) -> bool:
    """Whether a ramp stays near stable points and within the limits, whichever actuator trails."""
    rows = np.arange(len(ramp) - 1, -1, -LAG)
    on_time, trailing = ramp[rows], ramp[np.maximum(rows - LAG, 0)]
    if cdist(on_time, envelope.ground.stable).min(axis=1).max() > stride + 1e-9:
        return False
    u = np.vstack([np.where(late, trailing, on_time) for late in np.eye(ramp.shape[1], dtype=bool)])
    return bool(room(envelope, u).min() > -0.1)


def _refuge(envelope: Envelope, end: Floats) -> Floats:
    """Near a limit, a small move in which every actuator helps, so that none does harm by arriving first.

    Elsewhere trouble has a cause that the models do not know, and the nearest stable point is safer.
    """
    stable = envelope.ground.stable
    slack = envelope.slack(envelope.from_unit(end + 0.02 * np.eye(len(end) + 1, len(end), -1)))[0]
    if slack[:, 0].min() > 0.4 or len(stable) <= len(end):
        return np.asarray(stable[cdist([end], stable).argmin()])
    slopes = slack[slack[:, 0].argmin(), 1:] - slack[:, 0].min()
    options = np.clip(end + np.outer([0.04, 0.07, 0.1, 0.14], slopes / (np.abs(slopes).max() or 1)), 0, 1)
    return np.asarray(options[envelope.slack(envelope.from_unit(options))[0].min(axis=0).argmax()])
