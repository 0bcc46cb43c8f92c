"""The ground that the stable points cover. Models can be sure of themselves far from any point."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.spatial.distance import cdist

from hcci.base.arrays import Floats

DIRECTIONS = 400
WIDEST_GAP = 0.175
"""How far a setting between points may be from the nearest, per square root of the number of actuators."""


@cache
def _directions(width: int) -> Floats:
    # The legacy generator's stream never changes, so a stored envelope keeps its shape.
    directions = np.random.RandomState(0).standard_normal((DIRECTIONS, width))
    return np.vstack([directions / np.linalg.norm(directions, axis=1, keepdims=True), np.eye(width)])


@dataclass(frozen=True, eq=False)
class Reach:
    """All lengths are in the unit box, where each actuator's range is 1."""

    stable: Floats
    beyond: float
    """How far past the convex hull of the stable points it extends."""

    @cached_property
    def _slabs(self) -> tuple[Floats, Floats, Floats]:
        """The hull as the least and most of some projections, which works for any number of actuators."""
        own_axes = np.linalg.eigh(np.atleast_2d(np.cov(self.stable.T, bias=True)))[1]
        directions = np.hstack([_directions(self.stable.shape[1]).T, own_axes])
        along = self.stable @ directions
        return directions, (along.max(axis=0) + along.min(axis=0)) / 2, np.ptp(along, axis=0) / 2

    @cached_property
    def _gap(self) -> float:
        """Also enough for the middle of a cell, if the points form a coarse grid."""
        points = np.unique(self.stable, axis=0)
        nearest = np.sort(cdist(points, points), axis=1)[:, min(1, len(points) - 1)]
        return float(points.shape[1] ** 0.5 * max(WIDEST_GAP, 0.55 * np.median(nearest)))

    def covered(self, u: Floats) -> Floats:
        """How far each row of `u` is inside the ground that the stable points span."""
        directions, middles, halves = self._slabs
        in_hull = self.beyond + (halves - np.abs(u @ directions - middles)).min(axis=1)
        return np.asarray(np.minimum(in_hull, self._gap - cdist(u, self.stable).min(axis=1)))
