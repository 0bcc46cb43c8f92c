"""A small engine whose hazards are known, its envelope, and a way to run it through the real rig."""

import itertools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest

from hcci.identify import fit_envelope
from hcci.identify.runs.cleaning import misfired
from hcci.identify.runs.folder import RunFolder
from hcci.rig import Config, Experiment, load_config
from hcci.rig.planners.excitation.coverage import summarize_coverage
from hcci.simulator import Controller, LockStepBus

SAFE_POINT = {"safe_point": {"fuel_mass": 9.5, "ivo": 103.0, "evc": -98.0}}


def phasing(fuel_mass, ivo, evc):
    return 6 + 0.65 * (evc + 98) - 5 * (fuel_mass - 9.5) + 0.05 * (ivo - 103)


class Lagging:
    """Fuel acts in the next cycle and the valves slowly, so less fuel with an earlier EVC burns too late."""

    def __init__(self, seed, drift=0.0, lean_limit=0.0, late_cylinder=0.0):
        self.random, self.drift, self.lean_limit = np.random.default_rng(seed), drift, lean_limit
        self.fuel, self.valves = 9.5, np.array([103.0, -98.0])
        self.offset = late_cylinder if seed > 1000 else 0.0

    def step(self, command):
        fuel = command["fuel_mass"]
        self.valves += ([command["ivo"], command["evc"]] - self.valves) / 8
        self.offset += self.drift
        ca50 = phasing(self.fuel, *self.valves) + self.offset + 0.8 * self.random.normal()
        self.fuel = fuel
        dead = fuel < self.lean_limit and self.random.random() < 0.1
        return {
            "nmep": 0.0 if dead else 0.3 * fuel + 0.02 * self.random.normal(),
            "ca50": math.nan if dead else ca50,
            "max_pressure_rise": 3.0,
            "intake_temp": 53.0,
            "coolant_temp": 97.0,
            "ivo_actual": self.valves[0],
            "evc_actual": self.valves[1],
        }


@pytest.fixture(scope="session")
def envelope(tmp_path_factory):
    """The file of the band in which that engine's CA50 settles between 0 and 16 degrees."""
    spans = {name: (a.min, a.max) for name, a in load_config("simulated").actuators.items()}
    table = pd.DataFrame(
        itertools.product(*(np.linspace(*s, 5) for s in spans.values())), columns=list(spans)
    )
    table["ca50"] = phasing(**table)
    table = table.assign(ca50_std=0.8, nmep=0.3 * table["fuel_mass"], max_pressure_rise=3.0, speed=2500.0)
    limits = {
        "ca50": {"min": 0, "max": 16, "scatter": 2.5},
        "nmep": {"min": 1.5},
        "max_pressure_rise": {"max": 8},
    }
    path = tmp_path_factory.mktemp("envelope") / "envelope.json"
    fit_envelope(table, actuators=spans, limits=limits, conditions={"speed": 50}).save(path)
    return path


@dataclass
class Excited:
    run: RunFolder
    config: Config

    @property
    def misfires(self):
        return int(misfired(self.run.cycles, self.config, self.config.cleaning).sum())

    @property
    def summary(self):
        return summarize_coverage(self.run, self.config)

    @property
    def steps(self):
        """The levels and the cycles of each step."""
        steps = self.run.cycles.query("step > 0 and phase == 'excite'").groupby("step")
        return steps[list(self.config.actuators)].last().assign(hold=steps.size())

    def events(self, kind):
        return [event for event in self.run.events if event["event"] == kind]


@pytest.fixture(scope="session")
def excite(envelope, tmp_path_factory):
    def run(name="simulated", cycles=None, *, sets=None, engine=None, **options):
        config = load_config(name, SAFE_POINT | (sets or {}))
        out = tmp_path_factory.mktemp("run")
        options = {"envelope": envelope} | options
        experiment = Experiment.new(config, out, cycles=cycles, lock_step=True, **options)
        with LockStepBus(Controller.from_config(config, partial(Lagging, **engine or {}))) as bus:
            experiment.record_blocking([bus], armed=True)
        return Excited(RunFolder(out), config)

    return run


@pytest.fixture(scope="session")
def screened(excite):
    return excite(cycles=9000, sets={"excitation.reference_every": 1500})
