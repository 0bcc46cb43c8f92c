"""The survey with slow signals, rates, least holds and constraints, and at several speeds."""

import numpy as np
import pandas as pd
import pytest

from hcci.identify import Envelope, InputError, fit_envelope
from hcci.rig.config.config import load_config
from hcci.rig.planners.survey.criteria import envelope_from_table, load_envelope
from hcci.rig.planners.survey.earlier import earlier_points

NAMES = "abcde"


def settled(u, speed=2500):
    """CA50 and the exhaust temperature."""
    u = np.moveaxis(u, -1, 0)
    ca50 = 7 + 16 * (u[1] - 0.5) - 8 * (u[0] - 0.5) + 3 * (u[2:] - 0.5).sum(axis=0) + (speed - 2500) / 100
    return ca50, 350 + 300 * u[0] * (1.3 - 0.6 * u[-1])


class SlowExhaust:
    def __init__(self, speed=2500):
        self.speed, self.exhaust, self.rng = speed, None, np.random.default_rng(0)

    def step(self, command):
        ca50, exhaust = settled(np.array(list(command.values())) / 10, self.speed)
        self.exhaust = exhaust if self.exhaust is None else self.exhaust + (exhaust - self.exhaust) / 150
        noise = self.rng.normal(0, 0.5, 2)
        return {"ca50": ca50 + noise[0], "exhaust_temp": self.exhaust + noise[1], "speed": self.speed}


def config_of(actuators, **overrides):
    names = NAMES[:actuators]
    plain = {
        "bus": {"interface": "virtual"},
        "link": {"enable": "C.E"},
        "actuators": {name: {"min": 0, "max": 10, "ramp": 0.3, "signal": f"C.{name}"} for name in names},
        "measurements": {name: {"signal": f"R.{name}"} for name in ("ca50", "exhaust_temp", "speed")},
        "safe_point": dict.fromkeys(names, 5),
        "guards": {"late": {"signal": "ca50", "above": 21, "action": "skip"}},
        "survey": {"limits": {"ca50": {"min": 0, "max": 13}, "exhaust_temp": {"max": 580}}},
    }
    return load_config(plain, overrides)


def judge(envelope, speed=2500):
    """The share of the envelope that is not stable, and of the stable region that it holds."""
    u = np.random.default_rng(0).random((3000, len(envelope.names)))
    ca50, exhaust = settled(u, speed)
    stable = (ca50 > 1.5) & (ca50 < 11.5) & (exhaust < 578.5)
    inside = envelope.contains(10 * u, {"speed": speed})
    return (~stable[inside]).mean(), inside[stable].mean()


def test_five_actuators_with_an_exhaust_that_never_settles_in_a_visit(run_survey, tmp_path):
    _, state, _ = run_survey(config_of(5, **{"survey.cycles": 4500}), [SlowExhaust()], tmp_path)
    assert state.outcome == "completed"
    false, found = judge(Envelope.load(tmp_path))
    assert false < 0.02 and found > 0.6
    points = pd.read_csv(tmp_path / "points.csv").query("stable == 1")
    errors = points["exhaust_temp"] - settled(points[list(NAMES)].to_numpy() / 10)[1]
    assert points["exhaust_temp_remainder"].abs().max() > 50
    assert errors.abs().max() < 15
    assert (errors.abs() < 3 * points["exhaust_temp_error"]).mean() > 0.9


def test_it_plans_within_rates_least_holds_and_constraints(run_survey, tmp_path):
    rules = {"actuators.b.rate": 0.1, "actuators.c.min_hold": 120, "constraints": ["a - b <= 1"]}
    config = config_of(3, **rules, **{"survey.points": 25})
    survey, _, cycles = run_survey(config, [SlowExhaust()], tmp_path)
    points = survey.points
    assert points["stable"].all() and (points["a"] - points["b"] <= 1 + 1e-6).all()
    # Had the supervisor cut a plan short, its point would not have been reached.
    assert points["ca50"].to_numpy() == pytest.approx(settled(points[[*"abc"]].to_numpy() / 10)[0], abs=0.8)
    moving = np.flatnonzero(cycles["c"].diff().abs() > 1e-9)
    holds = np.diff(moving)[np.diff(moving) > 1][:-1]  # the last ends with the ramp home
    assert len(holds) >= 3 and holds.min() >= 120
    assert points["c"].round(6).nunique() < 0.7 * len(points)  # the others went on meanwhile


def test_a_survey_at_another_speed_is_short_and_moves_the_safe_point(run_survey, tmp_path):
    config = config_of(2)
    _, _, first = run_survey(config, [SlowExhaust()], tmp_path / "first")
    earlier = earlier_points([tmp_path / "first", tmp_path / "first"], config)
    assert len(earlier) == len(pd.read_csv(tmp_path / "first" / "points.csv"))
    survey, state, later = run_survey(config, [SlowExhaust(2900)], tmp_path / "later", earlier=earlier)
    assert state.outcome == "completed" and len(later) < 0.4 * len(first)
    assert 3 < settled(np.array(survey.safe_point) / 10, 2900)[0] < 9.5  # it was 11

    from_table = envelope_from_table(pd.read_csv(tmp_path / "later" / "points.csv"), config)
    for envelope in (Envelope.load(tmp_path / "later"), from_table):
        for speed in (2500, 2700, 2900):
            false, found = judge(envelope, speed)
            assert false < 0.02 and found > 0.75


def test_a_run_applies_its_tighter_limits_to_an_envelope_or_refuses_it(tmp_path):
    u = np.random.default_rng(0).random((80, 2))
    ca50, exhaust = settled(u)
    table = pd.DataFrame({"a": 10 * u[:, 0], "b": 10 * u[:, 1], "ca50": ca50, "exhaust_temp": exhaust})
    envelope_from_table(table.assign(ca50_std=0.5, speed=2500), config_of(2)).save(tmp_path)
    settings = [[5, 5], [5, 7]]  # CA50 is 7 and 10.2
    assert load_envelope(tmp_path, config_of(2)).contains(settings).tolist() == [True, True]
    tighter = load_envelope(tmp_path, config_of(2, **{"guards.late.above": 10}))
    assert tighter.contains(settings).tolist() == [True, False]
    assert not load_envelope(tmp_path, config_of(2, **{"survey.limits.ca50.max": 20})).contains([5, 9])
    with pytest.raises(InputError, match="the envelope is empty"):
        load_envelope(tmp_path, config_of(2, **{"survey.limits.exhaust_temp.max": 300}))
    with pytest.raises(InputError, match="does not reach speed 2800"):
        load_envelope(tmp_path, config_of(2), {"speed": 2800})

    fit_envelope(table, actuators=["a", "b"], limits={"ca50": {"max": 13}}).save(tmp_path, overwrite=True)
    with pytest.raises(InputError, match=r"limits exhaust_temp \(max 580\), and the envelope does not know"):
        load_envelope(tmp_path, config_of(2))
