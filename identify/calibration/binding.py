"""Which limits bind at a setting: those that the smallest move of one input would break."""

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.calibration.problem import TableCell, inequalities

STEP = 1e-3  # of each input's allowed range
SEPARATOR = "; "


def binding_limits(cell: TableCell, z: Floats) -> list[str]:
    """For each setting of `z` [settings, free inputs], the limits that it touches, margins included."""
    problem, (count, width) = cell.problem, z.shape
    steps = STEP * np.vstack([np.eye(width), -np.eye(width)])
    neighbors = cell.evaluate((z[:, None] + steps).reshape(-1, width))
    binding: list[list[str]] = [[] for _ in z]
    for constraint in reversed(inequalities(cell.constraints)):  # the user's own limits first
        broken = (neighbors.violations(constraint) > 0).reshape(count, len(steps), -1).any(axis=1)
        for row, term in np.argwhere(broken).tolist():
            is_envelope = constraint.kind == "envelope"
            binding[row].append(problem.envelope_term(term) if is_envelope else str(constraint))
    for row, column in np.argwhere((z <= STEP) | (z >= 1 - STEP)).tolist():
        binding[row].append(problem.range_end(problem.free_inputs[column], upper=z[row, column] > 0.5))
    return [SEPARATOR.join(dict.fromkeys(limits)) for limits in binding]
