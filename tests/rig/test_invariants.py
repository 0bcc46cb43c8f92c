"""The invariants of docs/safety.md, over seeded random configs, steps and faults."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from hcci.data.can.assembly import CycleData
from hcci.data.wiring import FRAME_LOST
from hcci.rig import Step, load_config
from hcci.rig.planners.routes import Routes
from hcci.rig.supervisor.inputs import Answer, Fault, Key, Plan, Silence, Start, WayHome
from hcci.rig.supervisor.state import Command
from hcci.rig.supervisor.supervisor import Supervisor

BASE = load_config("simulated", {"guards.ivo_phaser": None, "guards.evc_phaser": None, "cycles": None})
HEALTHY = {
    "nmep": 2.5,
    "ca50": 8,
    "max_pressure_rise": 3,
    "speed": 2500,
    "intake_temp": 53,
    "coolant_temp": 97,
}
COMBUSTION = {
    "late": {"ca50": 25},
    "dead": {"nmep": -0.3, "ca50": math.nan},
    "knock": {"max_pressure_rise": 14.9},
    "knock off scale": {"max_pressure_rise": math.nan},
}
OTHER = {
    "hot": {"coolant_temp": 130},
    "other speed": {"speed": 2950},
    "no coolant value": {"coolant_temp": math.nan},
    "no pressure value": {"max_pressure_rise": math.nan},
    "frame lost": dict.fromkeys(("nmep", "ca50", "max_pressure_rise"), math.nan),
    "silence": {},
}
BLIND = ("no coolant value", "no pressure value", "frame lost")
EVENTS = [Key("pause", ""), Key("pause", ""), Key("skip", ""), Key("stop", ""), Fault("disk", "safe_point")]


def random_config(chance):
    sets = {
        "cylinders": chance.choice([1, 3]),
        "link.latency": chance.randint(1, 3),
        "start.prove": chance.randint(1, 5),
        "recovery.healthy": chance.randint(1, 10),
        "recovery.max_failing": chance.choice([5, 20, 30]),
        "constraints": chance.choice([[], ["ivo + evc <= 20", "ivo - 4 * fuel_mass >= 45"]]),
    }
    for name, actuator in BASE.actuators.items():
        sets[f"actuators.{name}.ramp"] = actuator.ramp * chance.uniform(0.5, 3)
        sets[f"actuators.{name}.rate"] = chance.choice([None, actuator.ramp * chance.uniform(0.7, 6)])
    for name in ("late_combustion", "pressure_rise", "coolant_temp"):
        window = chance.randint(1, 4)
        changes = {"count": chance.randint(1, window), "window": window, "invalid": chance.random() < 0.5}
        sets |= {f"guards.{name}.{key}": value for key, value in changes.items()}
    sets["guards.pressure_rise.action"] = chance.choice(["skip", "recover", "abort"])
    if chance.random() < 0.3:
        sets |= {"link.fuel_cut": None, "guards.sustained_pressure_rise": None}
    return load_config(BASE, sets)


def random_levels(chance):
    wild = [math.nan, math.inf, -1e9]
    return tuple(
        chance.choice(wild) if chance.random() < 0.05 else chance.uniform(a.min - 2, a.max + 2)
        for a in BASE.actuators.values()
    )


def random_step(chance):
    via = ((random_levels(chance), chance.randint(1, 3)),) * chance.randint(0, 1)
    fallback = chance.choice([None, random_levels(chance)])
    kinds = {"ahead": chance.random() < 0.5, "steered": chance.random() < 0.2}
    return Step(random_levels(chance), chance.choice([1, 3, 40]), via=via, fallback=fallback, **kinds)


def troubles(chance):
    """For each cycle, its trouble or an empty string."""
    for _ in range(12):
        yield from [""] * chance.randint(0, 30)
        yield from [chance.choice([*COMBUSTION, *OTHER])] * chance.choice([1, 1, 2, 4, 7, 12, 45])
    yield from [""] * 20


def report(config, cycle, command, trouble, cylinder):
    values = dict.fromkeys(config.units, 0.0) | dict(zip(config.actuators, command.levels, strict=True))
    off_scale = {}
    for name, healthy in HEALTHY.items():
        columns = list(config.sources(name))
        values |= dict.fromkeys([name, *columns], healthy)
        column = columns[cylinder % len(columns)]
        values[column] = (COMBUSTION | OTHER).get(trouble, {}).get(name, healthy)
        if (trouble, name) == ("knock off scale", "max_pressure_rise"):
            off_scale[column] = 1
    doubt = FRAME_LOST if trouble == "frame lost" else ""
    return CycleData(cycle, 0.0, values, doubt, command.tag, off_scale=off_scale)


def rehearse(seed):
    """Checks every command of one random run, and counts what the run met."""
    chance = random.Random(seed)
    config = random_config(chance)
    supervisor, limits = Supervisor(config), config.command_limits
    ramps = np.array([actuator.ramp for actuator in config.actuators.values()])
    state, met = supervisor.initial, Counter()

    def give(given):
        nonlocal state
        decision = supervisor.decide(state, given)
        state = decision.state
        if decision.ask_planner:
            give(Plan(random_step(chance), state.target))

    give(Start(-1, "excite", {"speed": 2500}))
    give(WayHome(Routes(((11.0, 100.0, -90.0), (10.0, 105.0, -95.0)), (1, -1))))
    resting = Command(config.safe_levels, enable=False, fuel_cut=False, tag=("start", 0))
    for cycle in range(8):
        give(report(config, cycle, resting, "", 0))
    in_flight = [supervisor.command(state)] * config.link.latency
    cylinder, lasted, previous, last_target = chance.randrange(3), 0, "", state.target
    for cycle, trouble in enumerate(troubles(chance), 8):
        before, in_force = in_flight[-1], in_flight.pop(0)
        give(Silence() if trouble == "silence" else report(config, cycle, in_force, trouble, cylinder))
        give(Answer(random_levels(chance) if chance.random() < 0.98 else None))
        if chance.random() < 0.004:
            give(chance.choice(EVENTS))
        command = supervisor.command(state)
        in_flight.append(command)
        lasted, previous = lasted + 1 if trouble == previous else 1, trouble

        assert limits.allows(command.levels, before.levels), "a command keeps limits, rates and constraints"
        if command.fuel_cut or not command.enable:
            met["fuel cut" if command.fuel_cut else "hand back"] += 1
            assert state.outcome and state.handed_back
            break
        stepping = bool(command.tag[1])
        moved = np.abs(np.subtract(command.levels, before.levels))
        if (moved > ramps * (1 + 1e-6)).any():
            # An actuator with a rate takes several cycles for one jump.
            travelling = state.target == last_target
            failing = trouble in COMBUSTION
            assert stepping or travelling or failing, "no jump without a combustion cause"
            assert travelling or failing or trouble not in (*BLIND, "silence"), "no jump while blind"
            met["jump"] += not stepping
        last_target = state.target
        if trouble in ("dead", "knock", "knock off scale"):
            assert lasted < config.recovery.max_failing, "a cylinder is not left dead or knocking"
        if trouble in (*BLIND, "other speed") and lasted >= 5:
            assert not stepping, "the rig retreats when a guard is blind or the conditions are left"
            met["retreat"] += 1
        if trouble in BLIND and lasted > config.link.max_lost + 1:
            assert state.outcome == "aborted", "no guard is blind for long"
            met["blind abort"] += 1
    return met


@pytest.mark.parametrize("first_seed", [0, 1000])
def test_the_invariants_hold_whatever_happens(first_seed):
    met = sum(map(rehearse, range(first_seed, first_seed + 60)), Counter())
    assert all(met[kind] for kind in ("fuel cut", "hand back", "jump", "retreat", "blind abort"))
