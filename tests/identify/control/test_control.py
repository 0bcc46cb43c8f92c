"""Stepping, roll-outs and linearization agree with a model's free run."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from hcci.identify import InputError, Stepper, linearize, to_casadi

INPUTS, OUTPUTS = ["fuel_mass", "ivo", "evc"], ["nmep", "ca50"]
POINT = {"fuel_mass": 9.0, "ivo": 100.0, "evc": -95.0}


@pytest.fixture(params=["arx", "neural", "svr"])
def model(request, toy_model):
    return replace(toy_model(request.param), delays=(0, 2))


def test_steps_after_a_warm_up_are_the_free_run(model, toy_log):
    log, stepper = toy_log(60, seed=1), Stepper(model)
    stepper.warm_up(log[INPUTS][:10], log[OUTPUTS][:10])
    steps = [list(stepper.step(row).values()) for row in log[INPUTS][10:].to_dict("records")]
    np.testing.assert_allclose(steps, model.predict(log)[10:], atol=1e-10)


def test_roll_outs_are_what_steps_would_give_and_leave_the_state(model):
    stepper, fuel = Stepper(model), np.random.default_rng(0).uniform(8, 11, (7, 12))
    stepper.step(POINT)
    outputs = stepper.roll_out({"fuel_mass": fuel, "evc": -100})
    steps = [stepper.step({"fuel_mass": value, "evc": -100})["ca50"] for value in fuel[4]]
    np.testing.assert_allclose(outputs["ca50"][4], steps, atol=1e-10)


def test_the_linear_system_follows_small_moves(model):
    system, stepper = linearize(model, POINT, cycle_time=0.048), Stepper(model)
    rest = list(stepper.settle(POINT).values())
    moves = np.random.default_rng(0).normal(0, 1e-3, (40, 3))
    levels = np.add(moves, list(POINT.values()))
    moved = [list(stepper.step(dict(zip(POINT, row, strict=True))).values()) for row in levels]
    assert system.dt == 0.048
    np.testing.assert_allclose(signal.dlsim(system, moves)[1], np.subtract(moved, rest), atol=2e-6)


def test_a_wrong_input_is_refused_and_changes_nothing(toy_model):
    stepper = Stepper(toy_model("arx"))
    with pytest.raises(InputError, match="Did you mean 'fuel_mass'"):
        stepper.step({"fuel": 9})
    with pytest.raises(InputError, match="empty or infinite"):
        stepper.step({"fuel_mass": np.nan})
    assert stepper.step(POINT) == Stepper(toy_model("arx")).step(POINT)


def test_steps_with_measurements_are_the_one_step_predictions(model, toy_log):
    model, log = replace(model, delays=(0, 0)), toy_log(60, seed=1)
    log.loc[20, "ca50"] = np.nan
    stepper = Stepper(model)
    stepper.warm_up(log[INPUTS][:10], log[OUTPUTS][:10])
    steps = [list(stepper.step(dict(row[INPUTS]), dict(row)).values()) for _, row in log[10:].iterrows()]
    expected = model.run(log[INPUTS].to_numpy(), log[OUTPUTS].to_numpy(), [slice(0, 60)], one_step=True)
    np.testing.assert_allclose(steps, expected[10:], atol=1e-10)
    with pytest.raises(InputError, match="Did you mean 'ca50'"):
        stepper.step(POINT, measured={"nmep": 2.7, "ca_50": 6})


def test_the_minimal_system_answers_as_the_full_one_does(model):
    full, minimal = linearize(model, POINT), linearize(model, POINT, minimal=True)
    moves = np.random.default_rng(0).normal(0, [0.1, 1, 1], (300, 3))
    expected = signal.dlsim(full, moves)[1]
    assert len(minimal.A) < len(full.A)
    assert (minimal.input_names, minimal.output_names) == (INPUTS, OUTPUTS)
    assert (
        np.abs(signal.dlsim(minimal, moves)[1] - expected).max(axis=0) < 0.01 * expected.std(axis=0)
    ).all()
    assert np.abs(np.linalg.eigvals(minimal.A - minimal.observer_gain @ minimal.C)).max() < 1


def test_the_observer_gain_predicts_as_the_model_does(toy_model):
    model = toy_model("arx")
    system, stepper = linearize(model, POINT, minimal=True), Stepper(model)
    rest = np.array(list(stepper.settle(POINT).values()))
    state = np.zeros(len(system.A))
    for deviation in np.random.default_rng(0).normal(0, model.noise, (30, 2)):
        predicted = stepper.step(POINT, measured=dict(zip(OUTPUTS, rest + deviation, strict=True)))
        error = list(predicted.values()) - rest - system.C @ state
        assert (np.abs(error) < 0.02 * np.array(model.noise)).all()
        state = system.A @ state + system.observer_gain @ (deviation - system.C @ state)
    assert np.abs(system.C @ state / model.noise).max() > 0.05


@pytest.mark.parametrize("measured", [False, True])
def test_the_casadi_function_is_the_stepper(model, toy_log, measured):
    log, stepper, step = toy_log(100, seed=1), Stepper(model), to_casadi(model, measured=measured)
    log.loc[20, "nmep"] = np.nan
    state = stepper.state
    for _, row in log.iterrows():
        state, outputs = step(state, row[INPUTS].to_numpy(), *[row[OUTPUTS].to_numpy()][:measured])
        expected = stepper.step(dict(row[INPUTS]), dict(row[OUTPUTS]) if measured else None)
        np.testing.assert_allclose(outputs.full().ravel(), list(expected.values()), rtol=0, atol=1e-9)
