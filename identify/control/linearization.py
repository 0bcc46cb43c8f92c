"""The linear system that a dynamic model follows near an operating point."""

from collections.abc import Mapping

import numpy as np
from scipy import signal

from hcci.base.errors import InputError
from hcci.identify.control.stepper import Stepper
from hcci.identify.dynamic.model import DynamicModel

_NUDGE = 1e-5  # in scaled units, where a central difference is then right to about nine digits
_AT_REST = 1e-3  # the most that a scaled state may still move in a cycle


def linearize(model: DynamicModel, at: Mapping[str, float], *, cycle_time: float = 1.0) -> signal.StateSpace:
    """The discrete system from input deviations to output deviations, around the rest state at `at`.

    Inputs and outputs are in the model's order and units. An input that `at` leaves out is at its training
    mean. `Stepper(model).settle(at)` gives the outputs from which the deviations count.
    """
    rest = Stepper(model)
    rest.settle(at)
    point, nx = np.concatenate([rest.state, rest.inputs]), len(rest.state)
    nudges = _NUDGE / np.array([1.0] * nx + [one.gain or 1.0 for one in model.inputs])
    points = np.vstack([point, point + np.diag(nudges), point - np.diag(nudges)])
    outputs, states = model.simulate(points[:, :nx], points[:, None, nx:])
    if not np.abs(states[0] - rest.state).max(initial=0) < _AT_REST:
        raise InputError(f"The model does not come to rest at {dict(at)}. Choose a point inside its data.")
    above, below = np.split(np.hstack([states, outputs[:, 0]])[1:], 2)
    slopes = (above - below).T / (2 * nudges)
    return signal.StateSpace(
        slopes[:nx, :nx], slopes[:nx, nx:], slopes[nx:, :nx], slopes[nx:, nx:], dt=cycle_time
    )
