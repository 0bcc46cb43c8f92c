"""What the screening finds, and above all what it leaves alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from hcci.data.limits import Interval
from hcci.identify import fit, read_table
from hcci.identify.screening.screen import Screen
from hcci.simulator.engine import Engine

INPUTS, OUTPUTS = ["fuel_mass", "ivo", "evc"], ["nmep", "ca50"]
SENTINELS = [65535, -999, 9999, -32768, 6553.5, 255, 1e10, -3.4e38, 1847.3]


def found(table, inputs=INPUTS, outputs=OUTPUTS, **options):
    _, findings = Screen(inputs, outputs, **options).apply([table])
    return [(one.signal, one.kind, one.rows) for one in findings]


@pytest.mark.parametrize("name", INPUTS + OUTPUTS)
@pytest.mark.parametrize("value", SENTINELS)
def test_a_sentinel_is_found_alone_and_held(engine_log, name, value):
    engine_log.loc[[700, *range(1500, 1540)], name] = value
    assert found(engine_log) == [(name, "sentinel", [(700, 700), (1500, 1539)])]


def test_several_sentinels_do_not_hide_each_other(engine_log):
    engine_log.loc[[5, 50, 500, 2999], "evc"] = [65535, 65534, -999, 0]
    engine_log.loc[[0, 60], "nmep"] = [0, 9.9e37]
    assert found(engine_log) == [
        ("evc", "sentinel", [(5, 5), (50, 50), (500, 500), (2999, 2999)]),
        ("nmep", "sentinel", [(0, 0), (60, 60)]),
    ]


def test_a_sentinel_among_two_levels_or_one(engine_log):
    engine_log["fuel_mass"] = np.where(engine_log.fuel_mass > 8.75, 9.5, 8.0)
    engine_log["ivo"] = 103.0
    engine_log.loc[9, ["fuel_mass", "ivo"]] = -999
    assert [name for name, *_ in found(engine_log)] == ["fuel_mass", "ivo"]


def test_limits_and_a_channel_that_ended(engine_log):
    engine_log.loc[100:119, "ivo"] = 108.0
    engine_log.loc[2000:, "evc"] = np.nan
    assert found(engine_log, limits=[{"ivo": Interval(100, 106)}]) == [
        ("ivo", "outside_limits", [(100, 119)]),
        ("evc", "ended", [(2000, 2999)]),
    ]


@pytest.mark.parametrize("resolution", [1e-4, 0.1, 0.5])
@pytest.mark.parametrize("repeats", [1, 5])
def test_a_frozen_output_at_any_resolution_and_rate(engine_log, resolution, repeats):
    engine_log["ca50"] = (engine_log.ca50 / resolution).round() * resolution
    assert found(engine_log.loc[engine_log.index.repeat(repeats)]) == []
    engine_log.loc[600:900, "ca50"] = engine_log.ca50[600]
    [(name, kind, [(first, last)])] = found(engine_log.loc[engine_log.index.repeat(repeats)])
    assert (name, kind) == ("ca50", "frozen")
    assert (first, last) == pytest.approx((600, 900), abs=5)


def test_a_frozen_measured_input(engine_log):
    engine_log["ivo"] += np.random.default_rng(0).normal(0, 0.02, 3000)
    engine_log.loc[600:630, "ivo"] = engine_log.ivo[600]
    assert found(engine_log) == [("ivo", "frozen", [(601, 630)])]


@pytest.mark.parametrize("seed", range(5))
def test_real_signals_are_left_alone(engine_log, seed):
    random = np.random.default_rng(seed)
    log, rows = engine_log, len(engine_log)
    spikes = np.where(random.random(rows) < 0.004, random.uniform(20, 400, rows), 0)
    log["soot"] = random.normal(1, 0.05, rows) + spikes
    log["particles"] = random.lognormal(8, 2, rows).round()
    log["opacity"] = random.normal(log.fuel_mass - 9, 0.1).clip(0, 0.3)
    log["coolant"] = (90 + np.sin(np.arange(rows) / 300) * 2 + random.normal(0, 0.1, rows)).round()
    log["position"] = log.ivo.ewm(alpha=0.7).mean().round(3)
    log["knock"] = (random.random(rows) < 0.005).astype(float)
    log["gear"] = np.repeat([0, 3, 4, 5, 4, 3], 500)
    log["dither"] = np.where(np.arange(rows) % 1000 < 700, random.uniform(-1, 1, rows), 0.25)
    log["speed"] = np.where(np.arange(rows) < 2900, 2000, 3000) + random.normal(0, 2, rows)
    log.loc[1000:1001, ["fuel_mass", "nmep"]] = [[0, -0.31], [0, -0.28]]  # a fuel cut
    log.loc[[400, 2000], ["nmep", "ca50"]] = [[0.4, 48.3], [-0.2, 61.7]]  # misfires
    outputs = [*OUTPUTS, "soot", "particles", "opacity", "coolant", "position", "knock"]
    assert found(log, [*INPUTS, "gear", "dither", "speed"], outputs) == []


@pytest.mark.parametrize("name", INPUTS)
def test_a_long_hold_is_frozen_only_if_the_engine_went_on_stepping(engine_log, name):
    engine_log.loc[800:1599, name] = engine_log[name][800]
    assert found(engine_log) == [(name, "frozen", [(801, 1599)])]
    engine = Engine(seed=1)
    held = pd.DataFrame([command | engine.step(command) for command in engine_log[INPUTS].to_dict("records")])
    assert found(held) == []


def test_a_simulation_without_noise_is_left_alone():
    u = np.r_[np.random.default_rng(0).normal(size=500), np.full(200, 0.3)]
    assert found(pd.DataFrame({"u": u, "y": 2 * u}), ["u"], ["y"]) == []


def test_a_test_plan_is_left_alone():
    egr, rail = np.meshgrid([0, 20, 25, 30], [1, 2, 5, 10, 20, 50, 99])
    points = pd.DataFrame({"egr": egr.ravel(), "rail": rail.ravel()}, dtype=float)
    points["soot"] = np.exp(points.egr / 5) / points.rail
    assert found(points, ["egr", "rail"], ["soot"], in_order=False) == []


@settings(max_examples=30, phases=[Phase.generate])
@given(
    name=st.sampled_from(INPUTS + OUTPUTS),
    rows=st.lists(st.integers(0, 2999), min_size=1, max_size=5),
    fault=st.sampled_from(SENTINELS) | st.tuples(st.integers(20, 1200)),
)
def test_faults_anywhere_leave_the_gains(engine_cycles, gains, name, rows, fault):
    """Against the clean log with just those cells empty: fewer rows alone move a noisy gain by 5%."""
    spoiled, emptied = engine_cycles.copy(), engine_cycles.copy()
    if isinstance(fault, tuple):
        rows, fault = slice(rows[0] + 1, rows[0] + fault[0]), spoiled.loc[rows[0], name]
    spoiled.loc[rows, name], emptied.loc[rows, name] = fault, np.nan
    options = {"inputs": INPUTS, "outputs": OUTPUTS, "model": "arx"}
    expected = gains(fit(emptied, screen=False, **options))
    moves = engine_cycles[INPUTS].std().to_numpy()[:, None]
    change = abs(gains(fit(spoiled, **options)) - expected) * moves
    assert (change < 0.05 * (abs(expected) * moves).max(axis=0)).all()


def test_public_emissions_and_benchmarks_are_untouched(shared_data):
    records = [read_table(path) for path in sorted(shared_data.glob("bosch-gengine1/*/*.parquet"))]
    names = list(records[0])
    assert len(records) == 32
    assert Screen(names[:5], names[5:]).apply(records)[1] == []
    points = read_table(shared_data / "bosch-pengines" / "engine1_normalized.xlsx")
    names = list(points)[-11:]
    assert found(points, names[:4], names[4:], in_order=False) == []
    assert found(read_table(shared_data / "bouc-wen" / "train.csv"), ["u"], ["y"]) == []
    assert found(read_table(shared_data / "silverbox" / "SNLS80mV.csv"), ["V1"], ["V2"]) == []
    tanks = read_table(shared_data / "cascaded-tanks" / "dataBenchmark.csv")
    assert found(tanks, ["uEst", "uVal"], ["yEst", "yVal"]) == []


def test_only_the_frozen_ca50_is_found_in_the_public_diesel_log(shared_data):
    log = read_table(shared_data / "alberta-h2df" / "test_502.csv")
    [(name, kind, rows)] = found(log, list(log)[1:9], list(log)[9:])
    assert (name, kind, rows[0]) == ("fpga_lastCycle_agMFB50", "frozen", (1, 147))
