"""The neural family's derivatives against differences of a NumPy simulation, and what its training gains."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from hcci.identify import fit
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.linear.subspace import realize
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.neural import search
from hcci.identify.dynamic.neural.initialization import random_start
from hcci.identify.dynamic.neural.jacobian import (
    SKETCH_ROWS,
    StackedRecords,
    linearize,
    parameters,
    simulate,
    with_parameters,
)
from hcci.identify.dynamic.neural.levenberg_marquardt import levenberg_marquardt
from hcci.identify.dynamic.neural.multistability import is_multistable
from hcci.identify.dynamic.neural.noise_model import DRIFT_POLE, NoiseModel
from hcci.identify.dynamic.stability import strays
from hcci.identify.dynamic.state_space import StateSpace, average


def random_member(random, nx, units):
    shapes = (1, units, nx + 3), (1, nx + 2, nx + 3 + units), (1, nx, 2), (1, nx)
    return StateSpace(*(0.25 * random.normal(size=shape) for shape in shapes))


def reference(member, rows):
    outputs, nx = [], len(member.start)
    for inputs, measured, starts in zip(rows.inputs, rows.measured, rows.starts, strict=True):
        if starts:
            state = member.start
        z = np.r_[state, inputs, 1]
        state, output = np.split(member.weights[0] @ np.r_[z, np.tanh(member.hidden[0] @ z)], [nx])
        state = state + member.observer[0] @ np.nan_to_num(measured - output)
        outputs.append(output)
    return np.array(outputs)


def test_the_normal_equations_are_those_of_the_innovations():
    random = np.random.default_rng(0)
    member = random_member(random, 2, 3)
    rows = StackedRecords.of([Record(*random.normal(size=(2, length, 2))) for length in (25, 15)], warmup=4)
    np.testing.assert_allclose(simulate(member, rows), reference(member, rows), atol=1e-12)
    weights, errors, vector = random.random((40, 2)), random.normal(size=(40, 2)), parameters(member)
    weights *= np.isfinite(rows.targets)
    moved = [reference(with_parameters(member, vector + nudge), rows) for nudge in 1e-7 * np.eye(len(vector))]
    derivatives = (np.array(moved) - reference(member, rows)) / 1e-7
    jacobian = lfilter([1, -DRIFT_POLE], [1, 0.1 - DRIFT_POLE], derivatives, axis=1).reshape(len(vector), -1)
    sketch, gradient = linearize(member, rows, weights, errors, np.full((40, 2), 0.1), len(vector))
    np.testing.assert_allclose(sketch.T @ sketch, jacobian * weights.ravel() @ jacobian.T, atol=1e-3)
    np.testing.assert_allclose(gradient, jacobian @ (weights * errors).ravel(), atol=1e-3)


def test_the_sketch_of_a_long_log_keeps_inner_products_and_a_lone_large_row():
    random = np.random.default_rng(0)
    rows = StackedRecords.of([Record(*random.normal(size=(2, 50_000, 2)))], warmup=0)
    wave, spike = np.sin(np.arange(100_000) / 500).reshape(-1, 2), np.zeros((50_000, 2))
    spike[12_345, 1] = 1
    assert len(rows.sketch(wave)) <= SKETCH_ROWS
    assert rows.sketch(wave) @ rows.sketch(wave) == pytest.approx((wave**2).sum(), rel=0.1)
    assert rows.sketch(spike) @ rows.sketch(spike) == 1


def test_an_average_of_unlike_members_runs_as_their_mean():
    random = np.random.default_rng(1)
    members = [random_member(random, 2, 4), random_member(random, 3, 1)]
    record = Record(*random.normal(size=(2, 30, 2)))
    ensemble = average(members)
    outputs, _ = ensemble.run(ensemble.start[None], record.inputs[None], record.outputs[None, :5])
    expected = np.mean([reference(member, StackedRecords.of([record], 5)) for member in members], axis=0)
    np.testing.assert_allclose(outputs[0], expected, atol=1e-12)


def test_the_noise_model_follows_a_drift_and_leaves_white_noise_alone():
    random = np.random.default_rng(2)
    errors = random.normal(size=(5000, 2))
    errors[:, 1] += 3 * np.sin(np.arange(5000) / 400)
    errors[100:120] = np.nan
    noise = NoiseModel.of(errors)
    assert not noise.gains[:, 0].any() and not noise.row_weights[100:120].any()
    assert noise.spread == pytest.approx([1, 1], abs=0.1)


def test_the_linear_part_stays_stable_even_on_an_unstable_system():
    inputs = np.random.default_rng(3).uniform(-1, 1, (200, 1))
    outputs = lfilter([0.01], [1, -1.02], inputs + 0.2, axis=0)
    rows = StackedRecords.of([Record(inputs, outputs / outputs.max())], 0)
    member = levenberg_marquardt(
        random_start(None, (0.95,), 3, rows, np.random.default_rng(0)), rows, 60
    ).member
    assert rms(rows.targets - simulate(member, rows)) < 0.02
    assert abs(member.weights[0, 0, 0]) < 1


def test_noise_on_the_outputs_does_not_bias_the_neural_model():
    random = np.random.default_rng(4)
    levels = np.repeat(random.uniform(-1, 1, 200), 6)
    truth = lfilter([0.3], [1, -0.7], np.sin(2.5 * levels))
    log = pd.DataFrame({"u": levels, "y": truth + random.normal(0, 0.1, len(truth))})
    log.loc[::2, "y"] = np.nan  # which leaves no row for a NARX or subspace fit
    model = fit(log[:1000], inputs=["u"], outputs=["y"])
    assert model.family == "neural"
    assert rms(model.predict(log[1000:])["y_predicted"].to_numpy() - truth[1000:]) < 0.04


def switch(pole, feedback):
    """x_next = pole x + (1 - pole) u + feedback (1 + tanh(10 (x - 1.2))) / 2, and y = x."""
    weights = [[pole, 1 - pole, feedback / 2, feedback / 2], [1, 0, 0, 0]]
    return StateSpace(
        np.array([[[10.0, 0, -12]]]), np.array([weights]), np.zeros((1, 1, 1)), np.zeros((1, 1))
    )


@pytest.mark.parametrize(
    ("pole", "feedback", "multistable"), [(0.5, 0, False), (0.999, 0, False), (0.5, 2, True)]
)
def test_a_resting_point_that_the_log_never_reaches_is_found_and_slowness_is_none(
    pole, feedback, multistable
):
    inputs = np.repeat(np.random.default_rng(5).uniform(-0.8, 0.8, (10, 1)), 300, axis=0)
    records, member = [Record(inputs, inputs)], switch(pole, feedback)
    assert abs(simulate(member, StackedRecords.of(records, 0))).max() < 0.81
    assert is_multistable(member, records) == multistable


def test_a_multistable_member_is_not_in_the_model(toy_log, monkeypatch):
    monkeypatch.setattr(search, "is_multistable", lambda member, records: len(member.start) != 2)
    model = fit(toy_log(600), inputs=["fuel_mass", "ivo", "evc"], outputs=["ca50"], model="neural")
    assert model.form.initial.shape[1] == 2


def test_a_member_that_errs_only_beyond_the_log_is_a_stray():
    inputs = np.repeat(np.random.default_rng(5).uniform(-0.8, 0.8, (50, 1)), 20, axis=0)
    records = [Record(inputs, inputs)]
    members = [switch(0.48, 0), switch(0.5, 0.5), switch(0.51, 0), switch(0.53, 0)]
    in_the_log = [simulate(member, StackedRecords.of(records, 0)) for member in members]
    assert abs(in_the_log[1] - in_the_log[2]).max() < 0.02
    assert strays(members, records).tolist() == [False, True, False, False]


def test_a_start_from_a_resonant_linear_model_survives_a_long_warm_up():
    inputs = np.random.default_rng(6).normal(0, 0.3, (2000, 1))
    records = [Record(inputs, lfilter([0, 0.3], [1, -1.5, 0.93], inputs, axis=0))]
    rows = StackedRecords.of(records, 50)
    for linear in realize(records, 10)[1:5]:
        start = random_start(linear, (0.98,), 8, rows, np.random.default_rng(0))
        assert rms(rows.targets - simulate(start.member, rows)) < 0.3 * records[0].outputs.std()
