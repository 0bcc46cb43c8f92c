"""One model over several operating points, and the reading options that a model keeps."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from hcci.identify import InputError, ModelSettings, Reading, fit, fit_map, identify_dynamics, predict_table

SIGNALS = {"inputs": ["fuel_mass", "ivo", "evc"], "outputs": ["ca50"], "model": "arx"}


@pytest.fixture
def at_speed(toy_log):
    def make(speed, seed):
        log = toy_log(600, seed)
        jitter = np.random.default_rng(seed).normal(0, 1, (2, 600))
        return log.assign(
            ca50=log.ca50 + speed / 100,
            speed=speed + 3 * jitter[0],
            intake_temp=50 + 0.3 * seed + 0.1 * jitter[1],
        )

    return make


@pytest.mark.parametrize("joined", [False, True])
def test_a_condition_that_differs_becomes_an_input(at_speed, joined):
    logs = [at_speed(2200, 0), at_speed(2800, 1)]
    result = identify_dynamics(pd.concat(logs) if joined else logs, ModelSettings(**SIGNALS))
    assert result.summary["added_inputs"] == ["speed"]
    assert np.bincount(result.test.data.record_numbers).tolist() == [120, 120]
    between = at_speed(2500, 2)
    assert (result.model.predict(between).ca50_predicted - between.ca50).mean() == pytest.approx(0, abs=0.3)


def test_conditions_that_agree_or_are_not_wanted_stay_out(at_speed):
    assert len(fit([at_speed(2500, 0), at_speed(2510, 1)], **SIGNALS).inputs) == 3
    assert len(fit([at_speed(2200, 0), at_speed(2800, 1)], add_conditions=False, **SIGNALS).inputs) == 3


def test_a_record_without_the_condition_is_refused(at_speed):
    logs = [at_speed(2200, 0), at_speed(2800, 1), at_speed(2500, 2).drop(columns="speed")]
    with pytest.raises(InputError, match=r"differ in speed, from 2200 to 2800.* has no speed"):
        fit(logs, **SIGNALS)


def test_pooled_maps_get_the_condition_too(at_speed):
    tables = [at_speed(2200, 0)[7::8], at_speed(2800, 1)[7::8]]
    assert fit_map(tables, **SIGNALS | {"model": "quadratic"}).inputs[-1].name == "speed"


@pytest.fixture
def run(hcci, tmp_path):
    pd.DataFrame({"fuel_mass": [9, 9.2], "ivo": 103, "evc": -100, "hold": 5}).to_csv("steps.csv", index=False)
    assert hcci("run", "simulated", "--sequence", "steps.csv", "--no-fit", "--out", "run").status == 0
    return tmp_path / "run"


def with_cycles(run, log):
    first = pd.read_csv(run / "cycles.csv").iloc[[-1] * len(log)].reset_index(drop=True)
    columns = {
        name: log[name.removesuffix(f"_{name[-1]}")].to_numpy()
        for name in first
        if name.removesuffix(f"_{name[-1]}") in log
    }
    first.assign(cycle=range(len(log)), **columns).to_csv(run / "cycles.csv", index=False)


def test_a_campaign_is_tested_at_each_of_its_points(run, at_speed):
    log = pd.concat([at_speed(2200, 0), at_speed(2800, 1)])
    with_cycles(run, log.assign(ca50=log.ca50 - 22))
    config = yaml.safe_load((run / "config.yaml").read_text("utf-8"))
    config["operating_points"] = [{"speed": 2200}, {"speed": 2800, "safe_point": {"evc": -98}}]
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    result = identify_dynamics(run, ModelSettings(**SIGNALS))
    assert result.summary["added_inputs"] == ["speed"]
    assert result.sources.record_names == [f"{run}, speed 2200", f"{run}, speed 2800"]
    assert np.bincount(result.test.data.record_numbers).tolist() == [120, 120]


def test_a_model_of_several_runs_keeps_the_slowest_rate(run, toy_log):
    with_cycles(run, toy_log(400))
    runs = run, shutil.copytree(run, run.with_name("other"))
    for folder, rate in zip(runs, (2.0, 5.0), strict=True):
        config = yaml.safe_load((folder / "config.yaml").read_text("utf-8"))
        config["actuators"]["evc"]["rate"] = rate
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert fit(runs, **SIGNALS).data_options.rates["evc"] == 2


def test_a_run_folder_takes_reading_options_or_refuses_them(run, toy_log, hcci):
    log = toy_log(600)
    log.loc[100, "ivo"] = 104.25
    with_cycles(run, log)
    options = "fit", run, "--model", "arx", "--inputs", "fuel_mass,ivo,evc", "--json"
    assert hcci(*options, "--missing", 104.25).json["rows"]["empty_inputs"] == 1
    assert "phasing" in hcci(*options, "--column", "phasing=ca50", "--outputs", "phasing").json["scores"]
    assert "no column 'IMEP'" in hcci(*options, "--column", "nmep=IMEP").mistake
    assert "--separator has no effect on a run folder" in hcci(*options, "--separator", ";").mistake


def test_a_model_reads_its_own_kind_of_file_and_a_plain_one(toy_log, tmp_path):
    log = toy_log(400)
    log.to_csv(tmp_path / "bench.csv", index=False, sep=";", decimal=",", encoding="utf-16-le")
    log.to_csv(tmp_path / "plain.csv", index=False)
    model = fit(tmp_path / "bench.csv", reading=Reading(encoding="utf-16-le", decimal=","), **SIGNALS)
    for name in ("bench.csv", "plain.csv"):
        assert predict_table(model, tmp_path / name).ca50_predicted[10:].to_numpy() == pytest.approx(
            model.predict(log).ca50_predicted[10:]
        )
    with pytest.raises(InputError, match="--sheet has no effect on a text table"):
        predict_table(model, tmp_path / "plain.csv", Reading(sheet="Data"))
