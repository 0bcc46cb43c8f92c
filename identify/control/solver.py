"""The optimal control problem of one cycle, and its solution by sequential quadratic programming.

The unknown is a plan: the actuators' positions in the unit box at K knots, flattened to n = K · na numbers.
The outputs follow from it by simulation (single shooting), and each iteration solves a quadratic program with
the Gauss-Newton Hessian (Rawlings, Mayne and Diehl, Model Predictive Control, 2nd edition, chapter 8).

Every inequality has a compliance c: exceeding it by s costs s² / 2c. So the problem always has a solution,
and a hard limit is one whose compliance is tiny.
"""

from typing import NamedTuple

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.base.jit import kernel

MAX_ITERATIONS = 8
TOLERANCE = 1e-3
"""A share of 1 + the cost. The iterations end when one gains less, or ends that near to what it expected."""
MAX_HALVINGS = 6
OUTPUT_COMPLIANCE = 0.3
"""Of the limits on outputs, which count in standard deviations of their scatter. They lie well inside those
of the guards, and stiffer ones would answer one odd cycle with moves that can put the flame out."""
MAX_ACTIVE = 96
"""Inequalities that can bind at once."""
FEASIBILITY_TOLERANCE = 1e-7


class Dynamics(NamedTuple):
    """A `StateSpace` over a horizon of T cycles, as a function of the plan."""

    hidden: Floats
    weights: Floats
    shares: Floats
    columns: Ints
    """[na]: where each actuator stands among the form's inputs."""
    gains: Floats
    """[na]: the change of that scaled input over the actuator's whole range."""
    interpolation: Floats
    """[T, K]: each knot's share in each cycle's command."""
    scatter: Floats
    """[ny]: the standard deviation of each scaled output. The problem counts outputs in these."""


class Problem(NamedTuple):
    """Minimize ½ Σ (weight · (y − target))² + ½ planᵀ hessian plan + gradientᵀ plan + constant,

    subject to low ≤ y ≤ high in each cycle, and rows @ plan ≤ bounds.
    """

    state: Floats
    """[M, nx]: the form's, before the first cycle."""
    inputs: Floats
    """[nu]: scaled, with each actuator at the low end of its range."""
    targets: Floats
    """[T, ny]"""
    weights: Floats
    """[ny]: 0 for an output that is not tracked."""
    low: Floats
    high: Floats
    hessian: Floats
    gradient: Floats
    constant: float
    rows: Floats
    """[inequalities, n]"""
    bounds: Floats
    compliance: Floats


class Solution(NamedTuple):
    plan: Floats
    cost: float
    multipliers: Floats
    """Positive where an inequality binds: the problem's rows, then `high` and `low` as [T, ny, 2]."""


def solve(dynamics: Dynamics, problem: Problem, guess: Floats) -> Solution:
    """The best plan near the plan `guess` [n]."""
    return Solution(*_gauss_newton(dynamics, problem, guess))


@kernel
def _gauss_newton(dynamics: Dynamics, problem: Problem, guess: Floats) -> tuple[Floats, float, Floats]:
    plan = guess.copy()
    outputs, sensitivities = simulate(dynamics, problem.state, problem.inputs, plan, True)
    cost = cost_of(problem, plan, outputs)
    for iteration in range(MAX_ITERATIONS):
        if iteration:
            outputs, sensitivities = simulate(dynamics, problem.state, problem.inputs, plan, True)
        step, multipliers = _gauss_newton_step(problem, plan, outputs, sensitivities)
        change = sensitivities.reshape(-1, len(plan)) @ step
        expected = cost_of(problem, plan + step, outputs + change.reshape(outputs.shape))
        before = cost
        for _ in range(MAX_HALVINGS):
            trial, _ = simulate(dynamics, problem.state, problem.inputs, plan + step, False)
            trial_cost = cost_of(problem, plan + step, trial)
            if trial_cost < cost:
                plan, cost = plan + step, trial_cost
                break
            step /= 2
        if not min(before - cost, abs(cost - expected)) > TOLERANCE * (1 + cost):
            break
    return plan, cost, multipliers


@kernel
def corrected_plans(
    dynamics: Dynamics, problem: Problem, plan: Floats, states: Floats, shifts: Floats
) -> Floats:
    """The best plans [S, n] from other `states` [S, M, nx], with `shifts` [S, ny] added to the outputs.

    Each is one Gauss-Newton step from `plan`, which is the best for the problem's own state.
    """
    plans = np.empty((len(states), len(plan)))
    _, sensitivities = simulate(dynamics, problem.state, problem.inputs, plan, True)
    for s in range(len(states)):
        outputs = simulate(dynamics, states[s], problem.inputs, plan, False)[0] + shifts[s]
        step, _ = _gauss_newton_step(problem, plan, outputs, sensitivities)
        for i in range(len(plan)):
            plans[s, i] = plan[i] + step[i]
    return plans


@kernel
def simulate(
    dynamics: Dynamics, state: Floats, inputs: Floats, plan: Floats, differentiate: bool
) -> tuple[Floats, Floats]:
    """The outputs [T, ny], and their derivatives by the plan [T, ny, n] if those are asked for."""
    members, units, width = dynamics.hidden.shape
    cycles, knots = dynamics.interpolation.shape
    nx, ny, na = state.shape[1], len(dynamics.scatter), len(dynamics.columns)
    n = len(plan) if differentiate else 0
    outputs, sensitivities = np.zeros((cycles, ny)), np.zeros((cycles, ny, n))
    z, result = np.ones(width + units), np.empty(nx + ny)
    dz, dresult = np.zeros((width + units, n)), np.empty((nx + ny, n))
    for m in range(members):
        hidden, weights = dynamics.hidden[m], dynamics.weights[m]
        z[:nx] = state[m]
        dz[:] = 0.0
        for t in range(cycles):
            for i in range(len(inputs)):  # here and below, a loop is several times as fast as a slice
                z[nx + i] = inputs[i]
            for a in range(na):
                for k in range(knots):
                    gain = dynamics.gains[a] * dynamics.interpolation[t, k]
                    z[nx + dynamics.columns[a]] += gain * plan[k * na + a]
                    if differentiate:
                        dz[nx + dynamics.columns[a], k * na + a] = gain
            for h in range(units):
                z[width + h] = 1.0 - 2.0 / (np.exp(2.0 * _dot(hidden[h], z, width)) + 1.0)  # tanh
            for r in range(nx + ny):
                result[r] = _dot(weights[r], z, width + units)
            if differentiate:
                np.dot(hidden, dz[:width], dz[width:])
                for h in range(width, width + units):
                    for i in range(n):
                        dz[h, i] *= 1.0 - z[h] ** 2
                np.dot(weights, dz, dresult)
            for r in range(nx):
                z[r] = result[r]
                for i in range(n):
                    dz[r, i] = dresult[r, i]
            for j in range(ny):
                share = dynamics.shares[m, j] / dynamics.scatter[j]
                outputs[t, j] += share * result[nx + j]
                for i in range(n):
                    sensitivities[t, j, i] += share * dresult[nx + j, i]
    return outputs, sensitivities


@kernel
def cost_of(problem: Problem, plan: Floats, outputs: Floats) -> float:
    """The cost of a plan that gives these outputs, with that of the inequalities which it exceeds."""
    n = len(plan)
    cost = problem.constant
    for i in range(n):
        cost += plan[i] * (problem.gradient[i] + _dot(problem.hessian[i], plan, n) / 2)
    for i in range(len(problem.bounds)):
        excess = max(_dot(problem.rows[i], plan, n) - problem.bounds[i], 0.0)
        cost += excess**2 / (2 * problem.compliance[i])
    for t in range(outputs.shape[0]):
        for j in range(outputs.shape[1]):
            cost += (problem.weights[j] * (outputs[t, j] - problem.targets[t, j])) ** 2 / 2
            excess = max(outputs[t, j] - problem.high[j], problem.low[j] - outputs[t, j], 0.0)
            cost += excess**2 / (2 * OUTPUT_COMPLIANCE)
    return cost


@kernel
def _gauss_newton_step(
    problem: Problem, plan: Floats, outputs: Floats, sensitivities: Floats
) -> tuple[Floats, Floats]:
    """The best change of `plan` if the outputs were linear in it, and the multipliers."""
    hessian, gradient = _quadratic_model(problem, plan, outputs, sensitivities)
    rows, bounds, compliance = _linearized_inequalities(problem, plan, outputs, sensitivities)
    return quadratic_program(hessian, gradient, rows, bounds, compliance)


@kernel
def _quadratic_model(
    problem: Problem, plan: Floats, outputs: Floats, sensitivities: Floats
) -> tuple[Floats, Floats]:
    """The Gauss-Newton Hessian and the gradient of the cost, without the inequalities."""
    cycles, ny, n = sensitivities.shape
    jacobian, residuals = np.empty((cycles * ny, n)), np.empty(cycles * ny)
    for t in range(cycles):
        for j in range(ny):
            residuals[t * ny + j] = problem.weights[j] * (outputs[t, j] - problem.targets[t, j])
            for i in range(n):
                jacobian[t * ny + j, i] = problem.weights[j] * sensitivities[t, j, i]
    hessian = problem.hessian + jacobian.T @ jacobian
    return hessian, problem.gradient + problem.hessian @ plan + residuals @ jacobian


@kernel
def _linearized_inequalities(
    problem: Problem, plan: Floats, outputs: Floats, sensitivities: Floats
) -> tuple[Floats, Floats, Floats]:
    """Their rows, bounds and compliances for a step from `plan`, in the order of `Solution.multipliers`."""
    cycles, ny, n = sensitivities.shape
    given = len(problem.bounds)
    count = given + 2 * cycles * ny
    rows, bounds, compliance = np.empty((count, n)), np.empty(count), np.full(count, OUTPUT_COMPLIANCE)
    for row in range(given):
        bounds[row] = problem.bounds[row] - _dot(problem.rows[row], plan, n)
        compliance[row] = problem.compliance[row]
        for i in range(n):
            rows[row, i] = problem.rows[row, i]
    for t in range(cycles):
        for j in range(ny):
            row = given + 2 * (t * ny + j)
            bounds[row] = problem.high[j] - outputs[t, j]
            bounds[row + 1] = outputs[t, j] - problem.low[j]
            for i in range(n):
                rows[row, i] = sensitivities[t, j, i]
                rows[row + 1, i] = -sensitivities[t, j, i]
    return rows, bounds, compliance


@kernel
def quadratic_program(
    hessian: Floats, gradient: Floats, rows: Floats, bounds: Floats, compliance: Floats
) -> tuple[Floats, Floats]:
    """Minimize ½ xᵀ hessian x + gradientᵀ x, with compliant rows @ x ≤ bounds. Gives x and the multipliers.

    The dual has no constraint but multipliers ≥ 0, so the active-set method of Lawson and Hanson (Solving
    Least Squares Problems, chapter 23) solves it.
    """
    n = len(gradient)
    factor = np.empty((n, n))
    for i in range(n):
        _extend_cholesky(factor, hessian[i], i)
    free = -_cholesky_solve(factor, gradient, n)
    x, multipliers = free.copy(), np.zeros(len(bounds))
    active, count = np.empty(MAX_ACTIVE, np.int64), 0
    directions = np.empty((MAX_ACTIVE, n))  # hessian⁻¹ @ row, for each active row
    dual_factor = np.empty((MAX_ACTIVE, MAX_ACTIVE))
    for _ in range(3 * MAX_ACTIVE):
        worst = _most_violated(rows, bounds, x, multipliers)
        if worst < 0 or count == MAX_ACTIVE:
            break
        active[count] = worst
        directions[count] = _cholesky_solve(factor, rows[worst], n)
        count = _dual_minimum(
            rows, bounds, compliance, free, directions, dual_factor, active, count, multipliers
        )
        x[:] = free
        for k in range(count):
            for i in range(n):
                x[i] -= multipliers[active[k]] * directions[k, i]
        if not multipliers[worst]:  # its violation is rounding
            break
    return x, multipliers


@kernel
def _most_violated(rows: Floats, bounds: Floats, x: Floats, multipliers: Floats) -> int:
    """Of the inequalities that are not active; -1 if all of them hold."""
    worst, largest = -1, FEASIBILITY_TOLERANCE
    for row in range(len(bounds)):
        excess = _dot(rows[row], x, len(x)) - bounds[row]
        if excess > largest and not multipliers[row]:
            worst, largest = row, excess
    return worst


@kernel
def _dual_minimum(
    rows: Floats,
    bounds: Floats,
    compliance: Floats,
    free: Floats,
    directions: Floats,
    factor: Floats,
    active: Ints,
    factored: int,
    multipliers: Floats,
) -> int:
    """Minimize over the `factored` active multipliers and one more. Returns how many stay positive."""
    n, count = len(free), factored + 1
    column, excess = np.empty(count), np.empty(count)
    while True:
        for k in range(factored, count):
            for i in range(k + 1):
                column[i] = _dot(rows[active[k]], directions[i], n)
            column[k] += compliance[active[k]]
            _extend_cholesky(factor, column, k)
        for k in range(count):
            excess[k] = _dot(rows[active[k]], free, n) - bounds[active[k]]
        wanted = _cholesky_solve(factor, excess, count)
        share, blocking = 1.0, -1
        for k in range(count):
            present = multipliers[active[k]]
            if wanted[k] < 0 and present / (present - wanted[k]) < share:
                share, blocking = present / (present - wanted[k]), k
        for k in range(count):
            multipliers[active[k]] += share * (wanted[k] - multipliers[active[k]])
        if blocking < 0:
            return count
        multipliers[active[blocking]] = 0.0
        factored, count = blocking, count - 1
        for k in range(blocking, count):
            active[k] = active[k + 1]
            directions[k] = directions[k + 1]


@kernel
def _extend_cholesky(factor: Floats, row: Floats, k: int) -> None:
    """Fill row k of a lower Cholesky factor from row k of its matrix."""
    for i in range(k):
        factor[k, i] = (row[i] - _dot(factor[k], factor[i], i)) / factor[i, i]
    pivot = row[k] - _dot(factor[k], factor[k], k)
    factor[k, k] = np.sqrt(max(pivot, 1e-15 * row[k]))  # dependent rows leave only rounding


@kernel
def _cholesky_solve(factor: Floats, right: Floats, n: int) -> Floats:
    x = np.empty(n)
    for i in range(n):
        x[i] = (right[i] - _dot(factor[i], x, i)) / factor[i, i]
    for i in range(n - 1, -1, -1):
        x[i] /= factor[i, i]
        for k in range(i):
            x[k] -= factor[i, k] * x[i]
    return x


@kernel
def _dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total
