"""Bad values through each command that reads data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hcci.identify import fit, load_model

SIGNALS = {"inputs": ["fuel_mass", "ivo", "evc"], "outputs": ["nmep", "ca50"], "model": "arx"}
MAP = "map", "points.csv", "--inputs", "speed,load,spark", "--outputs", "bsfc,nox", "--model", "gp"


@pytest.fixture
def evc_gain(engine_cycles, gains):
    return pytest.approx(gains(fit(engine_cycles, **SIGNALS))[2, 1], rel=0.05)


@pytest.fixture
def points():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        random.uniform([1000, 1, 5], [4000, 7, 40], (80, 3)), columns=["speed", "load", "spark"]
    )
    table["bsfc"] = 250 + 150 / table.load + 0.1 * (table.spark - 15 - table.speed / 250) ** 2
    table["bsfc"] += random.normal(0, 0.3, 80)
    table["nox"] = 1 + 0.4 * table.load + 0.1 * table.spark + random.normal(0, 0.02, 80)
    return table


def test_a_sentinel_is_named_and_leaves_the_gain(engine_log, fit_file, gains, evc_gain):
    engine_log.loc[700, "evc"] = 65535
    assert "evc is 65535, far outside its range, on row 700" in fit_file(engine_log).stdout
    assert gains(load_model("model"))[2, 1] == evc_gain
    [finding] = json.loads(Path("model/summary.json").read_text())["screening"]
    assert (finding["signal"], finding["rows"]) == ("evc", [[700, 700]])
    assert "Values that cannot be measurements" in Path("model/report.html").read_text("utf-8")
    assert fit_file(engine_log, "--no-screen", "--json").json["screening"] == []
    assert load_model("model").inputs[2].maximum == 65535


def test_a_frozen_output_is_named_and_leaves_the_gain(engine_log, fit_file, gains):
    expected = gains(fit(engine_log.assign(ca50=engine_log.ca50.drop(range(601, 1800))), **SIGNALS))
    engine_log.loc[600:1799, "ca50"] = engine_log.ca50[600]
    assert "ca50 is frozen on rows 601 to 1799" in fit_file(engine_log).stdout
    assert gains(load_model("model")) == pytest.approx(expected)


def test_a_channel_that_ended_is_not_held(engine_log, hcci, gains):
    asammdf = pytest.importorskip("asammdf")
    cycles, ticks = 0.048 * np.arange(3000) + 0.04, 0.01 * np.arange(14_396)
    with asammdf.MDF() as file:
        for name, count in (("evc", 7000), ("fuel_mass", None), ("ivo", None)):
            values = engine_log[name].to_numpy()[(ticks[:count] / 0.048).astype(int)]
            file.append(asammdf.Signal(values, ticks[:count], name=name))
        file.append(
            [asammdf.Signal(engine_log[name].to_numpy(), cycles, name=name) for name in ("nmep", "ca50")]
        )
        file.save("dead.mf4")
    signals = "--inputs", "fuel_mass,ivo,evc", "--outputs", "nmep,ca50"
    [finding] = hcci("fit", "dead.mf4", *signals, "--model", "arx", "--out", "model", "--json").json[
        "screening"
    ]
    assert (finding["signal"], finding["kind"]) == ("evc", "ended")
    assert finding["rows"][0] == pytest.approx([1458, 2999], abs=2)
    expected = gains(fit(engine_log[:1458], **SIGNALS))
    assert gains(load_model("model"))[2, 1] == pytest.approx(expected[2, 1], rel=0.05)


def test_the_model_remembers_what_is_missing(engine_log, fit_file, hcci):
    engine_log.loc[700, "evc"] = 65535
    fitted = fit_file(engine_log, "--missing", 65535, "--no-screen", "--json").json
    predicted = hcci("predict", "model", "log.csv", "--out", "out.csv", "--json").json
    assert predicted["scores"]["ca50"]["rmse"] < 1.2 * fitted["scores"]["ca50"]["free_run_rmse"]
    assert np.isnan(load_model("model").predict(engine_log).ca50_predicted[700])


@pytest.mark.parametrize(("spike", "options"), [(65535, ()), (65535, ("--no-screen",)), (14, ())])
def test_each_row_that_a_spike_spoils_is_empty_or_flagged(engine_log, fit_file, hcci, spike, options):
    fit_file(engine_log)
    model = load_model("model")
    expected = model.predict(engine_log).nmep_predicted
    engine_log.loc[300, "fuel_mass"] = spike
    engine_log.to_csv("spike.csv", index=False)
    assert hcci("predict", "model", "spike.csv", "--out", "out.csv", *options).status == 0
    out = pd.read_csv("out.csv")
    trusted = out.nmep_predicted.notna() & ~out.outside_training_range
    assert not trusted[300]
    assert trusted.mean() > 0.5
    assert abs(out.nmep_predicted - expected)[trusted].max() < model.noise[0]


def test_a_sentinel_does_not_widen_a_map(points, hcci):
    points.loc[17, "spark"] = -999
    points.to_csv("points.csv", index=False)
    assert "spark is -999" in hcci(*MAP, "--out", "map").stdout
    [setting] = hcci("optimize", "map", "--minimize", "nox", "--json").json["settings"]
    assert 5 <= setting["spark"] <= 40
    assert np.isnan(load_model("map").predict(points).nox_predicted[17])


def test_zeros_do_not_move_an_optimum_and_a_poor_map_gives_no_tables(points, hcci):
    points.loc[[17, 30], "bsfc"] = 0
    points.to_csv("points.csv", index=False)
    goals = "--minimize", "bsfc", "--grid", "speed=1500:3500:3", "--at", "load=4", "--json"
    assert "bsfc is 0, far outside its range, on rows 17, 30" in hcci(*MAP, "--out", "map").stdout
    settings = hcci("optimize", "map", *goals).json["settings"]
    assert [cell["spark"] for cell in settings] == pytest.approx([21, 25, 29], abs=1)

    assert "That is poor" in hcci(*MAP, "--no-screen", "--out", "poor").stdout
    assert "The model of bsfc is poor" in hcci("optimize", "poor", *goals).mistake
    assert hcci("optimize", "poor", *goals, "--allow-poor").status == 0
    assert hcci("optimize", "poor", "--minimize", "nox").status == 0
