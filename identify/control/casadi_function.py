"""A dynamic model as a CasADi function, for acados, do-mpc and CasADi's own solvers."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, import_extra
from hcci.data.signals import Signal
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.state_space import StateSpace
from hcci.identify.dynamic.svr.form import KernelNarx

Expression = Any
"""A column of `casadi.SX`. CasADi is optional, and has no type annotations."""


def to_casadi(model: DynamicModel, *, measured: bool = False) -> Any:
    """One cycle of a model as a `casadi.Function`, from `x` and `u` to `x_next` and `y`.

    Args:
        model: A smooth dynamic model: any that a run fits, or one from `hcci fit --smooth`.
        measured: Add a third argument, `measured` [ny], which corrects `x_next` as in `Stepper.step`.

    Returns:
        The function. `x` [nx] is the state as in `Stepper.state`. `u` [nu] and `y` [ny] are the inputs and
        outputs, in the model's order and units.

    Example:
        stepper = Stepper(model)
        x_next, y = to_casadi(model)(stepper.state, stepper.inputs)
    """
    casadi = import_extra("casadi", "casadi", "to_casadi")
    if not isinstance(model, DynamicModel):
        raise InputError("A steady-state model has no cycles to step. Use a model from `hcci fit`.")
    form, ny, lead = model.form, len(model.outputs), max(model.delays)
    form_nx = len(form.start)
    x = casadi.SX.sym("x", form_nx + lead * ny)
    u = casadi.SX.sym("u", len(model.inputs))
    reading = casadi.SX.sym("measured", ny)
    input_centers, input_gains = _scaling(model.inputs)
    output_centers, output_gains = _scaling(model.outputs)
    scaled_reading = (reading - output_centers) * output_gains

    def corrected(predicted: Expression) -> Expression:
        """The measurement where there is one to use, and else the prediction."""
        values = casadi.vertsplit(predicted)
        for j, delay in enumerate(model.delays):
            if measured and not delay:
                values[j] = casadi.if_else(casadi.fabs(reading[j]) < np.inf, scaled_reading[j], values[j])
        return casadi.vertcat(*values)

    arguments = x[:form_nx, 0], (u - input_centers) * input_gains, corrected
    if isinstance(form, StateSpace):
        x_next, y = _state_space(casadi, form, *arguments)
    elif isinstance(form, KernelNarx):
        x_next, y = _kernel_narx(casadi, form, *arguments)
    else:
        raise InputError(f"This {model.family} model is not smooth. Refit it with `hcci fit --smooth`.")

    undelayed = casadi.vertcat(x[form_nx:, 0], y)  # lead + 1 rows of outputs, oldest first
    due = undelayed[[(lead - delay) * ny + j for j, delay in enumerate(model.delays)]]
    results = [casadi.vertcat(x_next, undelayed[ny:, 0]), due / output_gains + output_centers]
    symbols = {"x": x, "u": u} | ({"measured": reading} if measured else {})
    return casadi.Function("step", list(symbols.values()), results, list(symbols), ["x_next", "y"])


def _scaling(signals: Sequence[Signal]) -> tuple[Floats, Floats]:
    return np.array([signal.center for signal in signals]), np.array([signal.gain for signal in signals])


def _state_space(
    casadi: ModuleType, form: StateSpace, x: Expression, u: Expression, corrected: Any
) -> tuple[Expression, Expression]:
    members, nx = form.initial.shape
    states, y = [], 0
    for m in range(members):
        z = casadi.vertcat(x[m * nx : (m + 1) * nx, 0], u, 1)
        if form.hidden.size:
            z = casadi.vertcat(z, casadi.tanh(casadi.DM(form.hidden[m]) @ z))
        result = casadi.DM(form.weights[m]) @ z
        outputs = result[nx:, 0]
        if nx:
            states.append(result[:nx, 0] + casadi.DM(form.observer[m]) @ (corrected(outputs) - outputs))
        y += outputs * form.shares[m]
    return casadi.vertcat(*states), y


def _kernel_narx(
    casadi: ModuleType, form: KernelNarx, x: Expression, u: Expression, corrected: Any
) -> tuple[Expression, Expression]:
    regressor = casadi.vertcat(u, x)
    outputs = []
    for machine in form.machines:
        count, columns = machine.support.shape
        output = casadi.SX(machine.intercept)
        if count:
            offsets = casadi.repmat(regressor[:columns].T, count, 1) - machine.support
            output += casadi.dot(casadi.exp(-machine.gamma * casadi.sum2(offsets**2)), machine.weights)
        outputs.append(output)
    y = casadi.vertcat(*outputs)
    return casadi.vertcat(u, corrected(y), x)[: x.numel(), 0], y
