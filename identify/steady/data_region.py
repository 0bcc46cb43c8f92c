"""Where there is data: inside the points' convex hull, and not in a hole between them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from hcci.base.arrays import Floats, Ints, Mask
from hcci.identify.steady.folds import repeats
from hcci.identify.surface.form import BLOCK_ROWS

HULL_SLACK = 0.02  # of each input's range, so that a nominal level counts although the test bed missed it
HULL_INPUTS = 5
NEIGHBORS = 8  # a hole is an empty box that would hold this many points, were they spread evenly
SMALLEST_REACH = 0.1


@dataclass(frozen=True, eq=False)
class Hull:
    """One set of points, with each input that moved scaled to [0, 1]."""

    lowest: Floats
    spans: Floats
    moving: Mask
    faces: Floats
    """[inputs and 1, faces]: each face's outward normal and offset."""
    reach: Floats
    tree: KDTree

    @classmethod
    def of(cls, points: Floats) -> Self:
        lowest, spans = points.min(axis=0), np.ptp(points, axis=0)
        moving = spans > 1e-12 * np.abs(points).max(axis=0)
        u = (points - lowest)[:, moving] / spans[moving]
        even = (NEIGHBORS / (repeats(u).max() + 1)) ** (1 / u.shape[1]) / 2
        # Test plans set inputs in levels, between which a map holds. A single wide gap is a hole.
        levels = np.sort(np.diff(np.sort(u, axis=0), axis=0), axis=0)[-2]
        reach = np.maximum(max(even, SMALLEST_REACH), 0.75 * levels)
        return cls(lowest, spans, moving, _faces(u), reach, KDTree(u / reach))

    def sides(self, x: Floats) -> Floats:
        u = (x - self.lowest)[:, self.moving] / self.spans[self.moving]
        sides = np.empty((len(x), self.faces.shape[1] + 2))
        sides[:, 2:] = u @ self.faces[:-1] + (self.faces[-1] - HULL_SLACK)
        sides[:, 1] = (self.tree.query(u / self.reach, p=np.inf)[0] - 1) * self.reach.min()
        still = self.lowest[~self.moving]
        moved = np.abs(x[:, ~self.moving] - still) > 1e-6 * np.abs(still) + 1e-12
        sides[:, 0] = np.where(moved.any(axis=1), 1.0, -1.0)
        return sides


def _faces(u: Floats) -> Floats:
    """Of the box and the hull. A hull of many inputs has too many faces, so its shadows stand in."""
    width = u.shape[1]
    faces = [np.column_stack([np.eye(width), -np.ones(width)]), -np.eye(width, width + 1)]
    size = width if width <= HULL_INPUTS else 3 if width <= 10 else 2
    for inputs in itertools.combinations(range(width), size) if width > 1 else ():
        # Joggled, since inputs that move together give a hull with no volume.
        equations = ConvexHull(u[:, inputs], qhull_options="QJ").equations
        distinct: Ints = np.unique(equations.round(4), axis=0, return_index=True)[1]
        faces.append(np.zeros((len(distinct), width + 1)))
        faces[-1][:, [*inputs, width]] = equations[distinct]
    return np.ascontiguousarray(np.vstack(faces).T)


@dataclass(frozen=True, eq=False)
class DataRegion:
    """The settings that every one of some sets of points covers: empty cells give outputs different sets."""

    clouds: tuple[Hull, ...]

    @classmethod
    def of(cls, sets: Sequence[Floats]) -> Self:
        return cls(tuple(map(Hull.of, sets)))

    def sides(self, x: Floats) -> Floats:
        """[rows, sides]: how far each row is beyond each side, as a share of the inputs' ranges."""
        return np.hstack([cloud.sides(x) for cloud in self.clouds])

    def excess(self, x: Floats) -> Floats:
        """How far each row is outside. Negative inside, and NaN where an input is."""
        excess, (complete,) = np.full(len(x), np.nan), np.nonzero(np.isfinite(x).all(axis=1))
        for start in range(0, len(complete), BLOCK_ROWS):
            rows = complete[start : start + BLOCK_ROWS]
            excess[rows] = self.sides(x[rows]).max(axis=1)
        return excess
