"""The actuators' constraints and rates in a calibration, and a dynamic model's steady state."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hcci.identify import InputError, Stepper, fit, fit_envelope, fit_map, load_model, optimize


@pytest.fixture(scope="module")
def injection_map():
    random = np.random.default_rng(0)
    points = pd.DataFrame(random.uniform([0, 0, 1], [30, 30, 5], (120, 3)), columns=["pilot", "main", "load"])
    points["bsfc"] = 230 + (points.pilot - 4 * points.load) ** 2 + (points.main - 4 * points.load - 2) ** 2
    return fit_map(points, inputs=["pilot", "main", "load"], outputs=["bsfc"], model="quadratic")


@pytest.mark.parametrize("remembered", [False, True])
def test_tables_keep_the_constraints_and_the_sequence_the_rates(injection_map, remembered, tmp_path):
    rules = {"constraints": ("main - pilot >= 8",), "rates": {"main": 0.02}}
    if remembered:
        replace(injection_map, data_options=injection_map.data_options.model_copy(update=rules)).save(
            tmp_path
        )
    model, given = (tmp_path, {}) if remembered else (injection_map, rules)
    result = optimize(model, minimize="bsfc", grid={"load": [2, 3, 4]}, smooth=1, **given)
    assert (result.settings.main - result.settings.pilot >= 8).all()
    assert result.settings.pilot.tolist() == pytest.approx([5, 9, 13], abs=0.01)
    steps = result.sequence
    assert (steps.main.diff()[1:] / steps.ramp[1:]).between(0.0195, 0.02).all()


def test_a_constraint_that_cannot_be_kept_is_named(injection_map):
    with pytest.raises(InputError, match="breaks main - pilot >= 40"):
        optimize(injection_map, minimize="bsfc", constraints="main - pilot >= 40")


@pytest.mark.parametrize("family", ["arx", "neural"])
def test_a_dynamic_model_is_optimized_at_rest(toy_model, hcci, family):
    toy_model(family).save("model.json")
    goals = "--minimize", "fuel_mass", "--at", "ca50=6", "--grid", "nmep=2.7,3"
    for cell in hcci("optimize", "model.json", *goals, "--json").json["settings"]:
        at_rest = Stepper(load_model("model.json")).settle(
            {name: cell[name] for name in ("fuel_mass", "ivo", "evc")}
        )
        assert at_rest == pytest.approx({"nmep": cell["nmep"], "ca50": 6}, abs=1e-3)
        assert cell["fuel_mass"] == pytest.approx(cell["nmep"] / 0.3, abs=0.15)


def test_a_dynamic_model_that_is_poor_or_has_no_points_is_refused(toy_log, toy_model):
    with pytest.raises(InputError, match="--whole-range"):
        optimize(replace(toy_model("arx"), steady_evidence=None), minimize="ca50")
    log = toy_log(2000).assign(ca50=toy_log(2000, seed=1).ca50)
    with pytest.raises(InputError, match="ca50 is poor"):
        optimize(fit(log, inputs=["fuel_mass", "evc"], outputs=["ca50"], model="arx"), minimize="ca50")


def test_a_dynamic_models_temperature_is_no_setting_to_choose(toy_log):
    log = toy_log(1000).assign(intake_temp=np.repeat(np.random.default_rng(0).uniform(40, 60, 100), 10))
    log["ca50"] -= (log.intake_temp - 50) / 4
    model = fit(log, inputs=["fuel_mass", "evc", "intake_temp"], outputs=["ca50"], model="arx")
    goals = {"minimize": "evc", "grid": {"fuel_mass": [9, 10]}, "limits": {"ca50": (6, None)}}
    result = optimize(model, **goals)
    assert list(result.tables) == ["evc", "ca50"]
    assert result.settings.intake_temp.tolist() == pytest.approx([log.intake_temp[:800].mean()] * 2)
    assert (optimize(model, at={"intake_temp": 45}, **goals).settings.intake_temp == 45).all()


def test_the_envelope_is_taken_at_the_speed_at_which_the_map_was_measured():
    random = np.random.default_rng(0)
    points = pd.DataFrame(random.uniform([0, 2000], [30, 3000], (80, 2)), columns=["spark", "speed"])
    points = points.eval("ca50 = 20 - spark + speed / 200")
    rules = {"actuators": ["spark"], "limits": {"ca50": {"min": 15}}, "conditions": ["speed"]}
    model = fit_map(points.assign(speed=2800).eval("torque = spark"), inputs="spark", outputs="torque")
    setting = optimize(model, maximize="torque", envelope=fit_envelope(points, **rules)).settings
    assert setting.spark.item() == pytest.approx(19, abs=0.3)
    with pytest.raises(InputError, match="does not reach speed 2800"):
        optimize(model, maximize="torque", envelope=fit_envelope(points.assign(speed=2000), **rules))
