"""Each behavior that docs/simulator.md claims for the built-in engine."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq

from hcci.rig.config.config import load_config
from hcci.simulator import Engine, engine_cycle, run_simulated
from hcci.simulator.engine_settings import EngineSettings

SAFE = load_config("simulated").safe_point


def engine(seed=0, **settings):
    return Engine(seed, EngineSettings(**{"drift": 0} | settings))


def hold(engine, cycles, **changes):
    return pd.DataFrame([engine.step(SAFE | changes) for _ in range(cycles)])


def settled(settings={}, **changes):  # noqa: B006
    return engine(noise=0, **settings).step(SAFE | changes)


def misfires(cycles):
    return ~(cycles.ca50 <= 21) | (cycles.nmep < 1)


def is_stable(**levels):
    plant = engine(wall_cycles=5)
    ca50, rise = np.array([list(plant.step(levels).values())[1:3] for _ in range(60)]).T
    return ca50.mean() - 3 * ca50.std() > -2 and ca50.std() < 2.5 and rise.mean() + 3 * rise.std() < 8


def test_a_higher_speed_retards_ca50_and_softens_the_pressure_rise():
    slow, usual, fast = (settled(speed=speed) for speed in (2200, 2500, 2800))
    assert usual == settled()
    assert slow["ca50"] + 0.5 < usual["ca50"] < fast["ca50"] - 0.5
    assert slow["max_pressure_rise"] > usual["max_pressure_rise"] > fast["max_pressure_rise"]


@pytest.mark.parametrize(
    ("name", "start", "end", "seconds"), [("speed", 2500, 2550, 0.5), ("intake_temp", 53, 60, 15)]
)
def test_a_condition_follows_its_set_point_with_a_lag(name, start, end, seconds):
    plant = engine(noise=0)
    hold(plant, 1)
    done = (hold(plant, 400, **{name: end})[name] - start) / (end - start)
    assert (done < 1 - 1 / np.e).sum() == pytest.approx(seconds / 0.048, abs=1)


def test_earlier_evc_hotter_intake_and_more_fuel_advance_ca50():
    ca50 = settled()["ca50"]
    assert 0.3 < ca50 - settled(evc=SAFE["evc"] - 1)["ca50"] < 1
    assert 0.1 < ca50 - settled({"intake_temp": 54})["ca50"] < 0.4
    assert 1 < ca50 - settled(fuel_mass=SAFE["fuel_mass"] + 1)["ca50"] < 3
    assert settled({"coolant_temp": 100})["ca50"] < ca50 < settled(ivo=SAFE["ivo"] + 1)["ca50"]


def test_the_load_range_is_near_the_papers():
    assert settled(fuel_mass=7.0437, evc=-104)["nmep"] == pytest.approx(1.925, rel=0.07)
    assert settled(fuel_mass=12.9161, evc=-88)["nmep"] == pytest.approx(3.27, rel=0.07)


def test_fuel_acts_on_nmep_at_once_and_on_ca50_mostly_in_the_next_cycle():
    plant = engine(noise=0)
    before = hold(plant, 1).iloc[0]
    change = hold(plant, 5, fuel_mass=10) - before
    assert change.nmep[0] == pytest.approx(change.nmep[4], rel=0.25)
    assert change.ca50[1] < -2 * abs(change.ca50[0])


def test_phasers_lag_and_have_a_rate_limit():
    plant = engine(noise=0)
    hold(plant, 1)
    small = hold(plant, 12, evc=-102).evc_actual
    assert small[1] > -101.5
    assert small[11] == pytest.approx(-102, abs=0.02)
    assert np.diff(hold(plant, 8, ivo=78).ivo_actual) == pytest.approx(-1.25)
    assert np.diff(hold(plant, 4, ivo=128).ivo_actual) == pytest.approx(5)


def test_the_walls_take_tens_of_cycles_and_move_ca50():
    plant = engine(noise=0)
    hold(plant, 1)
    walls, ca50 = np.array(
        [(hold(plant, 1, fuel_mass=10).ca50[0], plant.state["wall_temp"])[::-1] for _ in range(400)]
    ).T
    assert 30 < np.argmax(walls - walls[0] > 0.63 * (walls[-1] - walls[0])) < 150
    assert ca50[10] - ca50[-1] > 0.2


def toward_late_phasing(**settings):
    """The scatter and lag-1 autocorrelation at each EVC at which no cycle fails wholly."""
    rows = []
    for evc in np.arange(-116, -104, 0.25):
        plant = engine(**settings)
        ca50 = np.array(
            [plant.step(SAFE | {"fuel_mass": 10.5, "ivo": 126, "evc": evc})["ca50"] for _ in range(300)]
        )
        if np.isfinite(ca50).all():
            rows.append((ca50.std(), np.corrcoef(ca50[1:], ca50[:-1])[0, 1]))
    return np.array(rows).T


def test_toward_late_phasing_scatter_grows_and_cycles_alternate_through_unburned_fuel():
    assert hold(engine(), 1000).ca50.std() == pytest.approx(0.8, abs=0.1)
    scatter, correlation = toward_late_phasing()
    assert scatter.max() > 4
    assert -0.8 < np.median(correlation[scatter > 2]) < -0.4
    # If carried-over fuel does not burn in recompression, the engine dies before it scatters so widely.
    assert toward_late_phasing(recompression_reactivity=0)[0].max() < 3


def test_a_misfire_is_often_followed_by_an_early_hard_cycle():
    plant, runs = engine(), []
    for _ in range(60):
        runs += [hold(plant, 50), hold(plant, 3, evc=-80)]
    cycles = pd.concat(runs, ignore_index=True)
    missed = misfires(cycles)
    after = cycles[missed.shift(fill_value=False) & ~missed]
    assert len(after) > 20
    assert (after.ca50 < 0).mean() > 0.3
    assert (after.max_pressure_rise > 8).mean() > 0.3


def test_a_full_misfire_has_no_ca50_and_no_work():
    dead = hold(engine(), 20, evc=-70)
    assert dead.ca50.isna().all()
    assert dead.nmep.max() < 0.1


def test_a_step_between_two_stable_points_misfires_but_a_slow_ramp_does_not():
    start, end = {"fuel_mass": 12, "ivo": 103, "evc": -88.5}, {"fuel_mass": 7.5, "ivo": 103, "evc": -101}
    assert is_stable(**start) and is_stable(**end)
    plant = engine()
    hold(plant, 1, **start)
    assert misfires(hold(plant, 30, **end)).any()
    plant, ramp = engine(), np.linspace(list(start.values()), list(end.values()), 200)
    assert not misfires(pd.DataFrame([plant.step(dict(zip(start, row, strict=True))) for row in ramp])).any()


@pytest.mark.parametrize("killer", [{"fuel_mass": 0}, {"evc": -69, "ivo": 128}])
@pytest.mark.parametrize("cycles", [5, 500])
def test_a_dead_cylinder_comes_back_at_the_safe_point(killer, cycles):
    plant = engine()
    hold(plant, 1)
    assert misfires(hold(plant, cycles, **killer)).iloc[-1]
    assert not misfires(hold(plant, 120))[70:].any()


def test_the_stable_region_is_well_inside_the_box_and_shifts_with_fuel():
    windows = [
        [evc for evc in range(-119, -68) if is_stable(fuel_mass=f, ivo=103, evc=evc)]
        for f in (7.5, 9.5, 11.5)
    ]
    assert all(-119 < window[0] < window[-1] < -80 for window in windows)
    assert (np.diff([np.mean(window) for window in windows]) > 4).all()


def test_the_papers_strategy_loses_a_large_part_of_its_cycles(tmp_path):
    """As published, it has no levels for relighting, and does not cut the fuel of a dead cylinder."""
    config = load_config("paper", {"recovery.relight": None, "recovery.max_failing": 1000})
    summary = run_simulated(config, tmp_path / "run", cycles=12_000, fit=False)
    assert summary["outcome"] == "completed"
    lost = summary["cycles"] - summary["usable_cycles"]
    assert 0.1 < lost / summary["cycles"] < 0.35
    assert summary["misfires"] > 0.8 * lost, "through the engine, and not through a wide cleaning mask"


def test_a_seed_gives_the_same_cycles_and_no_noise_keeps_the_same_drift():
    noisy, again, other = (hold(Engine(seed), 300) for seed in (1, 1, 2))
    calm = hold(Engine(1, EngineSettings(noise=0)), 300)
    assert noisy.equals(again) and not noisy.ca50.equals(other.ca50)
    assert calm.intake_temp.equals(noisy.intake_temp) and calm.intake_temp.std() > 0.02
    assert calm.ca50.diff().std() < 0.05
    assert (noisy.ca50 - calm.ca50).mean() == pytest.approx(0, abs=0.15)


def test_any_command_in_the_box_gives_finite_results():
    plant, rng = engine(), np.random.default_rng(0)
    commands = np.repeat(rng.uniform([0, 78, -119], [13, 128, -69], (500, 3)), 10, axis=0)
    cycles = pd.DataFrame([plant.step(dict(zip(SAFE, row, strict=True))) for row in commands])
    assert np.isfinite(cycles.drop(columns="ca50")).all(axis=None)


@pytest.mark.parametrize("temp", [490.0, 520.0])
def test_ignition_is_where_the_integral_of_the_rate_reaches_one(temp):
    plant = engine()
    hold(plant, 1)  # which brings it to its speed
    volume, closed = engine_cycle.volume, 0.4e-3
    assert volume(180.0, 11.25) / volume(0.0, 11.25) == pytest.approx(11.25)

    def rate(angle):
        ratio = closed / volume(angle, 11.25)
        return 0.0095 * ratio**1.35 * np.exp(13_000 * (1 / 1000 - 1 / (temp * ratio**0.35)))

    expected = brentq(lambda angle: quad(rate, -40, angle)[0] - 1, -39, 39)
    assert engine_cycle.ignition_angle(plant._record[0], temp, closed, 1.35) == pytest.approx(
        expected, abs=0.05
    )
