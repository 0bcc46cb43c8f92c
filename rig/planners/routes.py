"""Routes to the safe point through ground that an envelope has found stable."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits
from hcci.rig.planners.planner import Levels

if TYPE_CHECKING:
    from hcci.identify.envelope.envelope import Envelope

MAX_POINTS = 200
NEIGHBORS = 6
"""How many of the nearest points each point is joined to, besides the safe point."""
PROBES = np.array([0.125, 0.375, 0.625, 0.875])
"""Where on a straight leg the envelope is asked, as shares of its length."""
MARGIN_SCALE = 0.15
"""A leg costs e times as much for each such loss of margin."""
AMPLE_MARGIN = 0.4
"""A larger margin makes a leg no cheaper, so that a straight line through good ground stays straight."""


@dataclass(frozen=True)
class Routes:
    """A tree of stable points whose root is the safe point. Without points, the route is a straight line."""

    points: tuple[Levels, ...] = ()
    following: tuple[int, ...] = ()
    """For each point, the index of the next one, or -1 where that is the safe point."""

    def waypoints(self, start: Levels, safe: Levels, widths: Sequence[float]) -> tuple[Levels, ...]:
        """The levels to pass between `start` and `safe`. `widths` are the actuators' ranges."""
        if not self.points:
            return ()
        distances = np.linalg.norm((np.array([*self.points, safe]) - start) / widths, axis=1)
        index = int(distances.argmin())
        waypoints: list[Levels] = []
        while 0 <= index < len(self.points) and len(waypoints) < len(self.points):
            waypoints.append(self.points[index])
            index = self.following[index]
        return tuple(waypoints)


def find_routes(envelope: "Envelope", safe: Levels, limits: CommandLimits) -> Routes:
    """The cheapest route from each stable point, where a leg costs its length and more for a thin margin."""
    from scipy.sparse.csgraph import dijkstra  # slow to import, and a replay only follows routes
    from scipy.spatial.distance import cdist

    order = envelope.order_of(limits.names)
    stable = np.empty((len(envelope.stable), len(order)))
    stable[:, order] = envelope.stable
    stable = stable[limits.allows(stable)]
    stable = stable[:: max(math.ceil(len(stable) / MAX_POINTS), 1)]
    if not len(stable):
        return Routes()
    nodes = np.vstack([stable, safe])
    root = len(stable)
    lengths = cdist(limits.to_unit(nodes), limits.to_unit(nodes))
    joined = np.zeros(lengths.shape, dtype=bool)
    np.put_along_axis(joined, lengths.argsort(axis=1)[:, : NEIGHBORS + 1], values=True, axis=1)
    joined[root] = True
    first, second = np.nonzero(np.triu(joined | joined.T, 1))

    probes = nodes[first, None] + PROBES[:, None] * (nodes[second] - nodes[first])[:, None]
    margins = envelope.margin(probes[..., order])
    costs = np.zeros(lengths.shape)
    # To the graph a cost of 0 is no leg at all.
    costs[first, second] = (lengths[first, second] + 1e-3) * _cost_per_length(margins)
    _, following = dijkstra(costs, directed=False, indices=root, return_predecessors=True)
    following[following == root] = -1
    return Routes(tuple(map(tuple, stable.tolist())), tuple(following[:root].tolist()))


def _cost_per_length(margins: Floats) -> Floats:
    return np.asarray(np.exp(-np.clip(margins, -1, AMPLE_MARGIN) / MARGIN_SCALE).mean(axis=1))
