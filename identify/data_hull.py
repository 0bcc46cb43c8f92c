"""Where there is data: inside the points' convex hull, and not in a hole between them.

A model can be sure of itself far from any point, so maps and envelopes hold only here. A map has many points,
and uses the hull's own facets. An envelope is refitted after each point of a survey, from the first one on,
and uses slabs, which need neither a volume nor Qhull.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import cdist

from hcci.base.arrays import Floats, Ints

REPEAT_DISTANCE = 0.01  # of each input's range: a test bed never returns to exactly the same values
HULL_SLACK = 0.02  # of each input's range, so that a nominal level counts although the test bed missed it
MAX_HULL_INPUTS = 5  # a hull of more has too many facets
HOLE_POINTS = 8  # a hole is an empty box that would hold this many points, were they spread evenly
MIN_HOLE_RADIUS = 0.1  # of each input's range
MAX_SLAB_GAP = 0.175  # from a setting to the nearest point, per square root of the number of inputs
_BLOCK_ROWS = 64  # so that rows × facets stays in the cache


def ranges(x: Floats) -> Floats:
    """The range of each column of `x`, to divide by: 1 where the column is constant."""
    spans = np.ptp(x, axis=0)
    return np.where(spans > 0, spans, 1.0)


def repeat_groups(x: Floats) -> Ints:
    """A number for each row, counting from 0, which the repeats of a point share."""
    scaled = x / ranges(x)
    tree = KDTree(scaled)
    groups = np.full(len(x), -1)
    count = 0
    for row in range(len(x)):
        if groups[row] < 0:
            near = np.array(tree.query_ball_point(scaled[row], REPEAT_DISTANCE, p=np.inf))
            groups[near[groups[near] < 0]] = count
            count += 1
    return groups


class FacetHull:
    """The hull and the holes of `points` [points, inputs], with each input that moved scaled to [0, 1]."""

    def __init__(self, points: Floats) -> None:
        self._lowest = points.min(axis=0)
        self._spans = np.ptp(points, axis=0)
        self._moving = self._spans > 1e-12 * np.abs(points).max(axis=0)
        u = self._to_unit(points)
        self._facets = _facets(u)
        even_radius = (HOLE_POINTS / (repeat_groups(u).max() + 1)) ** (1 / u.shape[1]) / 2
        # Test plans set inputs in levels, between which a map holds. A single wide gap is a hole.
        second_widest_gap = np.sort(np.diff(np.sort(u, axis=0), axis=0), axis=0)[-2]
        self._hole_radii = np.maximum(max(even_radius, MIN_HOLE_RADIUS), 0.75 * second_widest_gap)
        self._tree = KDTree(u / self._hole_radii)

    def _to_unit(self, x: Floats) -> Floats:
        return np.asarray((x - self._lowest)[:, self._moving] / self._spans[self._moving])

    def constraints(self, x: Floats) -> Floats:
        """[rows, 2 + facets]: positive where a constant input has moved, in a hole, and beyond a facet."""
        u = self._to_unit(x)
        constants = self._lowest[~self._moving]
        moved = np.abs(x[:, ~self._moving] - constants) > 1e-6 * np.abs(constants) + 1e-12
        nearest, _ = self._tree.query(u / self._hole_radii, p=np.inf)
        constraints = np.empty((len(x), 2 + self._facets.shape[1]))
        constraints[:, 0] = np.where(moved.any(axis=1), 1.0, -1.0)
        constraints[:, 1] = (nearest - 1) * self._hole_radii.min()
        np.matmul(u, self._facets[:-1], out=constraints[:, 2:])  # in place: there may be 10,000 facets
        constraints[:, 2:] += self._facets[-1] - HULL_SLACK
        return constraints


def _facets(u: Floats) -> Floats:
    """[inputs + 1, facets]: the outward normals and the offsets of the unit box and of the hull of `u`.

    With many inputs, the hulls of its projections onto every three or two of them stand in for the hull.
    """
    width = u.shape[1]
    facets = [np.column_stack([np.eye(width), -np.ones(width)]), -np.eye(width, width + 1)]
    projected = 3 if width <= 10 else 2
    dimensions = width if width <= MAX_HULL_INPUTS else projected
    if width > 1:
        for inputs in itertools.combinations(range(width), dimensions):
            # Joggled, since inputs that move together give a hull with no volume.
            equations = ConvexHull(u[:, inputs], qhull_options="QJ").equations
            _, distinct = np.unique(equations.round(4), axis=0, return_index=True)
            facets.append(np.zeros((len(distinct), width + 1)))
            facets[-1][:, [*inputs, width]] = equations[distinct]
    return np.ascontiguousarray(np.vstack(facets).T)


class DataRegion:
    """The settings that each of several sets of points covers. Empty cells give outputs different sets."""

    def __init__(self, point_sets: Sequence[Floats]) -> None:
        self._hulls = [FacetHull(points) for points in point_sets]

    def constraints(self, x: Floats) -> Floats:
        """[rows, constraints]: by how much each row breaks each, as a share of the inputs' ranges."""
        parts = [hull.constraints(x) for hull in self._hulls]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def excess(self, x: Floats) -> Floats:
        """How far each row is outside. Negative inside, and NaN where an input is."""
        excess = np.full(len(x), np.nan)
        complete = np.flatnonzero(np.isfinite(x).all(axis=1))
        for start in range(0, len(complete), _BLOCK_ROWS):
            rows = complete[start : start + _BLOCK_ROWS]
            excess[rows] = self.constraints(x[rows]).max(axis=1)
        return excess


@dataclass(frozen=True, eq=False)
class SlabHull:
    """The hull of `points` [points, inputs] as the range of their projections, in the unit box."""

    points: Floats
    slack: float
    """How far it extends past the hull."""
    random_slabs: int = 0
    """Slabs in random directions, besides those along the axes and along the points' principal axes."""
    min_hole_radius: float = 0.0

    @cached_property
    def slabs(self) -> tuple[Floats, Floats, Floats]:
        """Each slab's direction, middle and half width."""
        _, principal_axes = np.linalg.eigh(np.atleast_2d(np.cov(self.points.T, bias=True)))
        directions = np.hstack([_slab_directions(self.points.shape[1], self.random_slabs).T, principal_axes])
        along = self.points @ directions
        return directions, (along.max(axis=0) + along.min(axis=0)) / 2, np.ptp(along, axis=0) / 2

    @cached_property
    def hole_radius(self) -> float:
        """Also enough for the middle of a cell, if the points form a coarse grid."""
        points = np.unique(self.points, axis=0)
        nearest = np.sort(cdist(points, points), axis=1)[:, min(1, len(points) - 1)]
        radius = points.shape[1] ** 0.5 * max(MAX_SLAB_GAP, 0.55 * np.median(nearest))
        return float(max(radius, self.min_hole_radius))

    def margin(self, u: Floats) -> Floats:
        """How far each row of `u` is inside. Negative outside the hull, and in a hole."""
        clear_of_holes = self.hole_radius - cdist(u, self.points).min(axis=1)
        return np.asarray(np.minimum(self.slab_margin(u), clear_of_holes))

    def slab_margin(self, u: Floats) -> Floats:
        """The same, but for holes."""
        directions, middles, half_widths = self.slabs
        return np.asarray(self.slack + (half_widths - np.abs(u @ directions - middles)).min(axis=1))


@cache
def _slab_directions(width: int, count: int) -> Floats:
    # The legacy generator's stream never changes, so a stored envelope keeps its shape.
    directions = np.random.RandomState(0).standard_normal((count, width))
    return np.vstack([directions / np.linalg.norm(directions, axis=1, keepdims=True), np.eye(width)])
