"""The compiled solver beside plain references."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from hcci.identify.control.solver import (
    OUTPUT_COMPLIANCE,
    Dynamics,
    Problem,
    corrected_plans,
    cost_of,
    quadratic_program,
    simulate,
    solve,
)

INTERPOLATION = np.array([[1, 0, 0], [0, 1, 0], [0, 0.5, 0.5], [0, 0, 1], [0, 0, 1]])


@pytest.fixture
def form(toy_model):
    return toy_model("neural").form


@pytest.fixture
def dynamics(form):
    columns, gains, scatter = np.array([2, 0]), np.array([2.0, 1.5]), np.array([0.02, 0.05])
    return Dynamics(form.hidden, form.weights, form.shares, columns, gains, INTERPOLATION, scatter)


@pytest.mark.parametrize("seed", range(20))
def test_a_quadratic_program_meets_the_conditions_of_optimality(seed):
    random = np.random.default_rng(seed)
    root, rows = random.normal(size=(12, 8)), random.normal(size=(40, 8))
    rows[-5:] = rows[:5]  # dependent rows, and often no point that keeps them all
    hessian, gradient, bounds = root.T @ root, random.normal(0, 20, 8), random.normal(1, 1, 40)
    compliance = 10.0 ** random.integers(-6, 0, 40)
    x, multipliers = quadratic_program(hessian, gradient, rows, bounds, compliance)
    np.testing.assert_allclose(hessian @ x + gradient + multipliers @ rows, 0, atol=1e-6)
    np.testing.assert_allclose(np.maximum(rows @ x - bounds, 0), compliance * multipliers, atol=1e-6)


def test_the_prediction_is_the_forms_and_so_are_its_derivatives(form, dynamics):
    inputs, plan = np.array([-0.7, 0.2, -1.0]), np.random.default_rng(0).random(6)

    def reference(plan):
        rows = np.tile(inputs, (5, 1))
        rows[:, dynamics.columns] += INTERPOLATION @ plan.reshape(3, 2) * dynamics.gains
        return (form.run(form.start[None], rows[None], np.empty((1, 0, 2)))[0] / dynamics.scatter).ravel()

    outputs, sensitivities = simulate(dynamics, form.initial, inputs, plan, True)
    np.testing.assert_allclose(outputs.ravel(), reference(plan), atol=1e-10)
    np.testing.assert_allclose(sensitivities.reshape(10, 6), approx_fprime(plan, reference), atol=1e-4)


def test_a_corrected_plan_is_near_the_one_that_is_solved_anew(form, dynamics):
    inputs, guess = np.array([-0.7, 0.2, -1.0]), np.full(6, 0.5)
    targets = simulate(dynamics, form.initial, inputs, guess, False)[0] + 5
    low, high = np.full(2, -np.inf), np.full(2, np.inf)
    prior = 100 * np.eye(6), -100 * guess, 0.0
    limit = np.eye(6), np.full(6, 0.6), np.full(6, 1e-10)
    problem = Problem(form.initial, inputs, targets, np.ones(2), low, high, *prior, *limit)
    best = solve(dynamics, problem, guess).plan
    state, shift = form.initial + 0.01, np.array([1.0, -1.0])
    (corrected,) = corrected_plans(dynamics, problem, best, state[None], shift[None])
    anew = solve(dynamics, problem._replace(state=state, targets=targets - shift), best).plan
    assert np.linalg.norm(corrected - anew) < 0.1 * np.linalg.norm(best - anew)


def test_the_plan_is_as_good_as_a_general_solvers(form, dynamics):
    state, inputs, guess = form.initial, np.array([-0.7, 0.2, -1.0]), np.full(6, 0.5)
    start, _ = simulate(dynamics, state, inputs, guess, False)
    low, high = np.full(2, -np.inf), np.array([np.inf, start[:, 1].max() + 2])
    rows, bounds = np.vstack([np.eye(6), -np.eye(6)]), np.r_[np.full(6, 0.7), np.zeros(6)]
    prior = 10 * np.eye(6), -10 * guess, 5 * guess @ guess
    targets = start + np.array([25, 15])
    problem = Problem(state, inputs, targets, np.ones(2), low, high, *prior, rows, bounds, np.full(12, 1e-10))

    def outputs(plan):
        return simulate(dynamics, state, inputs, plan, False)[0]

    def cost(plan):
        past_limit = np.sum(np.maximum(outputs(plan) - high, 0) ** 2) / OUTPUT_COMPLIANCE
        return (np.sum((outputs(plan) - targets) ** 2) + past_limit + 10 * np.sum((plan - guess) ** 2)) / 2

    best = minimize(lambda plan: cost(plan) / 100, guess, bounds=[(0, 0.7)] * 6)
    solution = solve(dynamics, problem, guess)
    assert cost_of(problem, guess, start) == pytest.approx(cost(guess))
    assert solution.cost == pytest.approx(100 * best.fun, rel=0.005)
    assert solution.multipliers[:12].any() and solution.multipliers[12:].any()
    assert solution.plan.max() < 0.7 + 1e-5
