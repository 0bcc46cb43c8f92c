"""The rig's own reactions, in whole runs: retreats, failing cylinders, blind guards and conditions."""

import asyncio
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from hcci.identify.runs.folder import RunFolder
from hcci.rig import Experiment, Step, load_config
from hcci.rig.config.combustion import watches_combustion
from hcci.rig.planners.routes import find_routes
from hcci.rig.supervisor.inputs import Answer
from hcci.simulator import Controller, Engine, LockStepBus, run_simulated
from hcci.simulator.settings import parse_fault

ACTUATORS = ["fuel_mass", "ivo", "evc"]
RAMPS = np.array([0.1, 1, 1])
FAR = (12, 85, -80)


def watched(applied):
    """Notes what the controller applies in each cycle, also while its reports are lost."""

    def wrap(bus, experiment):
        controller, cycle = bus.controller, bus.controller.cycle

        def noting():
            frames = cycle()
            applied.append(list(controller.applied.values()))
            return frames

        controller.cycle = noting

    return wrap


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("lose:Phasers@30+7", "completed"),
        ("lose:Combustion1@30+12", "completed"),
        ("lose@30+8", "completed"),
        ("lose:Combustion1@30", "aborted"),
        ("lose@30", "aborted"),
        ("set:coolant_temp=130@30", "aborted"),
        ("not_available:max_pressure_rise@30", "aborted"),
        ("not_available:nmep@30", "aborted"),
    ],
)
def test_trouble_that_is_not_the_combustions_ramps_all_the_way_home(rehearse, rig_kit, fault, outcome):
    applied = []
    run = rehearse([Step(FAR, 80)], faults=[fault], wrap=watched(applied))
    levels = np.array(applied[25:])
    assert tuple(levels[0]) == FAR
    assert (np.abs(np.diff(levels, axis=0)) <= 1.02 * RAMPS).all()
    assert run.folder.ending[0] == outcome
    assert "handed back at the safe point" in run.events("end")[0]["engine"]
    run.assert_reproducible()


def test_lost_phaser_frames_at_the_envelopes_edge_cost_no_misfire(tmp_path):
    (tmp_path / "edge.csv").write_text("fuel_mass,ivo,evc,ramp,hold\n9.4158,81.014,-78.863,120,130\n")
    config = load_config("simulated", {"simulator.faults": [parse_fault("lose:Phasers@250+7")]})
    summary = run_simulated(config, tmp_path / "run", seed=40, sequence=tmp_path / "edge.csv", fit=False)
    assert (summary["outcome"], summary["recoveries"], summary["misfires"]) == ("completed", 1, 0)
    assert summary["engine"] == "the engine was handed back at the safe point; it was burning"


def test_the_route_home_goes_around_ground_that_is_not_stable():
    """The envelope is a band that bends around the middle of the box."""
    limits = load_config("simulated").command_limits

    def margin(levels):
        u = limits.to_unit(levels)
        return 1 - np.abs(np.hypot(u[..., 1] - 0.5, u[..., 2]) - 0.4) / 0.1

    angles = np.linspace(0, np.pi, 15)
    band = limits.from_unit(
        np.column_stack([np.full(15, 0.5), 0.5 + 0.4 * np.cos(angles), 0.4 * np.sin(angles)])
    )
    envelope = SimpleNamespace(stable=band, margin=margin, order_of=lambda names: [0, 1, 2])
    safe, start = tuple(band[0]), tuple(band[-1])
    waypoints = find_routes(envelope, safe, limits).waypoints(start, safe, limits.width)
    assert margin(np.linspace(start, safe)).min() < -1
    assert min(margin(np.linspace(a, b)).min() for a, b in pairwise([start, *waypoints, safe])) > 0


def test_a_combustion_trip_goes_back_to_the_last_good_levels_and_then_ramps(rehearse):
    run = rehearse([Step((11, 120, -100), 20), Step((11, 127, -100), 20)], plant="Cliff")
    after = run.folder.cycles.query(f"cycle > {run.events('trip')[0]['cycle']}")
    assert after.ivo.tolist()[:3] == [120, 119, 118]


@pytest.mark.parametrize("wired", [True, False])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("set:nmep_2=0@20", "cylinder 2 has been dead"), ("set:max_pressure_rise_3=14.9@20", "past its limit")],
)
def test_a_failing_cylinder_is_not_fuelled_for_long(rehearse, fault, cause, wired):
    unwired = {"guards.sustained_pressure_rise": None, "link.fuel_cut": None}
    unwired["link.messages.RigCommand.constants"] = {"FuelCut": 0}
    run = rehearse([Step(FAR, 80)], faults=[fault], sets={"cylinders": 3} | ({} if wired else unwired))
    assert run.events("abort")[0]["cycle"] - run.events("trip")[0]["cycle"] == 19
    assert run.controller.state == ("fuel_cut" if wired else "own")
    assert f"{cause} for 20 cycles" in run.folder.ending[1]
    assert cause in run.events("end")[0]["engine"]


def test_a_dead_cylinder_gets_the_levels_for_relighting(rehearse):
    run = rehearse([Step(FAR, 80)], faults=["set:nmep=0@20+6"], sets={"recovery.relight.ivo": None})
    dead = run.folder.cycles.query("nmep == 0")
    assert dead[ACTUATORS].to_numpy()[2:].tolist() == [[12, 103, -112]] * 4
    assert run.folder.ending[0] == "completed"


@pytest.mark.parametrize(
    ("fuel", "stages"),
    [([12, 7.1], [[7.1, 80, -112]] * 3 + [[9.5, 103, -98]] * 5), (12, [[9.5, 103, -98]] * 8)],
)
def test_relighting_is_eased_while_another_cylinder_knocks(rehearse, fuel, stages):
    faults = ["set:nmep_1=0@20+16", "set:max_pressure_rise_2=12@25+8"]
    run = rehearse([Step(FAR, 80)], faults=faults, sets={"cylinders": 2, "recovery.relight.fuel_mass": fuel})
    levels = run.folder.cycles.query("nmep_1 == 0")[ACTUATORS].to_numpy()
    np.testing.assert_allclose(levels[2:6], [[12, 80, -112]] * 4)
    np.testing.assert_allclose(levels[6:14], stages, atol=0.01)
    assert run.folder.ending[0] == "completed"
    run.assert_reproducible()


@pytest.mark.parametrize("cylinders", [1, 4])
def test_no_cylinder_goes_on_knocking_during_or_after_a_relighting(tmp_path, cylinders):
    """The built-in engine, with a step that puts the first cylinder's flame out."""

    class Interrupted(Engine):
        cycles = 0

        def __init__(self, seed):
            super().__init__(seed)
            self.first = seed == 0

        def step(self, command):
            self.cycles += 1
            unfuelled = self.first and 80 <= self.cycles < 83
            return super().step(command | {"fuel_mass": 0} if unfuelled else command)

    (tmp_path / "steps.csv").write_text("fuel_mass,ivo,evc,hold\n9,103,-100,100\n")
    config = load_config("simulated", {"cylinders": cylinders})
    job = {"sequence": tmp_path / "steps.csv", "plant": Interrupted, "fit": False}
    assert run_simulated(config, tmp_path / "run", **job)["outcome"] == "completed"
    cycles = RunFolder(tmp_path / "run").cycles
    assert (cycles.evc == -112).sum() > 5
    assert (cycles.filter(like="max_pressure_rise") > 8).sum().max() <= 2


def test_a_trip_under_a_controller_moves_no_further_than_five_cycles_of_the_ramp(rehearse):
    """Ten cycles earlier, the controller was at quite other levels."""

    def steer(bus, experiment):
        def answer(item):
            if getattr(item, "step", 0) and not experiment.loop.state.tripped:
                experiment.loop.inputs.append(Answer((7.5, 103, -112) if item.cycle < 40 else FAR))

        experiment.loop.listeners.append(answer)

    run = rehearse([Step(FAR, 80, steered=True)], faults=["set:ca50=25@36+1"], wrap=steer)
    levels = run.folder.cycles.set_index("cycle")[ACTUATORS]
    trip = run.events("trip")[0]["cycle"]
    assert (levels.fuel_mass[trip - 8], levels.fuel_mass[trip]) == (7.5, 12)
    assert (levels.loc[trip:].diff().abs().max() <= 5.1 * RAMPS).all()


def test_the_levels_for_relighting_are_not_kept_blindly(rehearse):
    run = rehearse([Step(FAR, 80)], faults=["set:nmep=0@20+3", "not_available:nmep@23+10"])
    blind = run.folder.cycles.query("nmep != nmep")
    assert blind.evc.iloc[0] == -112
    assert (blind.evc.diff()[1:] > 0).all()


def test_a_run_does_not_end_as_completed_on_a_dead_cylinder(rehearse):
    run = rehearse([Step((9.5, 103, -98), 10)], faults=["set:nmep=0@20"])
    assert run.events("stop")[0]["cycle"] < run.events("trip")[0]["cycle"]
    assert (run.folder.ending[0], run.controller.state) == ("aborted", "fuel_cut")


def test_an_off_scale_pressure_rise_reaches_the_fuel_cut(rehearse):
    run = rehearse(faults=["out_of_range:max_pressure_rise@20"])
    assert run.folder.ending[1].startswith(
        "sustained_pressure_rise: max_pressure_rise is off scale, above 15"
    )
    assert run.controller.state == "fuel_cut"
    run.assert_reproducible()


@pytest.mark.parametrize(
    ("fault", "max_age"),
    [("not_available:evc_actual@20", 0), ("lose:Phasers@20", 6)],
    ids=["invalid", "absent"],
)
def test_a_blind_guard_retreats_and_then_aborts_whatever_its_keys(rehearse, fault, max_age):
    sets = {f"measurements.{name}.max_age": max_age for name in ("ivo_actual", "evc_actual")}
    run = rehearse([Step(FAR, 200)], faults=[fault], sets=sets)
    first = run.folder.cycles.query("evc_actual != evc_actual").cycle.iloc[0]
    assert (run.events("recover")[0]["cycle"] - first, run.events("abort")[0]["cycle"] - first) == (4, 26)
    assert "_phaser is blind" in run.folder.ending[1]


@pytest.mark.parametrize(("cycles", "place"), [(200, "at the safe point"), (400, "away from the safe point")])
def test_a_blind_ramp_home_is_cut_short_only_if_it_is_very_long(rehearse, rig_kit, cycles, place):
    safe = rig_kit.SAFE_POINT
    step = Step((safe["fuel_mass"] + 2, safe["ivo"], safe["evc"]), 100)
    run = rehearse([step], faults=["lose:Combustion1@30"], sets={"actuators.fuel_mass.ramp": 2 / cycles})
    assert f"handed back {place}" in run.events("end")[0]["engine"]
    assert not run.events("missed")


def test_a_window_survives_short_steps(rehearse, rig_kit):
    sets = {"guards.late_combustion.count": 2, "guards.late_combustion.window": 3}
    run = rehearse(rig_kit.zigzag(200, hold=1), faults=["set:ca50=25@20+30"], sets=sets)
    first = run.folder.cycles.query("ca50 == 25").cycle.iloc[0]
    assert (run.events("trip")[0]["cycle"], run.events("recover")[0]["cycle"]) == (first + 1, first + 3)


def test_the_rig_retreats_and_waits_while_the_conditions_are_left(rehearse, rig_kit):
    run = rehearse(rig_kit.zigzag(), faults=["set:speed=2950@20+60"], conditions={"speed": 2500})
    outside = run.folder.cycles.query("speed == 2950")
    assert set(outside.phase[3:]) == {"pause"}
    assert outside[ACTUATORS].iloc[-1].to_dict() == rig_kit.SAFE_POINT
    assert run.events("wait")[0]["reason"] == "speed is 2950, not within 50 of 2500"
    assert (run.folder.ending[0], len(run.events("step"))) == ("completed", 20)
    run.assert_reproducible()


def test_a_planner_moves_the_safe_point_and_the_conditions(rehearse, rig_kit):
    def steps():
        yield Step(FAR, 10, ahead=True)
        planner.safe_point, planner.conditions = (10, 100, -95), {"intake_temp": 56}
        yield Step((8, 90, -100), 10, ahead=True)

    planner = rig_kit.Script(steps())
    run = rehearse(planner=planner)
    cycles = run.folder.cycles
    second = cycles.query("step == 2").index[0]
    assert cycles.intake_temp[second] > 51
    assert cycles[ACTUATORS].loc[second - 1].tolist() == [10, 100, -95]
    assert cycles[ACTUATORS].iloc[-6].tolist() == [10, 100, -95]
    run.assert_reproducible()


def test_rates_and_constraints_hold_on_the_bus_when_cycles_go_unanswered(rehearse, rig_kit):
    applied, swings = [], [Step((9, 78 + 46 * (n % 2), -80), 25, ahead=True) for n in range(6)]
    sets = {"actuators.ivo.rate": 2, "constraints": ["ivo + evc <= 20"]}
    faults = ["lose:Phasers@35+3", "lose:Conditions@60+2", "set:nmep=0@90+4"]
    rehearse(swings, faults=faults, sets=sets, wrap=watched(applied)).assert_reproducible()
    _, ivo, evc = np.array(applied).T
    assert np.abs(np.diff(ivo)).max() == pytest.approx(2, abs=0.02)
    assert (ivo + evc).max() == pytest.approx(20, abs=0.02)


@pytest.mark.parametrize("latency", [1, 3])
def test_a_command_after_dropped_ones_keeps_the_rate_as_far_as_the_echo_can_show(rehearse, latency):
    applied, sets = [], {"actuators.ivo.rate": 0.5, "link.latency": latency}
    steps = [Step((9.5, 83, -98), 60)]
    run = rehearse(
        steps, faults=["lose_commands@15+8", "lose_commands@75+8"], sets=sets, wrap=watched(applied)
    )
    ivo = np.array(applied)[:, 1]
    assert (ivo.min(), ivo[-1], run.folder.ending[0]) == (83, 103, "completed")
    assert np.abs(np.diff(ivo)).max() == pytest.approx(0.5 * latency, abs=0.02)
    run.assert_reproducible()


def test_a_retreat_waits_for_a_controller_that_drops_commands(rehearse):
    applied = []
    run = rehearse(
        [Step(FAR, 80)], faults=["set:coolant_temp=130@30", "lose_commands@36+8"], wrap=watched(applied)
    )
    assert (np.abs(np.diff(applied[25:], axis=0)) <= 1.02 * RAMPS).all()
    assert "handed back at the safe point" in run.events("end")[0]["engine"]


def test_a_retreat_does_not_wait_for_ever(rehearse):
    run = rehearse([Step(FAR, 80)], faults=["lose:Phasers@30", "ignore@30"])
    assert "the controller ignored the commands" in run.folder.ending[1]


def test_a_slow_signal_has_the_whole_ramp_to_come_back(rehearse):
    sets = {"guards.coolant_temp.action": "recover", "actuators.ivo.ramp": 0.1}
    run = rehearse([Step(FAR, 80)], faults=["set:coolant_temp=115@30+170"], sets=sets)
    assert (run.folder.ending[0], len(run.events("recovered"))) == ("completed", 1)


NO_MISFIRE_RULE = {"cleaning.misfire.ca50": None, "cleaning.misfire.nmep": None}


@pytest.mark.parametrize(
    "sets",
    [NO_MISFIRE_RULE, NO_MISFIRE_RULE | {"guards.nmep_collapse": None}, {"cleaning.misfire.nmep": None}],
    ids=["by a guard on the work", "by a phasing that is invalid", "with a rule on the phasing alone"],
)
def test_a_dead_cylinder_is_found_whatever_the_misfire_rule(rehearse, sets):
    faults = ["set:nmep_2=0@20", "not_available:ca50_2@20"]
    run = rehearse([Step(FAR, 80)], faults=faults, sets=sets | {"cylinders": 2})
    assert run.folder.ending[1].startswith("cylinder 2 has been dead for 20 cycles")
    assert run.folder.cycles.query("nmep_2 == 0")[ACTUATORS].iloc[2].tolist() == [12, 80, -112]
    assert run.controller.state == "fuel_cut"


@pytest.mark.parametrize(
    ("fault", "sets"),
    [
        ("set:max_pressure_rise=14@20", {"cleaning.misfire.max_pressure_rise": {"above": 12}}),
        ("set:ca50=-15@20", {}),
    ],
)
def test_a_misfire_rule_on_a_signal_leaves_its_other_limits_in_force(rehearse, fault, sets):
    run = rehearse([Step(FAR, 80)], faults=[fault], sets=sets)
    assert "has been past its limit for 20 cycles" in run.folder.ending[1]
    assert run.controller.state == "fuel_cut"


def test_only_signals_of_single_cycles_count_as_combustion():
    extra = {
        "measurements.exhaust": {"signal": "Combustion{cylinder}.Exhaust", "unit": "°C"},
        "measurements.oil": {"signal": "Conditions.Oil", "unit": "bar"},
        "measurements.pmax": {"signal": "Combustion1.Pmax", "unit": "bar"},
        "guards.exhaust": {"signal": "exhaust", "above": 750, "action": "skip"},
        "guards.oil": {"signal": "oil", "below": 1, "action": "abort"},
        "guards.pmax": {"signal": "pmax", "above": 150, "action": "abort"},
        "guards.early_combustion.combustion": False,
    }
    config = load_config("simulated", extra)
    found = {name for name, guard in config.guards.items() if watches_combustion(guard, config)}
    assert found == {"late_combustion", "nmep_collapse", "pressure_rise", "sustained_pressure_rise", "pmax"}


def test_a_resumed_run_writes_nothing_before_it_is_armed(tmp_path):
    config = load_config("simulated", {"simulator.faults": [parse_fault("restart@200")]})
    run_simulated(config, tmp_path, survey_only=True, fit=False)

    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}

    before = files()
    assert tmp_path / "points.csv" in before
    experiment = Experiment.resumed(tmp_path, lock_step=True)
    with LockStepBus(Controller.from_config(config)) as bus:
        asyncio.run(experiment.record([bus], armed=False))
    assert files() == before
    assert RunFolder(tmp_path).ending[0] == "aborted"
