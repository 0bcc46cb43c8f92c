"""The risk model, learned offline from the log of an engine whose crossings are known."""

import json

import numpy as np
import pytest

from hcci.base.errors import InputError
from hcci.data.limits import Interval
from hcci.identify.risk import filter_bank
from hcci.identify.risk.features import FeatureBank
from hcci.identify.risk.guard_limit import GuardLimit
from hcci.identify.risk.learner import RiskLearner
from hcci.identify.risk.model import RiskModel

HOLD = 25


def settled_ca50(fuel):
    return 8 - 4 * (fuel - 10)


def feature_bank():
    return FeatureBank({"fuel": Interval(6, 14)}, [10], tolerances={}, nominal={}, cycles_after_misfire=2)


def learned_model(seed, steps):
    """From steps that stay well short of the limit of 21 degrees."""
    random = np.random.default_rng(seed)
    fuel = np.repeat(np.r_[10, 10, 10, random.uniform(8, 12, steps)], HOLD)
    ca50 = settled_ca50(fuel) + random.normal(0, 0.5, len(fuel))
    model = RiskModel([GuardLimit("late", "ca50", 1, 21, ("ca50",), invalid_crosses=True)], feature_bank())
    cycles = {"cycle": np.arange(len(fuel)), "fuel": fuel, "ca50": ca50}
    RiskLearner(model).learn(model.bank.follow(cycles, np.zeros(len(fuel), bool)))
    return model


@pytest.mark.parametrize("seed", range(3))
def test_it_foresees_a_limit_that_was_never_crossed(seed):
    fuel = np.array([11, 9, 6.2])
    forecast = learned_model(seed, 200).forecast(np.tile((fuel[:, None, None] - 6) / 8, (1, HOLD, 1)))
    assert forecast.risk[:2].max() < 0.01
    assert forecast.risk[2] > 0.5
    assert forecast.peaks[:2, 0] == pytest.approx(settled_ca50(fuel[:2]), abs=0.5)
    assert forecast.information_gain.argmax() == 2


def test_the_cycles_after_a_misfire_are_left_out_across_batches():
    bank = feature_bank()
    cycles = {"cycle": np.arange(4), "fuel": np.full(4, 10.0)}
    first = bank.follow(cycles, np.array([False, False, True, True]))
    second = bank.follow(cycles | {"cycle": np.arange(4, 8)}, np.zeros(4, bool))
    assert first.undisturbed.tolist() == [True, True, True, False]
    assert first.usable.tolist() == [True, True, False, False]
    assert second.usable.tolist() == [False, False, True, True]


def test_a_planned_step_has_the_features_that_it_has_when_it_is_made():
    bank = feature_bank()
    fuel = np.minimum(10 + np.arange(HOLD) / 4, 12)
    planned = bank.path_features((fuel[None, :, None] - 6) / 8, np.arange(HOLD))[0]
    made = bank.follow({"cycle": np.arange(HOLD), "fuel": fuel}, np.zeros(HOLD, bool))
    assert planned.shape == (HOLD, bank.size)
    np.testing.assert_allclose(planned, made.features, atol=1e-6)


def test_the_filters_follow_the_closed_form_of_a_step():
    elapsed = np.array([0, 1, 7, 30])[:, None]
    states = filter_bank.filter_states(np.zeros((filter_bank.FILTERS, 1)), np.ones((1, 30, 1)), elapsed[:, 0])
    lags = 1 - np.exp(-elapsed / filter_bank.TIME_CONSTANTS)
    expected = np.hstack([elapsed > 0, lags, np.minimum(elapsed * filter_bank.RATES, 1)])
    np.testing.assert_allclose(states[0, :, :, 0], expected, atol=1e-12)


def test_a_loaded_model_predicts_the_same_and_follows_single_cycles(tmp_path):
    model = learned_model(0, 100)
    model.save(tmp_path)
    loaded = RiskModel.load(tmp_path)
    fuel = np.repeat([9.0, 11.0], 5)
    model.bank.restart()
    model.bank.follow({"cycle": np.arange(10), "fuel": fuel}, np.zeros(10, bool))
    for value in fuel:
        loaded.follow({"fuel": value})
    levels = np.linspace([11.0, 11.0], [11.0, 6.0], 8).T[..., None]
    logs = loaded.log_exceedance(levels)
    np.testing.assert_allclose(logs, model.log_exceedance(levels), atol=1e-3)
    assert logs[0].max() < np.log(1e-4) < np.log(0.01) < logs[1, -1, 0]
    assert (loaded.names, loaded.limits) == (["fuel"], model.limits)


@pytest.mark.parametrize("key", ["weights", "phases", "covariance_root", "crossing_rates", "limits"])
def test_a_damaged_file_is_refused(tmp_path, key):
    learned_model(0, 10).save(tmp_path)
    body = json.loads((tmp_path / "risk.json").read_text())
    (tmp_path / "risk.json").write_text(json.dumps(body | {key: body[key][1:]}))
    with pytest.raises(InputError, match="damaged"):
        RiskModel.load(tmp_path)


def test_knowledge_carries_over_to_another_speed_and_safe_point():
    """At 300 rpm more the engine burns 3 degrees later. A short survey there has stayed at rich levels."""
    random = np.random.default_rng(0)
    bank = FeatureBank(
        {"fuel": Interval(6, 14)},
        [11],
        tolerances={"speed": 50},
        nominal={"speed": 2800},
        cycles_after_misfire=2,
    )
    learner = RiskLearner(RiskModel([GuardLimit("late", "ca50", 1, 21, ("ca50",), True)], bank))

    def learn(levels, speed):
        fuel = np.repeat(levels, HOLD)
        ca50 = settled_ca50(fuel) + (speed - 2500) / 100 + random.normal(0, 0.5, len(fuel))
        cycles = {"cycle": np.arange(len(fuel)), "fuel": fuel, "ca50": ca50, "speed": 0 * fuel + speed}
        learner.learn(bank.follow(cycles, np.zeros(len(fuel), bool)))

    learn(np.r_[10, 10, 10, random.uniform(7.3, 12, 200)], 2500)
    learner.restart()
    learn(np.r_[11, random.uniform(10.5, 12, 8)], 2800)
    fuel = np.array([9, 7.4])
    forecast = learner.model.forecast(np.tile((fuel[:, None, None] - 6) / 8, (1, HOLD, 1)))
    assert forecast.peaks[:, 0] == pytest.approx(settled_ca50(fuel) + 3, abs=1)
    assert forecast.risk[0] < 0.01 < 0.5 < forecast.risk[1]


@pytest.mark.parametrize("seed", range(3))
def test_it_foresees_that_a_late_combustion_answers_more_strongly(seed):
    def convex(linear):
        return 8 - 9 * np.log1p(-(linear - 8) / 9)

    random = np.random.default_rng(seed)
    fuel = np.repeat(np.r_[10, 10, 10, random.uniform(9, 12, 200)], HOLD)
    ca50 = convex(settled_ca50(fuel) + random.normal(0, 0.4, len(fuel)))
    model = RiskModel([GuardLimit("late", "ca50", 1, 21, ("ca50",), invalid_crosses=True)], feature_bank())
    cycles = {"cycle": np.arange(len(fuel)), "fuel": fuel, "ca50": ca50}
    RiskLearner(model).learn(model.bank.follow(cycles, np.zeros(len(fuel), bool)))
    fuel = np.array([10, 8.4])  # the last gives 19 degrees, where a straight line would give 14.4
    forecast = model.forecast(np.tile((fuel[:, None, None] - 6) / 8, (1, HOLD, 1)))
    assert forecast.peaks[:, 0] == pytest.approx(convex(settled_ca50(fuel)), abs=1)
    assert forecast.risk[0] < 0.01 < 0.1 < forecast.risk[1]
