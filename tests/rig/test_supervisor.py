"""The supervisor's rules, without a bus."""

import copy
import math

import pytest

from hcci.data.can.assembly import CycleData
from hcci.rig import Step, load_config
from hcci.rig.supervisor.inputs import Fault, Plan, Start
from hcci.rig.supervisor.modes import TRANSITIONS, Mode, Trigger
from hcci.rig.supervisor.supervisor import Supervisor

GUARDS = {
    "late": {"signal": "ca50", "above": 21, "invalid": True, "action": "skip"},
    "collapse": {"signal": "nmep", "below": 1, "action": "recover"},
    "hot": {"signal": "coolant_temp", "above": 110, "action": "abort"},
    "fast": {"signal": "speed", "above": 3000, "action": "abort", "abort": "hand_back"},
    "knock": {"signal": "max_pressure_rise", "above": 15, "action": "abort", "abort": "fuel_cut"},
}
SAFE = (9.5, 103.0, -98.0)
HEALTHY = {
    "nmep": 2.5,
    "ca50": 8,
    "max_pressure_rise": 3,
    "speed": 2500,
    "intake_temp": 53,
    "coolant_temp": 97,
}
BARE = load_config("simulated").model_copy(update={"guards": {}})


class Harness:
    """Feeds a supervisor, with each command coming into force `latency` cycles later."""

    def __init__(self, latency=1, **sets):
        safe = dict(zip(BARE.actuators, SAFE, strict=True))
        config = load_config(BARE, {"guards": GUARDS, "safe_point": safe, "start.prove": 1} | sets)
        self.supervisor, self.events = Supervisor(config), []
        self.state, self.in_flight = self.supervisor.initial, [(None, 0)] * latency
        self.give(Start(-1, "excite", {}))
        while self.state.mode is not Mode.WAIT:
            self.cycle()

    def give(self, given):
        before = copy.copy(self.state)
        decision = self.supervisor.decide(self.state, given)
        assert self.state == before
        self.state = decision.state
        self.events += decision.events
        self.command = self.supervisor.command(self.state)

    def plan(self, levels, hold=10, **more):
        self.give(Plan(Step(levels, hold, ahead=True, **more), SAFE))
        self.in_flight[-1] = self.command, self.state.step_number

    def cycle(self, **changes):
        self.in_force, self.steps_begun_then = self.in_flight.pop(0)
        levels, tag = (self.in_force.levels, self.in_force.tag) if self.in_force else (SAFE, None)
        values = dict.fromkeys(self.supervisor.config.units, math.nan)
        values |= dict(zip(self.supervisor.config.actuators, levels, strict=True)) | HEALTHY | changes
        self.give(CycleData(self.state.cycle + 1, 0.0, values, tag=tag))
        self.in_flight.append((self.command, self.state.step_number))

    def logged(self, kind):
        return [event for event in self.events if event["event"] == kind]


def test_every_mode_has_a_row_and_leads_to_the_end():
    assert set(TRANSITIONS) == set(Mode)
    for mode in Mode:
        for _ in range(3):
            mode = TRANSITIONS[mode].get(Trigger.HAND_BACK) or TRANSITIONS[mode].get(Trigger.READY, mode)
        assert mode is Mode.DONE


def test_reports_in_flight_skip_nothing_further():
    harness = Harness(latency=4)
    harness.plan((8, 90, -80))
    harness.plan((9, 95, -90))
    for _ in range(3):
        harness.cycle()
    for _ in range(4):
        harness.cycle(ca50=30)
    assert [event["number"] for event in harness.logged("skip")] == [1]
    assert harness.command.levels == (9, 95, -90)


def test_trips_on_steps_that_are_already_over_still_force_recovery():
    harness = Harness(latency=3)
    for number in range(6):
        harness.plan((8 + number / 10, 90, -80), hold=1)
        harness.cycle(ca50=30 if number >= 2 else 8)
    assert not harness.logged("skip")
    assert harness.state.mode is Mode.RECOVER


def test_a_window_forgets_old_cycles():
    harness = Harness(**{"guards.late.count": 2, "guards.late.window": 3})
    harness.plan((8, 90, -80), hold=6)
    harness.plan((9, 95, -90))
    for ca50 in (30, 8, 8, 30, 8, 8, 30, 8):
        harness.cycle(ca50=ca50)
    assert not harness.logged("skip")
    harness.cycle(ca50=30)
    assert [event["number"] for event in harness.logged("skip")] == [2]


def test_a_guard_watches_every_cylinder():
    harness = Harness(cylinders=1)
    four = Supervisor(load_config(harness.supervisor.config, {"cylinders": 4}))
    values = dict.fromkeys(four.config.units, 5.0) | {"ca50_3": 25}
    _, trips = four.guards.check(four.guards.initial, CycleData(0, 0.0, values))
    assert [trip.reason for trip in trips] == ["late: ca50_3 is 25, above 21"]


def test_a_step_chosen_for_levels_that_were_left_is_dropped():
    harness = Harness()
    harness.give(Plan(Step((8, 90, -80), 10), origin=(8.1, 90, -80)))
    assert harness.logged("dropped")
    assert harness.command.levels == SAFE


def test_a_fault_of_the_rig_ramps_home_and_a_misfire_on_the_way_hastens_that():
    harness = Harness()
    harness.plan((12, 103, -98))
    harness.cycle()
    harness.give(Fault("the disk is full", "safe_point"))
    assert (harness.state.outcome, harness.command.levels[0]) == ("aborted", pytest.approx(11.9))
    harness.cycle(ca50=30)
    assert harness.command.levels[0] == pytest.approx(11.4)
    harness.cycle()
    assert harness.command.levels[0] == pytest.approx(11.3)


def test_a_milder_abort_gives_way_to_a_harder_one_and_the_first_cause_stands():
    harness = Harness()
    harness.cycle(coolant_temp=120)
    assert harness.command[:3] == (SAFE, True, False)
    harness.cycle(max_pressure_rise=20)
    assert harness.command.fuel_cut
    assert harness.state.reason.startswith("hot")
