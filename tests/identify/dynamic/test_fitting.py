"""From tables to a scored model: delays, splits, gaps, filters and the choice of family."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from hcci.identify import (
    InputError,
    ModelSettings,
    fit,
    identify_dynamics,
    load_model,
    predict_table,
    write_fit,
)
from hcci.identify.dataset.records import Record, lagged_regressors
from hcci.identify.dynamic import selection
from hcci.identify.dynamic.diagnostics import noise_floor
from hcci.identify.dynamic.family import Fitted
from hcci.identify.dynamic.linear import arx

SIGNALS = {"inputs": ("fuel_mass", "ivo", "evc"), "outputs": ("nmep", "ca50")}


def identified(data, *, test=(), rows=None, test_rows=None, **settings):
    settings = ModelSettings(**{**SIGNALS, "model": "arx", **settings})
    return identify_dynamics(data, settings, test=test, rows=rows, test_rows=test_rows)


@pytest.mark.parametrize("delay", [0, 1, 3, 9])
def test_each_outputs_delay_is_found(toy_log, delay):
    assert identified(toy_log(1500, delay=delay)).summary["delays"] == {"nmep": 0, "ca50": delay}


def test_a_weaker_but_earlier_effect_keeps_the_earlier_lag(toy_log):
    log = toy_log(1500, delay=3)
    log["ca50"] += 0.5 * log["fuel_mass"].shift(1).bfill()
    assert identified(log).model.delays == (0, 1)


def test_a_given_delay_holds_for_every_output(toy_log):
    assert identified(toy_log(400, delay=3), delay=1).model.delays == (1, 1)


def test_the_delay_of_a_real_engines_log_is_found(shared_data):
    inputs = ("mabx_DOImain", "mabx_P2M", "mabx_SOImain", "mabx_DOI_H2")
    outputs = ("fpga_lastCycle_IMEP", "fpga_lastCycle_agMFB50")
    path = shared_data / "alberta-h2df" / "test_502.csv"
    assert identified(path, inputs=inputs, outputs=outputs, rows="200:20000").model.delays == (1, 1)


@pytest.mark.parametrize("family", ["arx", "subspace"])
def test_a_linear_system_is_recovered(family):
    levels = np.random.default_rng(0).normal(size=600)
    log = pd.DataFrame({"u": levels, "y": 5 + lfilter([0.5, 0.2], [1, -1.2, 0.5], levels)})
    scores = identified(log, inputs=["u"], outputs=["y"], model=family).summary["scores"]["y"]
    assert scores["free_run_rmse"] < 0.01 * scores["spread"]


def test_the_test_rows_have_no_part_in_the_model_and_a_seed_repeats_it(toy_log):
    log = toy_log(300)
    first = fit(log, **SIGNALS, test_rows="240:")
    log[240:] = 3 * toy_log(300, seed=5)[240:]
    second = fit(log, **SIGNALS, test_rows="240:")
    pd.testing.assert_frame_equal(first.predict(log, details=True), second.predict(log, details=True))


def test_scores_are_those_of_predict_on_the_test_rows(toy_log):
    log = toy_log(500, delay=2)
    result = identified(log, rows="20:300", test_rows="350:450")
    errors = log["ca50"][350:450] - result.model.predict(log[350:450])["ca50_predicted"]
    score = result.summary["scores"]["ca50"]
    assert (result.summary["rows"]["training"], score["scored_rows"]) == (280, 90)
    assert score["free_run_rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    assert score["one_step_rmse"] < score["free_run_rmse"]


def test_the_noise_floor_and_the_intervals_are_right(toy_log):
    score = identified(toy_log(3000), test=toy_log(3000, seed=1)).summary["scores"]["nmep"]
    assert score["noise_floor"] == pytest.approx(0.01, rel=0.1)
    assert score["interval_coverage"] == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(("jitter", "floor"), [(0.03, 0.01), (0.5, np.nan)])
def test_a_drifting_input_counts_as_held_but_an_excited_one_does_not(jitter, floor):
    random = np.random.default_rng(0)
    actuator = np.repeat(random.uniform(-1, 1, 30), 20)
    temperature = np.linspace(-1, 1, 600) + random.normal(0, jitter, 600)
    found = noise_floor(np.column_stack([actuator, temperature]), random.normal(0, 0.01, (600, 1)))
    assert found == pytest.approx([floor], rel=0.15, nan_ok=True)


def test_gaps_and_empty_outputs_are_counted(toy_log):
    log = toy_log(500)
    log["Cycle"] = log.index + 7 * (log.index >= 200)
    log.loc[100:102, "evc"] = np.nan
    log.loc[[50, 450], "ca50"] = np.nan
    summary = identified(log).summary
    assert [summary["rows"][key] for key in ("gaps", "empty_inputs", "empty_outputs")] == [2, 3, 2]
    assert summary["scores"]["nmep"]["scored_rows"] == summary["scores"]["ca50"]["scored_rows"] + 1


def test_no_regressor_reaches_across_an_empty_output_or_into_another_record():
    numbers = np.arange(10.0)[:, None]
    whole = Record(numbers, np.where(numbers == 3, np.nan, numbers))
    assert lagged_regressors([whole[:7], whole[7:]], 2)[1].ravel().tolist() == [2, 6, 9]


def test_a_table_is_cleaned_only_by_the_users_rules(toy_log):
    log = toy_log(500).assign(mode="Run")
    log.loc[[60, 460], "ca50"] = 40
    log.loc[200:204, "mode"] = "idle"
    assert identified(log).summary["rows"]["left_out"] == 0
    result = identified(log, keep=["CA50 <= 21", "mode==run"], drop_after=2)
    assert (result.summary["rows"]["left_out"], result.summary["rows"]["gaps"]) == (13, 0)
    assert result.summary["scores"]["ca50"]["rows_left_out"] == 3
    assert result.model.outputs[1].maximum < 21
    assert np.isfinite(result.test.free_run[10:]).all()


def test_tables_in_other_units_are_converted_to_those_of_the_first(toy_log):
    first, second = toy_log(300), toy_log(300, seed=1)
    expected = identified([first, second]).summary["scores"]["nmep"]["free_run_rmse"]
    second["nmep"] *= 100
    second.attrs["units"]["nmep"] = "kPa"
    assert identified([first, second]).summary["scores"]["nmep"]["free_run_rmse"] == pytest.approx(expected)


def test_inputs_that_were_too_little_excited_are_named(toy_log):
    log = toy_log(400).assign(speed=2500.0, warming=np.arange(400.0), twin=lambda log: 2 * log["ivo"])
    summary = identified(log, inputs=(*SIGNALS["inputs"], "speed", "warming", "twin")).summary
    assert [weak["name"] for weak in summary["weak_inputs"]] == ["ivo", "speed", "warming", "twin"]


def test_a_diverging_model_is_never_chosen(toy_log, monkeypatch):
    search = arx.search_arx

    def with_a_runaway_state(task):
        candidate = search(task)
        weights = candidate.form.weights.copy()
        weights[0, 0, 0] += 1.5
        return replace(candidate, form=replace(candidate.form, weights=weights))

    monkeypatch.setitem(selection.FAMILIES, "arx", with_a_runaway_state)
    monkeypatch.setattr(selection, "SMOOTH_MODELS", ("arx", "subspace"))
    summary = identified(toy_log(400), model="auto", smooth=True).summary
    assert summary["model"] == "subspace" and "diverges" in summary["ranking"][1]["problem"]


def test_a_retraining_that_goes_wrong_is_undone(toy_log, monkeypatch):
    search = arx.search_arx

    def with_a_faulty_retraining(task):
        candidate = search(task)
        faulty = Fitted(replace(candidate.form, weights=candidate.form.weights / 2))
        return replace(candidate, refit=lambda: faulty)

    sound = identified(toy_log(400)).test.scores()["nmep"]["free_run_rmse"]
    monkeypatch.setitem(selection.FAMILIES, "arx", with_a_faulty_retraining)
    assert identified(toy_log(400)).test.scores()["nmep"]["free_run_rmse"] < 1.2 * sound


def test_a_written_fit_is_replaced_only_when_asked(toy_log, tmp_path):
    write_fit(identified(toy_log(300)), tmp_path)
    second = identified(toy_log(300), model="subspace")
    with pytest.raises(InputError, match="overwrite"):
        write_fit(second, tmp_path)
    assert load_model(tmp_path).family == "arx"
    write_fit(second, tmp_path, overwrite=True)
    assert load_model(tmp_path).family == "subspace"


def test_a_prediction_takes_its_own_warm_up(toy_log, toy_model):
    predicted = predict_table(toy_model("arx"), toy_log(100), warmup=3)
    assert predicted.attrs["summary"]["predicted_rows"] == 97
