"""Which limits bind at a setting: those that the smallest move of one input would break."""

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.calibration.problem import TableCell, inequalities

STEP = 1e-3  # of each input's allowed range
SEPARATOR = "; "


def binding_limits(cell: TableCell, z: Floats) -> str:
    """The limits that the setting `z` [free inputs] touches, margins included. Empty if it touches none."""
    if np.isnan(z).any():
        return ""
    problem = cell.problem
    steps = STEP * np.eye(len(z))
    neighbors = cell.evaluate(np.vstack([z + steps, z - steps]))
    binding = []
    for constraint in reversed(inequalities(cell.constraints)):  # the user's own limits first
        broken = np.flatnonzero((neighbors.violations(constraint) > 0).any(axis=0))
        if constraint.kind == "envelope":
            binding += map(problem.envelope_term, broken.tolist())
        elif len(broken):
            binding.append(str(constraint))
    for name, position in zip(problem.free_inputs, z, strict=True):
        if not STEP < position < 1 - STEP:
            binding.append(problem.range_end(name, upper=position > 0.5))
    return SEPARATOR.join(dict.fromkeys(binding))
