"""Whole runs over CAN, in lock-step."""

import asyncio
import gc
import json
import sys

import numpy as np
import pytest

from hcci.identify import InputError
from hcci.rig import Experiment, Step, load_config, replay, run_experiment
from hcci.simulator import Controller, LockStepBus

ACTUATORS = ["fuel_mass", "ivo", "evc"]
GOOD, LATE, DEAD = (9, 100, -100), (9, 100, -70), (9, 127, -100)


def steps(*levels, hold=6):
    return [Step(level, hold, ahead=True) for level in levels]


def after(calls, action):
    """Does something to the experiment once it has sent so many commands."""

    def wrap(bus, experiment):
        real, sent = bus.send, []

        def send(*arguments):
            sent.append(real(*arguments))
            if len(sent) in calls:
                action(experiment)

        bus.send = send

    return wrap


def test_a_run_ramps_in_holds_each_step_ramps_out_and_hands_back(rehearse, rig_kit):
    own_point = {"fuel_mass": 8.5, "ivo": 110, "evc": -100}
    run = rehearse(sets={"simulator.own_point": own_point})
    cycles = run.folder.cycles
    assert list(cycles.phase.unique()) == ["start", "excite", "stop"]
    assert cycles[ACTUATORS].iloc[0].to_dict() == own_point
    held = cycles[cycles.step > 0].groupby("step")
    assert held.size().tolist() == [4] * 20
    assert [tuple(row) for row in held[ACTUATORS].first().to_numpy()] == [s.levels for s in rig_kit.zigzag()]
    first_step, last_step = cycles.index[cycles.step > 0][[0, -1]]
    for ramp in (cycles.iloc[:first_step], cycles.iloc[last_step:-5]):
        assert (ramp[ACTUATORS].diff().abs().max() <= [0.1011, 1.011, 1.011]).all()
        assert ramp[ACTUATORS].iloc[-1].to_dict() == rig_kit.SAFE_POINT
    assert run.controller.state == "own"
    run.assert_paired(at_least=len(cycles))


def test_cycles_are_counted_from_the_first_step(rehearse):
    run = rehearse(sets={"cycles": 30})
    assert (run.folder.cycles.phase == "excite").sum() == 30
    assert run.folder.ending[0] == "completed"


def test_nothing_is_sent_unarmed(rehearse):
    run = rehearse(armed=False, wrap=lambda bus, _: setattr(bus, "send", pytest.fail))
    assert run.folder.ending == ("stopped", "the run was not armed, so nothing was sent")


def test_rounding_to_the_bus_never_leaves_the_limits(rehearse):
    limits = {"actuators.fuel_mass.min": 7.0434, "actuators.fuel_mass.max": 12.9167}
    run = rehearse(steps((0, 0, -500), (99, 124, -80), (np.nan, 100, -np.inf)), sets=limits)
    assert run.folder.cycles.fuel_mass.agg(["min", "max"]).tolist() == [7.044, 12.916]
    assert run.folder.cycles.evc.min() == -119


def test_a_trip_goes_at_once_to_the_next_step(rehearse):
    run = rehearse(steps(GOOD, LATE, GOOD), plant="Cliff")
    assert run.folder.cycles.query("phase == 'excite'").step.tolist() == [1] * 6 + [2] + [3] * 6
    assert [(e["guard"], e["number"]) for e in run.events("skip")] == [("late_combustion", 2)]


def test_repeated_skips_force_recovery_and_the_sequence_goes_on(rehearse, rig_kit):
    run = rehearse(steps(LATE, LATE, LATE, GOOD), plant="Cliff")
    cycles = run.folder.cycles.query("phase in ('excite', 'recover')")
    assert cycles.step.tolist() == [1, 2, 3] + [0] * 10 + [4] * 6
    assert cycles.query("phase == 'recover'")[ACTUATORS].drop_duplicates().to_dict("records") == [
        rig_kit.SAFE_POINT
    ]


def test_recoveries_that_lead_nowhere_abort(rehearse):
    run = rehearse(steps(*[DEAD] * 20), plant="Cliff", sets={"recovery.attempts": 2})
    assert run.folder.ending[0] == "aborted"
    assert "no step held after 2 recoveries" in run.folder.ending[1]


@pytest.mark.parametrize(("at", "reason"), [(0, "does not burn well"), (20, "did not recover")])
def test_an_engine_that_burns_late_at_the_safe_point_is_handed_back(rehearse, at, reason):
    run = rehearse(faults=[f"set:ca50=30@{at}"])
    assert reason in run.folder.ending[1]
    assert "ca50 is 30, above 21" in run.folder.ending[1]
    assert (run.folder.ending[0], run.controller.state) == ("aborted", "own")
    assert bool(run.events("step")) == bool(at)


@pytest.mark.parametrize(
    ("fault", "guard", "state", "cycles_in_control"),
    [
        ("set:coolant_temp=120@20", "coolant_temp", "own", 15 + 11),
        ("set:speed=3500@20", "speed", "own", 0),
        ("set:max_pressure_rise=30@20", "sustained_pressure_rise", "fuel_cut", 0),
        ("stick:evc@0", "evc_phaser", "own", 0),
    ],
)
def test_an_abort_does_what_its_guard_says(rehearse, fault, guard, state, cycles_in_control):
    own = {"simulator.own_point": {"fuel_mass": 9.4}}
    run = rehearse(steps((8, 90, -110), hold=80), faults=[fault], sets=own)
    assert run.folder.ending[0] == "aborted"
    assert run.folder.ending[1].startswith(f"{guard}:")
    assert run.controller.state == state
    later = run.folder.cycles.query(f"cycle > {run.events('abort')[0]['cycle']}").fuel_mass.tolist()
    ramp = [min(8 + 0.1 * cycle, 9.5) for cycle in range(1, cycles_in_control + 1)]
    assert later[: cycles_in_control + 1] == pytest.approx([*ramp, 9.4 if state == "own" else 0])


def test_a_slow_phaser_that_follows_is_not_taken_for_a_stuck_one(rehearse):
    swings = steps(*[(9, 100, -119), (9, 100, -69)] * 3, hold=30)
    assert rehearse(swings, plant="SlowPhaser").folder.ending[0] == "completed"
    stuck = rehearse(swings, plant="SlowPhaser", faults=["stick:evc@0"])
    assert stuck.folder.ending[1].startswith("evc_phaser: evc_actual is -98 and does not follow")


def test_the_run_waits_for_the_envelopes_conditions(rehearse):
    run = rehearse(conditions={"intake_temp": 56})
    assert run.folder.cycles.query("step == 1").intake_temp.iloc[0] == pytest.approx(51.01)
    never = rehearse(conditions={"coolant_temp": 60}, sets={"start.patience": 50})
    assert "coolant_temp is 97, not within 5 of 60" in never.folder.ending[1]
    assert not never.events("step")


def test_a_step_passes_its_way_points_and_turns_back_at_its_own_bounds(rehearse):
    wary = Step((9, 120, -100), 10, via=(((9, 105, -100), 2),), bounds={"ca50": (None, 11)}, fallback=GOOD)
    run = rehearse([Step(GOOD, 3), wary, Step(GOOD, 2)])
    assert run.folder.cycles.query("step == 2").ivo.tolist() == [105, 105, 120]
    seen = run.planner.seen[2]
    assert [(e.number, e.how, e.reason) for e in seen.endings] == [(2, "turned_back", "ca50")]
    assert (seen.levels, seen.cycles["ca50"].tolist()) == (GOOD, [10.5, 10.5, 12])
    run.assert_reproducible()


def test_a_planner_that_raises_ends_the_run_at_the_safe_point(rehearse):
    def failing():
        yield Step(GOOD, 3)
        raise RuntimeError("no more ideas")

    run = rehearse(failing())
    assert run.folder.ending == ("failed", "the planner failed: RuntimeError('no more ideas')")
    assert run.events("stop")
    assert run.controller.state == "own"


def test_the_operator_pauses_skips_and_stops(rehearse, rig_kit):
    keys = ["skip", "pause", "pause", "stop"]
    run = rehearse(rig_kit.zigzag(hold=50), wrap=after([20, 30, 70, 80], lambda e: e.press(keys.pop(0))))
    cycles = run.folder.cycles
    assert run.folder.ending == ("stopped", "the operator pressed stop")
    assert cycles.query("step > 0").groupby("step").size().tolist()[1:] == [10, 10]
    assert cycles.query("phase == 'pause'")[ACTUATORS].iloc[-1].to_dict() == rig_kit.SAFE_POINT
    run.assert_reproducible()


def test_two_sources_of_steps_are_refused(tmp_path):
    with pytest.raises(InputError, match="sequence and survey_only each decide"):
        Experiment.new("simulated", tmp_path / "run", sequence="steps.csv", survey_only=True)
    assert not (tmp_path / "run").exists()


def test_a_run_with_its_own_planner_is_not_resumed_with_ours(rehearse):
    run = rehearse(wrap=after([20], lambda e: e.press("stop")))
    with pytest.raises(InputError, match="a planner of your own"):
        Experiment.resumed(run.folder.path)


def test_a_cancelled_run_is_handed_back_and_reported(tmp_path, rig_kit):
    controller = Controller.from_config(load_config("simulated"), f"{rig_kit.TELLTALE}:TellTale")
    planner = rig_kit.Script(steps(GOOD, hold=10**6))

    async def cancel(bus):
        run = asyncio.create_task(run_experiment("simulated", bus, tmp_path, armed=True, planner=planner))
        while not planner.seen:
            await asyncio.sleep(0.001)
        run.cancel()
        await run

    with LockStepBus(controller) as bus, pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel(bus))
    assert json.loads((tmp_path / "summary.json").read_text())["reason"] == "the run was cancelled"
    assert controller.state == "own"


def test_four_cylinders_have_their_own_columns_and_guards(rehearse):
    run = rehearse(faults=["set:ca50_3=25@20+1"], sets={"cylinders": 4})
    row = run.folder.cycles.query("ca50_3 == 25").iloc[0]
    assert row.ca50 == pytest.approx((25 + 3 * row.ca50_1) / 4)
    assert [event["reason"] for event in run.events("skip")] == ["late_combustion: ca50_3 is 25, above 21"]


@pytest.mark.parametrize("echo", [True, False])
def test_a_slower_controller_is_paired_rightly(rehearse, echo):
    sets = {"link.latency": 3} | {f"actuators.{name}.echo": None for name in ACTUATORS if not echo}
    run = rehearse(sets=sets)
    run.assert_paired(at_least=90)
    assert run.folder.cycles.query("step > 0").groupby("step").size().tolist() == [4] * 20


def test_memory_does_not_grow_with_the_cycles(rehearse, rig_kit):
    blocks, planner = [], rig_kit.Script(rig_kit.zigzag(250, hold=25))

    def count(experiment):
        planner.seen.clear()
        gc.collect()
        blocks.append(sys.getallocatedblocks())

    rehearse(planner=planner, wrap=after([1000, 6000], count))
    assert blocks[1] - blocks[0] < 500


def test_the_raw_log_gives_the_same_rows(rehearse):
    run = rehearse(faults=["lose@20+2", "corrupt:Applied@30+1", "not_available:ca50@40+1"])
    run.assert_reproducible()


def test_replay_shows_what_another_threshold_would_have_tripped_on(rehearse):
    run = rehearse(steps(GOOD, (9, 120, -100), LATE, GOOD), plant="Cliff")
    result = replay(run.folder.path, {"guards.late_combustion.above": 11})
    cycles = run.folder.cycles
    assert result.identical
    assert result.trips["late_combustion"] == cycles.cycle[cycles.ca50 > 21].tolist()
    assert result.would_trip["late_combustion"] == cycles.cycle[cycles.ca50 > 11].tolist()


def test_replay_notices_a_log_that_does_not_explain_its_decisions(rehearse):
    path = rehearse(steps(GOOD, LATE, GOOD), plant="Cliff").folder.path
    (path / "cycles.csv").write_text((path / "cycles.csv").read_text().replace(",30.0,", ",10.0,"))
    result = replay(path)
    assert not result.identical
    assert result.difference["recorded"]["event"] == "trip"
