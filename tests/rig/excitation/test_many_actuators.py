"""Nine actuators, some of them slow, with a constraint, and no bundled name among the results."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc

from hcci.identify import fit_envelope
from hcci.identify.risk.model import RiskModel
from hcci.identify.runs.folder import RunFolder
from hcci.rig import load_config, plan
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.excitation.region import Region
from hcci.simulator import run_simulated

FAST = {name: {} for name in ("a", "b", "c", "pilot", "main")}
SLOW = {
    "cam": {"rate": 10},
    "swirl": {"min_hold": 60},
    "egr": {"rate": 2, "min_hold": 100},
    "boost": {"rate": 1.5, "min_hold": 150},
}
ACTUATORS = FAST | SLOW
RESULTS = ("load", "phasing", "rpm")
RESOLUTION = 0.01


def phasing(levels):
    return 10 + 0.04 * (sum(levels[name] for name in ACTUATORS) - 450)


class Engine:
    def __init__(self, seed=0):
        self.random, self.phasing = np.random.default_rng(seed), 10.0

    def step(self, command):
        self.phasing += (phasing(command) - self.phasing) / 3
        noise = self.random.normal(size=2)
        return {
            "load": command["a"] / 10 + 0.05 * noise[0],
            "phasing": self.phasing + 0.3 * noise[1],
            "rpm": 2000,
        }


def dbc_message(number, name, signals, scale):
    lines = [f"BO_ {number} {name}: 32 Node"]
    for index, signal in enumerate(signals):
        lines.append(f' SG_ {signal} : {16 * index}|16@1- ({scale.get(signal, RESOLUTION)},0) [0|0] "" Node')
    return "\n".join(lines)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    dbc = tmp_path_factory.mktemp("dbc") / "engine.dbc"
    whole = {"enable": 1, "rpm": 1, "count": 1}
    messages = (
        dbc_message(1, "Command", ["enable", *ACTUATORS], whole),
        dbc_message(2, "Report", ["count", *RESULTS], whole),
    )
    dbc.write_text('VERSION ""\n\nBU_: Node\n\n' + "\n\n".join(messages) + "\n")
    return load_config(
        {
            "bus": {"interface": "virtual", "fd": True},
            "link": {
                "dbc": str(dbc),
                "enable": "Command.enable",
                "speed": "rpm",
                "messages": {"Report": {"cycle": "count"}},
            },
            "actuators": {
                name: {"min": 0, "max": 100, "ramp": 1, "signal": f"Command.{name}", **keys}
                for name, keys in ACTUATORS.items()
            },
            "constraints": ["main - pilot >= 8", "egr + a <= 150"],
            "measurements": {name: {"signal": f"Report.{name}"} for name in RESULTS},
            "safe_point": dict.fromkeys(ACTUATORS, 50) | {"main": 60, "pilot": 40},
            "guards": {"late": {"signal": "phasing", "above": 16, "action": "skip"}},
            "model": {"outputs": ["load", "phasing"], "model": "arx"},
            "excitation": {"reference_every": 1500},
            "simulator": {"speed": 2000},
        }
    )


def envelope_file(folder, half_width):
    table = pd.DataFrame(50 + half_width * (2 * qmc.Sobol(9, rng=0).random(128) - 1), columns=list(ACTUATORS))
    table[["main", "pilot"]] += np.array([10, -10]) * (half_width < 40)
    spans = dict.fromkeys(ACTUATORS, (0, 100))
    fit_envelope(table.assign(phasing=phasing(table)), actuators=spans, limits={"phasing": {"max": 13}}).save(
        folder
    )
    return folder / "envelope.json"


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return envelope_file(tmp_path_factory.mktemp("wide"), 50)


def rests(levels):
    """The cycles for which an actuator stood still between two moves."""
    moves = np.flatnonzero(np.diff(levels))
    gaps = np.diff(moves)
    return gaps[gaps > 1]


def check_commands(cycles):
    assert (cycles["main"] - cycles["pilot"]).min() >= 8 - RESOLUTION
    assert (cycles["egr"] + cycles["a"]).max() <= 150 + RESOLUTION
    for name, keys in SLOW.items():
        assert np.abs(np.diff(cycles[name])).max() <= keys.get("rate", 100) + RESOLUTION
        assert rests(cycles[name].to_numpy()).min() >= keys.get("min_hold", 1)


@pytest.mark.parametrize("strategy", ["screened", "paper"])
def test_slow_actuators_rest_while_fast_ones_step(config, wide, strategy, tmp_path):
    config = load_config(config, {"excitation.strategy": strategy})
    summary = run_simulated(config, tmp_path / "run", plant=Engine, envelope=wide, cycles=4000)
    assert (summary["outcome"], summary["problems"]) == ("completed", [])
    assert "cleaning.misfire names no measurement" in " ".join(summary["verdict"])
    run = RunFolder(tmp_path / "run")
    cycles = run.cycles.query("phase == 'excite'")
    check_commands(cycles)
    moves = {name: len(rests(cycles[name].to_numpy())) for name in ACTUATORS}
    assert moves["b"] > 2.5 * moves["boost"] > 25
    assert summary["excitation"]["in_pairs"]
    assert 0.4 < summary["excitation"]["coverage"] < 0.9
    assert strategy == "paper" or sum(event["event"] == "reference" for event in run.events) >= 2
    assert RiskModel.load(run.path).names == list(ACTUATORS)


def test_a_plan_keeps_the_rates_by_itself(config, wide):
    table = plan(config, wide, cycles=6000)
    commands = [np.array([config.safe_levels])]
    for row in table.itertuples():
        levels = [getattr(row, name) for name in ACTUATORS]
        assert sum(map(len, commands)) - 1 == row.start
        commands += [np.linspace(commands[-1][-1], levels, row.ramp + 1)[1:], np.tile(levels, (row.hold, 1))]
    check_commands(pd.DataFrame(np.vstack(commands), columns=list(ACTUATORS)))


def test_a_hasty_sequence_waits_for_its_slow_actuators(config, tmp_path):
    table = pd.DataFrame([config.safe_point] * 4).assign(boost=[20, 20, 80, 30], b=[10, 90, 10, 90])
    table.assign(
        egr=[50, 10, 40, 60], swirl=[10, 20, 30, 40], cam=[0, 90, 0, 90], hold=5, ramp=[0, 0, 2, 0]
    ).to_csv(tmp_path / "steps.csv", index=False)
    run_simulated(config, tmp_path / "run", plant=Engine, sequence=tmp_path / "steps.csv", fit=False)
    cycles = RunFolder(tmp_path / "run").cycles.query("phase == 'excite'")
    check_commands(cycles)
    ends = cycles.query("step > 0").groupby("step")["boost"].apply(lambda boost: boost.tail(5).tolist())
    assert ends.tolist() == [[level] * 5 for level in table["boost"]]


@pytest.mark.parametrize("half_width", [50, 8])
def test_coverage_needs_many_steps_however_small_the_envelope(config, tmp_path, half_width):
    region = Region.load(config, Path(envelope_file(tmp_path, half_width)))
    grid = CoverageGrid(region)
    source = region.even_points(1)
    points = np.array([next(source) for _ in range(600)])
    assert region.contains(points).all()

    def coverage(points):
        return grid.coverage(25 * grid.visits(points))

    assert coverage(points[:6]) < 0.2
    assert coverage(points) > 0.95
    # An actuator that hardly moves spoils each of its eight pairs.
    assert coverage(np.where(np.arange(9) == 0, points[0], points)) < 0.85
