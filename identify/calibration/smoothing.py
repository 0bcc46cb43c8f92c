"""Smoother tables that still keep every limit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from hcci.base.arrays import Floats, Mask
from hcci.identify.calibration.problem import Cell, Trials
from hcci.identify.calibration.search import descend, keeps

ROUNDS = 3


@dataclass(frozen=True)
class Smoothed:
    z: Floats
    """[cells, free inputs]; NaN where no setting is feasible."""
    pulled_back: Mask
    """The cells whose smooth setting broke a rule, and which have the nearest one that keeps them all."""


def curvatures(axes: Sequence[Sequence[float]], filled: Mask) -> sparse.csr_array:
    """Gives the second differences along each axis, wherever three cells in a row are filled."""
    blocks = []
    for place, breakpoints in enumerate(axes):
        if (count := len(breakpoints)) > 2:
            steps = np.diff(breakpoints) / np.median(np.diff(breakpoints))
            block = sparse.csr_array(np.diff(np.diff(np.eye(count), axis=0) / steps[:, None], axis=0))
            others = sparse.eye_array(len(filled) // count)
            blocks.append(sparse.kron(others, block, "csr") if place else sparse.kron(block, others, "csr"))
    matrix = sparse.vstack(blocks, "csr")
    return matrix[abs(matrix) @ ~filled == 0][:, filled]


def roughness(axes: Sequence[Sequence[float]], tables: Floats) -> Floats:
    """The root mean square second difference of each column of `tables` [cells, tables]."""
    filled = np.isfinite(tables[:, 0])
    bends = curvatures(axes, filled) @ tables[filled]
    return np.asarray(np.sqrt(np.square(bends).sum(axis=0) / max(len(bends), 1)))


def smooth(cells: Sequence[Cell], best: Floats) -> Smoothed:
    """Whittaker's smoother on every table. Then each cell is checked again, and pulled back if it must be."""
    goals, filled = cells[0].problem.goals, np.isfinite(best[:, 0])
    bends = curvatures(list(goals.grid.values()), filled)
    smoother = splu((sparse.eye_array(bends.shape[1]) + goals.smooth / ROUNDS * bends.T @ bends).tocsc())
    z, pulled_back = best.copy(), np.zeros(len(cells), bool)
    # In rounds, so that the neighbors of a cell that was pulled back can follow it.
    for _ in range(ROUNDS):
        for place, wish in zip(
            np.flatnonzero(filled).tolist(), smoother.solve(z[filled]).clip(0, 1), strict=True
        ):
            cell = cells[place]
            limits = [rule for rule in cell.rules if rule.kind != "target"]
            pulled_back[place] |= not keeps(cell.trials(wish[None]), limits)
            z[place] = wish if keeps(cell.trials(wish[None]), cell.rules) else _nearest(cell, wish, z[place])
    return Smoothed(z, pulled_back)


def _nearest(cell: Cell, wish: Floats, feasible: Floats) -> Floats:
    def distance(trials: Trials) -> Floats:
        return np.asarray(np.square(cell.scaled(trials.x) - wish).sum(axis=1, keepdims=True) / 2)

    found = descend(cell, feasible, distance, cell.rules)
    return feasible if found is None else found
