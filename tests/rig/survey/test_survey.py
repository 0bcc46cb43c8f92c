"""The survey on engines whose stable region is known exactly."""

import numpy as np
import pandas as pd
import pytest

from hcci.identify import Envelope, InputError
from hcci.rig.config.config import Config, load_config
from hcci.rig.planners.survey.criteria import envelope_from_table, survey_settings
from hcci.rig.planners.survey.route import fallback
from hcci.rig.supervisor.inputs import Key

LATE, EARLY, MISFIRE = 14.0, 0.0, 21.0


def band(u):
    return 7 + 30 * (u[..., 1] - 0.5) - 14 * (u[..., 0] - 0.5) + 4 * (u[..., 2:] - 0.5).sum(axis=-1)


def banana(u):
    return 3 + 36 * (u[..., 1] - 0.3) - 70 * (u[..., 0] - 0.5) ** 2


def island(u):
    return 3 + 80 * ((u - 0.5) ** 2).sum(axis=-1)


class Toy:
    """CA50 follows `shape`, partly with a slow lag. Without a cliff, its scatter rises toward `LATE`."""

    def __init__(self, shape, seed=0, *, noise=0.6, slow=0.0, cliff=None, offset=0.0, warming=0.0):
        self.shape, self.noise, self.slow, self.cliff = shape, noise, slow, cliff
        self.offset, self.warming, self.rng = offset, warming, np.random.default_rng(seed)
        self.fast = self.walls = None
        self.dead = False

    def scatter(self, mean):
        return self.noise if self.cliff else self.noise / np.clip(1 - mean / (LATE + 5), 0.05, 1)

    def is_stable(self, u):
        mean = self.shape(u) + self.offset
        scatter = self.scatter(mean)
        keeps = (mean - 3 * scatter > EARLY) & (mean + 3 * scatter < MISFIRE) & (scatter < 2.5)
        return keeps & (mean < (self.cliff or np.inf))

    def step(self, command):
        settled = float(self.shape(np.array(list(command.values())) / 10)) + self.offset + self.warming
        self.warming *= 0.98
        self.fast = settled if self.fast is None else self.fast + (settled - self.fast) / 3
        self.walls = settled if self.walls is None else self.walls + (settled - self.walls) / 40
        mean = self.fast + self.slow * (self.walls - self.fast)
        self.dead = bool(self.cliff) and mean > self.cliff - 3 * self.dead
        return {"ca50": np.nan if self.dead else mean + self.scatter(mean) * self.rng.standard_normal()}


def toy_config(safe, cylinders=1, latency=1, **survey):
    names = "abcdef"[: len(safe)]
    return Config.model_validate(
        {
            "bus": {"interface": "virtual"},
            "cylinders": cylinders,
            "link": {"enable": "C.E", "latency": latency},
            "actuators": {name: {"min": 0, "max": 10, "ramp": 0.2, "signal": f"C.{name}"} for name in names},
            "measurements": {"ca50": {"signal": "R{cylinder}.CA50"}, "speed": {"signal": "R.Speed"}},
            "cleaning": {"misfire": {"ca50": {"above": MISFIRE}}},
            "safe_point": dict(zip(names, safe, strict=True)),
            "guards": {"late": {"signal": "ca50", "above": MISFIRE, "invalid": True, "action": "skip"}},
            "survey": {"limits": {"ca50": {"min": EARLY, "scatter": 2.5}}, "cycles": 2200} | survey,
        }
    )


def judge(envelope, plants):
    """The share of the envelope that is falsely called stable, and of the stable region that it has."""
    u = np.random.default_rng(0).random((8000, len(envelope.actuators)))
    inside, stable = envelope.contains(10 * u), np.all([plant.is_stable(u) for plant in plants], axis=0)
    return (~stable[inside]).mean(), inside[stable].mean()


CASES = {
    "a band": (band, {}, (5, 5, 5), {}),
    "a bent band, two actuators": (banana, {}, (5, 4), {}),
    "an island": (island, {}, (5, 5, 5), {}),
    "four actuators": (band, {}, (5, 5, 5, 5), {}),
    "one actuator": (lambda u: 7 + 30 * (u[..., 0] - 0.5), {}, (5,), {}),
    "more noise, and latency": (band, {"noise": 1.0}, (5, 5, 5), {"latency": 3}),
    "no noise": (band, {"noise": 0.0}, (5, 5), {}),
    "slow walls": (band, {"slow": 0.3}, (5, 5, 5), {}),
    "a safe point near the late edge": (band, {}, (5, 7), {}),
    "a safe point near the early edge, in a corner": (band, {}, (0, 1.1, 10), {}),
    "a cliff with hysteresis and no warning": (band, {"cliff": 12}, (5, 5, 5), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_it_finds_most_of_the_stable_region_and_little_else(case, run_survey, tmp_path):
    shape, traits, safe, options = CASES[case]
    plant = Toy(shape, **traits)
    _, state, cycles = run_survey(toy_config(safe, **options), [plant], tmp_path)
    assert state.outcome == "completed", state.reason
    false, found = judge(Envelope.load(tmp_path), [plant])
    misfires = (~(cycles.ca50 <= MISFIRE)).sum()
    assert false < 0.06
    assert found > 0.6
    assert misfires <= (40 if plant.cliff else 2)


def test_every_cylinder_must_be_stable(run_survey, tmp_path):
    plants = [Toy(band, seed, offset=offset) for seed, offset in enumerate([0, 2, -2, 0.5])]
    config = toy_config((5, 5), cylinders=4)
    survey, _, _ = run_survey(config, plants, tmp_path)
    false, found = judge(survey.envelope, plants)
    assert false < 0.04 and found > 0.6
    again = envelope_from_table(pd.read_csv(tmp_path / "points.csv"), config)
    assert again.share == pytest.approx(survey.envelope.share, abs=0.01)


def test_it_averages_only_once_the_engine_has_settled(run_survey, tmp_path):
    run_survey(toy_config((5, 5), points=1), [Toy(band, noise=0.1, warming=12)], tmp_path)
    first = pd.read_csv(tmp_path / "points.csv").iloc[0]
    assert first.cycles > 80
    assert first.ca50 == pytest.approx(7, abs=1)


def test_what_it_did_not_reach_lies_outside(run_survey, tmp_path):
    survey, state, _ = run_survey(toy_config((5, 5, 5), points=8), [Toy(band)], tmp_path)
    assert "ends at the survey's budget, not at the engine's limits: more survey.points" in state.reason
    assert survey.envelope.contains([5, 5, 5])
    assert Toy(band).is_stable(np.array([0.9, 0.7, 0.5])) and not survey.envelope.contains([9, 7, 5])


def test_a_skip_or_a_pause_by_the_operator_is_no_failure(run_survey, tmp_path):
    keys = {150: "skip", 260: "pause", 300: "pause", 420: "skip"}
    config = toy_config((5, 5), points=14)
    plants = [Toy(band, noise=0.1)]
    survey, state, _ = run_survey(config, plants, tmp_path, lambda k: k in keys and Key(keys[k], "test"))
    assert state.outcome == "completed"
    assert not len(survey.envelope.failed)
    points = pd.read_csv(tmp_path / "points.csv")
    assert points.ca50.to_numpy() == pytest.approx(band(points[["a", "b"]].to_numpy() / 10), abs=1)


@pytest.mark.parametrize("limit", [{"scatter": 0.2}, {"min": 18}])
def test_an_empty_envelope_gets_one_message_and_no_file(limit, run_survey, tmp_path):
    _, state, cycles = run_survey(toy_config((5, 5), limits={"ca50": limit}), [Toy(band)], tmp_path)
    assert state.outcome == "failed"
    assert "the envelope is empty" in state.reason and "ca50" in state.reason
    assert not (tmp_path / "envelope.json").exists()
    assert len(cycles) < 600


def test_the_tightest_of_guards_and_limits_holds_and_conditions_are_not_modeled():
    limits = survey_settings(load_config("simulated", {"guards.pressure_rise.above": 7})).limits
    assert set(limits) == {"nmep", "ca50", "max_pressure_rise"}
    assert (limits["ca50"].min, limits["max_pressure_rise"].max) == (-2, 7)
    assert survey_settings(load_config("paper")).limits == survey_settings(load_config("simulated")).limits
    with pytest.raises(InputError, match=r"survey\.limits\.ca50: with the guards"):
        survey_settings(load_config("simulated", {"survey.limits.ca50": {"min": 25, "max": 30}}))
    with pytest.raises(InputError, match="no result of the engine has a limit"):
        survey_settings(toy_config((5, 5), limits={}).model_copy(update={"guards": {}}))


def test_a_second_trip_while_it_rests_does_not_make_it_jump_to_the_safe_point(run_survey, tmp_path):
    class Ringing(Toy):
        since = 0

        def step(self, command):
            self.since += bool(self.since or command["a"] > 8.5)
            return super().step(command) | ({"ca50": -25.0} if self.since in (1, 2) else {})

    early = {"guards.early": {"signal": "ca50", "below": -10, "action": "skip"}}
    config = load_config(toy_config((5, 5), points=30), early)
    _, state, cycles = run_survey(config, [Ringing(band, noise=0.1)], tmp_path)
    first, second = cycles.index[cycles.ca50 == -25]
    assert state.outcome == "completed" and second == first + 1
    assert cycles.a[second + 1] > 6.5


def test_the_points_are_corrected_for_a_condition_that_drifts(run_survey, tmp_path):
    class Drifting(Toy):
        cycle = 0

        def step(self, command):
            self.cycle += 1
            speed = 2500 + 25 * np.sin(self.cycle / 100)
            return {"ca50": super().step(command)["ca50"] + (speed - 2500) / 25, "speed": speed}

    survey, _, _ = run_survey(toy_config((5, 5), points=30), [Drifting(band, noise=0.2)], tmp_path)
    points = survey.points.query("stable == 1")
    errors = points["ca50"] - band(points[["a", "b"]].to_numpy() / 10)
    assert (errors - points["ca50_remainder"]).std() > 0.5
    assert errors.std() < 0.25


def test_a_visit_never_falls_back_toward_an_instability():
    u = np.random.default_rng(0).random((300, 2))
    u = u[(band(u) > 0) & (band(u) < 12)]
    table = pd.DataFrame({"a": 10 * u[:, 0], "b": 10 * u[:, 1], "ca50": band(u)})
    config = load_config(
        toy_config((5, 5)), {"measurements.rise.signal": "R.Rise", "survey.limits.rise.max": 8}
    )
    table = table.assign(rise=6 + 2 * u[:, 0] - band(u) / 20)
    envelope = envelope_from_table(table.assign(ca50_std=Toy(band).scatter(band(u))), config)
    early, late = np.array([0.5, 0.34]), np.array([0.5, 0.65])
    # The models may be wrong about the early one, so it moves later only once that limit has turned it back.
    assert fallback(envelope, config.command_limits, early) is None
    assert band(np.array(fallback(envelope, config.command_limits, early, "ca50")) / 10) > band(early) + 1
    assert band(np.array(fallback(envelope, config.command_limits, late)) / 10) < band(late) - 2
    # There, a hard cycle is part of an oscillation, which a move away from its limit would feed.
    assert fallback(envelope, config.command_limits, np.array([0.9, 0.83]), "rise") is None
