"""Logs that were sampled in time, out of order, or with the cylinders in turn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hcci.identify import InputError, export_model, fit, linearize, load_model

SIGNALS = {"inputs": ["fuel_mass", "ivo", "evc"], "outputs": ["nmep", "ca50"], "model": "arx"}


def sampled(log, step, rows=None):
    time = np.arange(0, 0.048 * len(log) - step, step)[:rows]
    return log.iloc[(time / 0.048 + 1e-9).astype(int)].reset_index(drop=True).assign(time=time.round(6))


def in_turn(log):
    parts = [
        log.assign(cyl=number, ca50=log.ca50 * number, nmep=log.nmep + number) for number in (1, 3, 4, 2)
    ]
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def test_a_log_in_time_gives_its_step_to_every_use(engine_log, fit_file, hcci):
    log = sampled(engine_log, 0.01, 5000).drop(columns="cycle").assign(speed=2500)
    assert "step is 0.01 s" in fit_file(log).stdout
    assert hcci("export", "model", "--format", "fmu", "--out", "m.fmu", "--json").json["cycle_time"] == 0.01
    assert linearize(load_model("model"), {}).dt == 0.01
    assert hcci("export", "model", "--format", "c", "--out", "m.c").status == 0
    assert "M_SAMPLE_TIME 0.01" in Path("m.h").read_text()
    assert hcci("predict", "model", "log.csv", "--out", "same.csv").status == 0
    log[::10].to_csv("slow.csv", index=False)
    assert "a row every 0.1 s" in hcci("predict", "model", "slow.csv", "--out", "out.csv").mistake
    with pytest.raises(InputError, match="a model has one step"):
        fit([log, log[::10]], **SIGNALS)


@pytest.mark.parametrize(
    ("label", "times"),
    [
        ("Time [ms]", 100.0 * np.arange(3000)),
        ("time_ms", 100 * np.arange(3000)),
        ("t", 1.7e9 + 0.1 * np.arange(3000) + np.random.default_rng(0).uniform(0, 0.04, 3000)),
        ("Zeit", np.arange(3000) // 10),
        ("timestamp", pd.date_range("2024-01-01", periods=3000, freq="100ms")),
    ],
)
def test_time_as_loggers_write_it(engine_log, label, times):
    model = fit(engine_log.drop(columns="cycle").assign(**{label: times}), **SIGNALS)
    assert model.step_time == pytest.approx(0.1, rel=0.005)


def test_a_fast_log_with_a_counter_is_modeled_by_cycle(engine_log, gains):
    log = sampled(engine_log, 0.01)
    model = fit(log, **SIGNALS)
    assert gains(model) == pytest.approx(gains(fit(engine_log, **SIGNALS)), rel=0.01, abs=1e-3)
    assert model.step_time == pytest.approx(0.048, rel=0.01)
    assert model.predict(log).ca50_predicted.count() == 3000 - model.warmup


def test_a_model_of_cycles_refuses_samples_in_time(engine_log):
    log = sampled(engine_log, 0.01).drop(columns="cycle").assign(speed=2500)
    with pytest.raises(InputError, match=r"a cycle of 0\.048 s"):
        fit(engine_log, **SIGNALS).predict(log)


def test_a_slow_log_with_a_counter_needs_its_time(engine_log, fit_file):
    log = sampled(engine_log, 0.1)
    assert fit_file(log, "--json").json["step_time"] == 0.1
    assert "sampled in time" in fit_file(log.drop(columns="time")).mistake
    assert fit_file(log.drop(columns="time"), "--sample-time", 0.1, "--json").json["rows"]["gaps"] == 0
    assert load_model("model").predict(log.drop(columns="time")).ca50_predicted.count() > 1400


def test_reversed_uneven_and_interrupted_time(engine_log, fit_file):
    log = engine_log.drop(columns="cycle").assign(time=0.05 * np.arange(3000))
    assert "time runs backward" in fit_file(log[::-1]).mistake
    assert "time is out of order" in fit_file(log.sample(frac=1, random_state=0)).mistake
    uneven = log.assign(time=np.random.default_rng(0).uniform(0.01, 0.09, 3000).cumsum())
    assert "time is uneven" in fit_file(uneven).mistake
    assert "step changes" in fit_file(log.assign(time=np.repeat([0.01, 0.1], 1500).cumsum())).mistake
    summary = fit_file(log.drop(range(1000, 1100)), "--json").json
    assert (summary["rows"]["gaps"], summary["step_time"]) == (1, 0.05)


def test_cycles_at_a_changing_speed_are_not_uneven(engine_log):
    speed = np.linspace(1000, 3000, 3000)
    log = engine_log.drop(columns="cycle").assign(speed=speed, time=(120 / speed).cumsum())
    assert fit(log, **SIGNALS).data_options.per_cycle


def test_a_speed_without_a_unit_is_not_rpm(engine_log, tmp_path):
    model = fit(engine_log.assign(speed=1e-11), **SIGNALS)
    assert export_model(model, tmp_path / "m.fmu", format="fmu")["cycle_time"] == 1
    assert fit(engine_log.assign(**{"speed [rpm]": 2500}), **SIGNALS).step_time == 0.048


@pytest.mark.parametrize("counter", ["cycles", "firings", None])
def test_one_of_the_cylinders_in_turn(engine_log, fit_file, hcci, gains, counter):
    log = in_turn(engine_log[:1000])
    if counter != "cycles":
        log = log.assign(cycle=np.arange(4000)) if counter else log.drop(columns="cycle")
    assert "--keep 'cyl==1'" in fit_file(log).mistake
    assert fit_file(log, "--keep", "cyl==1").status == 0
    expected = gains(fit(engine_log[:1000], **SIGNALS))
    assert gains(load_model("model")) == pytest.approx(expected, rel=1e-4)
    assert hcci("predict", "model", "log.csv", "--out", "out.csv").status == 0
    assert set(log.cyl[pd.read_csv("out.csv").ca50_predicted.notna()]) == {1}


def test_cylinders_are_not_taken_for_samples(engine_log, fit_file):
    log = in_turn(engine_log[:1000])
    assert "cylinders in turn" in fit_file(log, "--grid", "cycle").mistake
    assert "--keep 'unit==1'" in fit_file(log.rename(columns={"cyl": "unit"})).mistake
    assert "If they are cylinders in turn" in fit_file(log.drop(columns="cyl")).mistake
