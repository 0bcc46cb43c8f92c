"""The cells into which the region is cut, to measure how much of it the data covers."""

import itertools

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.data.unit_box import UnitBox
from hcci.rig.planners.excitation.region import Region

JOINT_DIVISIONS = {1: 32, 2: 23, 3: 8}
"""Of each range, by the number of actuators: about 512 cells for two or three."""
PAIR_DIVISIONS = 8
MIN_CELL_CYCLES = 20
"""Usable cycles that cover a cell."""
MIN_BOX_SHARE = 0.05
"""A smaller region would fill too few cells of the whole box, so its own extent is cut up."""
SAMPLES = 2048
MIN_CELL_SHARE = 0.25
"""A cell of a projection counts if it holds this share of an even split of the region's volume."""


class CoverageGrid:
    """One grid over up to three actuators. With more, a grid over each pair of them.

    No run could fill a joint grid of many actuators, or it would be too coarse to mean anything. Data that
    fills every pair's grid shows each actuator's whole range at every level of each other one.
    Points are in the unit box, and each lies in one cell of every projection.
    """

    def __init__(self, region: Region) -> None:
        self.region = region
        count = len(region.names)
        joint = count in JOINT_DIVISIONS
        self.divisions = JOINT_DIVISIONS.get(count, PAIR_DIVISIONS)
        self.projections: Ints = np.array(list(itertools.combinations(range(count), count if joint else 2)))
        """[projections, axes]: the actuators of each grid."""
        axes = self.projections.shape[1]
        self._cells_each = self.divisions**axes
        self._strides = self.divisions ** np.arange(axes)[::-1]
        self.size = len(self.projections) * self._cells_each

        self.inside: Mask
        """By cell: whether it belongs to the region."""
        if joint and region.share >= MIN_BOX_SHARE:
            self.extent = UnitBox(np.zeros(count), np.ones(count))
            self.inside = region.contains(self.centers(np.arange(self.size)))
        else:
            samples = np.array(list(itertools.islice(region.even_points(0), SAMPLES)))
            self.extent = UnitBox(samples.min(axis=0), samples.max(axis=0))
            self.inside = self.visits(samples) >= MIN_CELL_SHARE * SAMPLES / self._cells_each

    def cells(self, points: Floats) -> Ints:
        """[..., projections]: the cells in which each point lies."""
        indices = np.clip((self.extent.to_unit(points) * self.divisions).astype(int), 0, self.divisions - 1)
        first_cells = self._cells_each * np.arange(len(self.projections))
        return np.asarray(first_cells + indices[..., self.projections] @ self._strides)

    def centers(self, cells: Ints) -> Floats:
        """[cells, actuators]. NaN for an actuator that is not in the cell's projection."""
        projection, within = np.divmod(cells, self._cells_each)
        indices = np.full((len(cells), len(self.region.names)), np.nan)
        rows = np.arange(len(cells))[:, None]
        indices[rows, self.projections[projection]] = within[:, None] // self._strides % self.divisions
        return self.extent.from_unit((indices + 0.5) / self.divisions)

    def visits(self, points: Floats) -> Ints:
        """How many of `points` lie in each cell."""
        return np.bincount(self.cells(points).ravel(), minlength=self.size)

    def coverage(self, visits: Ints) -> float:
        """Of the region's cells, the share with enough usable cycles."""
        return float(np.sum(visits[self.inside] >= MIN_CELL_CYCLES) / max(self.inside.sum(), 1))
