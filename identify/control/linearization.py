"""The linear system that a dynamic model follows near an operating point."""

from collections.abc import Mapping

import numpy as np
from scipy import signal

from hcci.base.errors import InputError
from hcci.identify.control.stepper import Stepper
from hcci.identify.dynamic.model import DynamicModel

_DIFFERENCE_STEP = 1e-5  # in scaled units, where a central difference is then right to about nine digits
_REST_TOLERANCE = 1e-3  # the most that a scaled state may still move in a cycle


def linearize(model: DynamicModel, at: Mapping[str, float], *, cycle_time: float = 1.0) -> signal.StateSpace:
    """The linear system that a model follows around its rest state at an operating point.

    Args:
        model: A dynamic model.
        at: The inputs by name, in their own units. One that is left out is at its training mean.
        cycle_time: Seconds per cycle, which becomes the system's `dt`.

    Returns:
        The discrete system from input deviations to output deviations, in the model's order and units.
        `Stepper(model).settle(at)` gives the outputs from which the deviations count.
    """
    rest = Stepper(model)
    rest.settle(at)
    point = np.concatenate([rest.state, rest.inputs])
    nx = len(rest.state)
    steps = _DIFFERENCE_STEP / np.array([1.0] * nx + [one.gain or 1.0 for one in model.inputs])
    points = np.vstack([point, point + np.diag(steps), point - np.diag(steps)])
    outputs, states = model.simulate(points[:, :nx], points[:, None, nx:])
    if not np.abs(states[0] - rest.state).max(initial=0) < _REST_TOLERANCE:
        raise InputError(f"The model does not come to rest at {dict(at)}. Choose a point inside its data.")
    above, below = np.split(np.hstack([states, outputs[:, 0]])[1:], 2)
    jacobian = (above - below).T / (2 * steps)
    return signal.StateSpace(
        jacobian[:nx, :nx], jacobian[:nx, nx:], jacobian[nx:, :nx], jacobian[nx:, nx:], dt=cycle_time
    )
