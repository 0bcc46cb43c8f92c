"""The linear system that a dynamic model follows near an operating point."""

from collections.abc import Mapping

import numpy as np
from scipy import linalg, signal

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.identify.control.stepper import Stepper
from hcci.identify.dynamic.combination import has_trees
from hcci.identify.dynamic.model import DynamicModel

_DIFFERENCE_STEP = 1e-5  # in scaled units, where a central difference is then right to about nine digits
_REST_TOLERANCE = 1e-3  # the most that a scaled state may still move in a cycle
_HANKEL_TOLERANCE = 1e-4  # a state matters if its Hankel singular value is above this share of the largest
_MAX_POLE = 0.9999  # Gramians exist only for a stable system, so a slower one is discounted to this radius


def linearize(
    model: DynamicModel, at: Mapping[str, float], *, cycle_time: float | None = None, minimal: bool = False
) -> signal.StateSpace:
    """The linear system that a model follows around its rest state at an operating point.

    Args:
        model: A dynamic model.
        at: The inputs by name, in their own units. One that is left out is at its training mean.
        cycle_time: Seconds per step, which becomes the system's `dt`. By default the model's own, or else 1.
        minimal: Keep only the states that matter, by balanced truncation. Otherwise they are the model's own.

    Returns:
        The discrete system from input deviations to output deviations, in the model's order and units.
        `Stepper(model).settle(at)` gives the outputs from which the deviations count. The system also has
        `input_names`, `output_names`, and the `observer_gain` K [states, outputs] of the predictor

            x_next = A x + B u + K (measured − C x − D u)

    Example:
        system = linearize(model, {"fuel_mass": 9}, minimal=True)
        plant = control.ss(system.A, system.B, system.C, system.D, system.dt, inputs=system.input_names)
    """
    rest = Stepper(model)
    if has_trees(model.form):
        raise InputError(
            "This model has trees, which have no derivatives. Refit it with `hcci fit --smooth`."
        )
    outputs = np.array(list(rest.settle(at).values()))
    _, next_state = model.step(rest.state, rest.inputs)
    if not np.abs(next_state - rest.state).max(initial=0) < _REST_TOLERANCE:
        raise InputError(f"The model does not come to rest at {dict(at)}. Choose a point inside its data.")

    input_scales = 1 / np.array([one.gain or 1.0 for one in model.inputs])
    output_scales = 1 / np.array([one.gain or 1.0 for one in model.outputs])
    a, b, c, d = _jacobians(model, rest.state, rest.inputs, _DIFFERENCE_STEP * input_scales)
    gain = _correction_gain(model, rest.state, rest.inputs, outputs, _DIFFERENCE_STEP * output_scales)
    noise = np.maximum(model.noise, _DIFFERENCE_STEP * output_scales)
    if minimal and len(a):
        drives = np.hstack([b * input_scales, gain * noise])
        project, expand = _balanced_truncation(a, drives, c / output_scales[:, None])
        a, b, c, gain = project @ a @ expand, project @ b, c @ expand, project @ gain

    system = signal.StateSpace(a, b, c, d, dt=cycle_time or model.step_time or 1.0)
    system.input_names = [one.name for one in model.inputs]
    system.output_names = [one.name for one in model.outputs]
    system.observer_gain = _stable_gain(a, c, gain, noise)
    return system


def _jacobians(
    model: DynamicModel, state: Floats, inputs: Floats, input_steps: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """A, B, C and D, by central differences."""
    nx, point = len(state), np.concatenate([state, inputs])
    steps = np.concatenate([np.full(nx, _DIFFERENCE_STEP), input_steps])
    points = np.vstack([point + np.diag(steps), point - np.diag(steps)])
    outputs, states = model.simulate(points[:, :nx], points[:, None, nx:])
    above, below = np.split(np.hstack([states, outputs[:, 0]]), 2)
    jacobian = (above - below).T / (2 * steps)
    return jacobian[:nx, :nx], jacobian[:nx, nx:], jacobian[nx:, :nx], jacobian[nx:, nx:]


def _correction_gain(
    model: DynamicModel, state: Floats, inputs: Floats, outputs: Floats, steps: Floats
) -> Floats:
    """The derivative of the next state by the measured outputs, [nx, ny]."""
    above = [model.step(state, inputs, outputs + step)[1] for step in np.diag(steps)]
    below = [model.step(state, inputs, outputs - step)[1] for step in np.diag(steps)]
    return np.asarray(np.subtract(above, below).T / (2 * steps))


def _balanced_truncation(a: Floats, b: Floats, c: Floats) -> tuple[Floats, Floats]:
    """The maps to the kept states and back, by the square-root method (Tombs and Postlethwaite, 1987)."""
    a = a / max(np.abs(linalg.eigvals(a)).max() / _MAX_POLE, 1)
    controllability = _square_root(linalg.solve_discrete_lyapunov(a, b @ b.T))
    observability = _square_root(linalg.solve_discrete_lyapunov(a.T, c.T @ c))
    left, hankel, right = linalg.svd(observability.T @ controllability)
    kept = hankel > _HANKEL_TOLERANCE * hankel[0]
    scales = hankel[kept] ** -0.5
    return (observability @ left[:, kept] * scales).T, controllability @ right[kept].T * scales


def _square_root(gramian: Floats) -> Floats:
    values, vectors = linalg.eigh(gramian)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def _stable_gain(a: Floats, c: Floats, gain: Floats, noise: Floats) -> Floats:
    """`gain` if its predictor is stable, and else the Kalman gain for the same spectrum of noise."""
    if not len(a) or np.abs(linalg.eigvals(a - gain @ c)).max() < 1:
        return gain
    covariance = np.diag(noise**2)
    cross = gain @ covariance
    error = linalg.solve_discrete_are(a.T, c.T, cross @ gain.T, covariance, s=cross)
    return np.asarray(linalg.solve(c @ error @ c.T + covariance, (a @ error @ c.T + cross).T).T)
