"""Stepping, roll-outs and linearization agree with a model's free run."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from hcci.identify import InputError, Stepper, linearize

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
