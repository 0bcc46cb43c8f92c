import itertools

import numpy as np
import pandas as pd
import pytest

from hcci.identify import Envelope
from hcci.rig import load_config, plan
from hcci.rig.config.excitation import ExcitationSettings
from hcci.rig.planners.excitation.aprbs import holds
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.excitation.region import Region

ACTUATORS = ["fuel_mass", "ivo", "evc"]


@pytest.mark.parametrize("bits", [2, 5, 7, 11])
def test_the_switching_times_are_those_of_a_maximal_length_sequence(bits):
    period = list(itertools.islice(holds(ExcitationSettings(bits=bits, min_hold=3), 4), 2 ** (bits - 1)))
    signal = np.repeat(np.resize([1, -1], len(period)), period)[::3]
    assert len(signal) == 2**bits - 1
    assert {int(signal @ np.roll(signal, lag)) for lag in range(1, len(signal))} == {-1}


def test_amplitudes_fill_the_envelope_evenly_and_in_no_order(envelope):
    table = plan("paper", envelope, cycles=100_000)
    grid = CoverageGrid(Region.load(load_config("paper"), envelope))
    points = grid.region.limits.to_unit(table[ACTUATORS].to_numpy())
    assert Envelope.load(envelope).contains(table).all()

    uniform = np.random.default_rng(0).random((100_000, 3))
    uniform = uniform[grid.region.contains(uniform)]
    expected = grid.visits(uniform) * len(points) / len(uniform)
    full = expected > 3
    # Independent draws would give 1.
    assert np.mean((grid.visits(points) - expected)[full] ** 2 / expected[full]) < 0.5
    for lag in (1, 2, 4):
        assert np.abs(np.corrcoef(points[lag:].T, points[:-lag].T)[:3, 3:]).max() < 0.1


def test_an_envelope_serves_a_config_with_its_actuators_in_another_order(envelope):
    config = load_config("paper")
    turned = config.model_copy(update={"actuators": dict(reversed(config.actuators.items()))})
    table = plan(turned, envelope, cycles=3000)
    assert list(table)[3:] == ACTUATORS[::-1]
    assert Envelope.load(envelope).contains(table).all()


def test_the_plan_is_what_the_paper_strategy_runs(hcci, envelope, excite):
    result = hcci(
        "plan", "paper", "--envelope", envelope, "--cycles", 1500, "--out", "plan.csv", "--json"
    ).json
    table = pd.read_csv("plan.csv")
    assert (result["steps"], result["cycles"]) == (len(table), table["hold"].sum())
    assert table["start"].iloc[-1] < 1500 <= result["cycles"]
    assert table["hold"].min() == 25

    ran = excite("paper", 1500)
    steps = ran.steps.head(len(table) - 1)
    np.testing.assert_allclose(steps[ACTUATORS], table[ACTUATORS][:-1], atol=0.011)
    skipped = steps.index.isin([event["number"] for event in ran.events("skip")])
    assert ((steps["hold"].to_numpy() == table["hold"][:-1]) | skipped).all()


def test_the_seed_decides_the_plan(envelope):
    first, again, other = (plan("paper", envelope, cycles=2000, seed=seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not set(first["evc"]) & set(other["evc"][:5])


def test_mistakes_in_planning(hcci, envelope):
    assert "hcci survey paper" in hcci("plan", "paper").mistake
    options = ("plan", "paper", "--envelope", envelope)
    assert "10,000,000" in hcci(*options, "--cycles", 10**9).mistake
    corner = ["actuators.evc.min=-71", "actuators.fuel_mass.max=7.5", "safe_point={fuel_mass: 7.2, evc: -70}"]
    assert "is empty" in hcci(*options, *(f"--set={one}" for one in corner)).mistake
    assert hcci(*options, "--cycles", 100).status == 0
    assert "already exists" in hcci(*options, "--cycles", 100).mistake
