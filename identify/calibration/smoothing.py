"""Smoother tables that still keep every limit."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from hcci.base.arrays import Floats, Mask
from hcci.identify.calibration.problem import MapEvaluation, TableCell, inequalities
from hcci.identify.calibration.search import is_feasible, slsqp_minimax

ROUNDS = 3


def second_differences(axes: Sequence[Sequence[float]], filled: Mask) -> sparse.csr_array:
    """The matrix that takes a table to them: along each axis, wherever three cells in a row are filled."""
    blocks = []
    for axis, breakpoints in enumerate(axes):
        count = len(breakpoints)
        if count > 2:
            steps = np.diff(breakpoints) / np.median(np.diff(breakpoints))
            block = sparse.csr_array(np.diff(np.diff(np.eye(count), axis=0) / steps[:, None], axis=0))
            others = sparse.eye_array(len(filled) // count)
            blocks.append(sparse.kron(others, block, "csr") if axis else sparse.kron(block, others, "csr"))
    matrix = sparse.vstack(blocks, "csr")
    touches_empty = abs(matrix) @ ~filled > 0
    return matrix[~touches_empty][:, filled]


def roughness(axes: Sequence[Sequence[float]], tables: Floats) -> Floats:
    """The root mean square second difference of each column of `tables` [cells, tables]."""
    filled = np.isfinite(tables[:, 0])
    differences = second_differences(axes, filled) @ tables[filled]
    return np.asarray(np.sqrt(np.square(differences).sum(axis=0) / max(len(differences), 1)))


def smooth_tables(cells: Sequence[TableCell], best: Floats) -> tuple[Floats, Mask]:
    """Whittaker's smoother on `best` [cells, free inputs], which is NaN where a cell has no setting.

    Also gives the cells whose smooth setting broke a limit, and was moved back to the nearest feasible one.
    """
    goals = cells[0].problem.goals
    filled = np.isfinite(best[:, 0])
    differences = second_differences(list(goals.grid.values()), filled)
    penalty = goals.smooth / ROUNDS * differences.T @ differences
    smoother = splu((sparse.eye_array(differences.shape[1]) + penalty).tocsc())
    z = best.copy()
    moved_back = np.zeros(len(cells), bool)
    # In rounds, so that the neighbors of a cell that was moved back can follow it.
    for _ in range(ROUNDS):
        smoothed = smoother.solve(z[filled]).clip(0, 1)
        for index, wanted in zip(np.flatnonzero(filled).tolist(), smoothed, strict=True):
            cell = cells[index]
            evaluation = cell.evaluate(wanted)
            moved_back[index] |= not is_feasible(evaluation, inequalities(cell.constraints))
            z[index] = (
                wanted if is_feasible(evaluation, cell.constraints) else _project(cell, wanted, z[index])
            )
    return z, moved_back


def _project(cell: TableCell, wanted: Floats, feasible: Floats) -> Floats:
    """The feasible z that is nearest to `wanted`, searched from one that is known."""

    def distance(evaluation: MapEvaluation) -> Floats:
        return np.asarray(np.square(cell.unknowns(evaluation.x) - wanted).sum(axis=1, keepdims=True) / 2)

    found = slsqp_minimax(cell, feasible, distance, cell.constraints)
    return feasible if found is None else found
