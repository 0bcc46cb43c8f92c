"""The risk model, learned offline from the log of an engine whose crossings are known."""

import numpy as np
import pytest

from hcci.data.limits import Interval
from hcci.identify.risk.features import FeatureBank
from hcci.identify.risk.guard_limit import GuardLimit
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
    model.learn(model.bank.follow(cycles, np.zeros(len(fuel), bool)))
    return model


@pytest.mark.parametrize("seed", range(3))
def test_it_foresees_a_limit_that_was_never_crossed(seed):
    fuel = np.array([11, 9, 6.2])
    forecast = learned_model(seed, 200).forecast((fuel[:, None] - 6) / 8, HOLD)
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
    planned = bank.step_features(bank.state, np.array([[0.75]]), np.arange(HOLD))[0]
    made = bank.follow({"cycle": np.arange(HOLD), "fuel": np.full(HOLD, 12.0)}, np.zeros(HOLD, bool))
    assert planned.shape == (HOLD, bank.size)
    np.testing.assert_allclose(planned, made.features, atol=1e-6)
