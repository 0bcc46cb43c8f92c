"""What every family of dynamic models must do."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hcci.identify import InputError, fit, load_model
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.settings import MODELS

INPUTS, OUTPUTS = ["fuel_mass", "ivo", "evc"], ["nmep", "ca50"]


@pytest.fixture(params=[name for name in MODELS if name != "auto"])
def model(request, toy_model):
    return toy_model(request.param, delay=2)


@pytest.fixture
def log(toy_log):
    return toy_log(200, seed=1, delay=2)


def test_a_free_run_follows_new_data_row_for_row(model, log):
    predicted = model.predict(log)
    assert model.delays == (0, 2)
    assert list(predicted) == ["nmep_predicted", "ca50_predicted"]
    assert predicted[:10].isna().all(axis=None) and predicted[10:].notna().all(axis=None)
    assert (rms(log[OUTPUTS].to_numpy() - predicted.to_numpy()) < 0.25 * log[OUTPUTS].std()).all()


def test_outputs_are_read_in_the_warm_up_only(model, log):
    blind = log.copy()
    blind.loc[10:, OUTPUTS] = np.nan
    pd.testing.assert_frame_equal(model.predict(blind), model.predict(log))
    blind.loc[9, OUTPUTS] += 1
    assert not model.predict(blind).equals(model.predict(log))


def test_it_runs_without_any_output_column(model, log):
    errors = model.predict(log[INPUTS])["ca50_predicted"] - log["ca50"]
    assert rms(errors.to_numpy()[30:]) < 0.25 * log["ca50"].std()


def test_no_prediction_depends_on_a_later_input(model, log):
    changed = log.copy()
    changed.loc[100:, "evc"] += 3
    same = (model.predict(changed) == model.predict(log))[10:]
    assert same.loc[:99, "nmep_predicted"].all() and same.loc[:101, "ca50_predicted"].all()
    assert not same.loc[102, "ca50_predicted"]


@pytest.mark.parametrize("gap", ["empty input", "jump in the counter"])
def test_a_gap_starts_a_new_record(model, log, gap):
    if gap == "empty input":
        log.loc[99, "ivo"] = np.nan
    else:
        log["cycle"] = log.index + 5 * (log.index >= 100)
    pd.testing.assert_frame_equal(model.predict(log)[100:], model.predict(log[100:]))


def test_stepping_in_pieces_and_batches_gives_the_free_run(model, log):
    inputs, outputs = log[INPUTS].to_numpy(), log[OUTPUTS].to_numpy()
    states = np.tile(model.initial_state(inputs[:10], outputs[:10]), (2, 1))
    first, states = model.simulate(states, np.tile(inputs[10:11], (2, 1, 1)))
    rest, _ = model.simulate(states, np.tile(inputs[11:], (2, 1, 1)))
    for run in np.concatenate([first, rest], axis=1):
        np.testing.assert_allclose(run, model.predict(log)[10:], atol=1e-9)


def test_details_mark_rows_outside_the_training_range(model, log):
    log.loc[150, "fuel_mass"] = 12
    details = model.predict(log, details=True)
    assert details.loc[150, "outside_training_range"] and details["outside_training_range"].mean() < 0.3


def test_the_intervals_hold_95_percent_of_new_data(model, toy_log):
    if model.family in ("trees", "mlp"):  # which are for longer logs than that of the fixture
        model = fit(toy_log(3000, delay=2), inputs=INPUTS, outputs=OUTPUTS, model=model.family)
    log = toy_log(5000, seed=1, delay=2)
    details = model.predict(log, details=True)
    scored = details["ca50_predicted"].notna() & ~details["outside_training_range"]
    # The paper's search tunes on the one validation block that also sets its interval, so that is narrow.
    lowest = 0.85 if model.family == "paper" else 0.9
    for name in OUTPUTS:
        coverage = log[name].between(details[f"{name}_lower"], details[f"{name}_upper"])[scored].mean()
        assert lowest < coverage < 0.99


def test_a_saved_model_predicts_the_same(model, log, tmp_path):
    model.save(tmp_path)
    loaded = load_model(tmp_path)
    pd.testing.assert_frame_equal(loaded.predict(log, details=True), model.predict(log, details=True))
    assert replace(loaded, form=None) == replace(model, form=None)
    np.testing.assert_equal(loaded.steady_evidence.model_dump(), model.steady_evidence.model_dump())


def test_a_saved_model_is_replaced_only_when_asked(model, tmp_path):
    model.save(tmp_path)
    other = replace(model, warmup=3)
    with pytest.raises(InputError, match="overwrite"):
        other.save(tmp_path)
    assert load_model(tmp_path).warmup == model.warmup
    other.save(tmp_path, overwrite=True)
    assert load_model(tmp_path).warmup == 3


@pytest.mark.parametrize("key", ["inputs", "outputs", "delays", "form", "intervals"])
def test_a_model_with_a_part_missing_is_refused(model, tmp_path, key):
    path = tmp_path / "model.json"
    model.save(path)
    body = json.loads(path.read_text())
    body[key] = {} if key == "form" else body[key][:-1]
    path.write_text(json.dumps(body))
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


def test_steps_with_measurements_give_the_one_step_predictions(model, log):
    model = replace(model, delays=(0, 0))
    inputs, outputs = log[INPUTS].to_numpy(), log[OUTPUTS].to_numpy()
    expected = model.run(inputs, outputs, [slice(None)], one_step=True)
    state = model.initial_state(inputs[:10], outputs[:10])
    for row in range(10, 30):
        predicted, state = model.step(state, inputs[row], outputs[row])
        np.testing.assert_allclose(predicted, expected[row], atol=1e-9)


def test_the_steady_state_is_where_a_long_hold_ends(model, log):
    points = log[INPUTS].to_numpy()[::50]
    states = np.tile(model.initial_state(points[:1], np.full((1, 2), np.nan)), (len(points), 1))
    held, _ = model.simulate(states, np.repeat(points[:, None], 15_000, axis=1))
    np.testing.assert_allclose(model.steady_state(points), held[:, -1], atol=1e-4)
