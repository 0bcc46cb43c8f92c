"""`hcci run --track` on the simulated engine, through the supervisor."""

import asyncio
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from unittest import mock

import can
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from hcci.data.limits import Interval
from hcci.identify import Envelope, load_model
from hcci.identify.control import objective
from hcci.identify.control.envelope_facets import EnvelopeFacets
from hcci.identify.control.horizon import Horizon
from hcci.identify.control.predictive import PredictiveController
from hcci.identify.control.risk_limit import RiskLimit
from hcci.identify.risk.model import RiskModel
from hcci.identify.runs.folder import RunFolder
from hcci.rig import Experiment, load_config, replay, run_experiment
from hcci.rig.tracking.output_limits import accepted_risks
from hcci.rig.tracking.tracker import Tracker
from hcci.simulator import Controller, LockStepBus, Server
from hcci.simulator.settings import parse_fault

ACTUATORS = ["fuel_mass", "ivo", "evc"]
STEPS = "nmep,ca50,hold\n2.3,6,80\n2.6,8,80\n2.1,5,80\n"


def settled_errors(cycles):
    """The mean error in the second half of each step."""
    late = cycles.groupby("step").tail(40)
    errors = late[["nmep", "ca50"]] - late[["nmep_target", "ca50_target"]].to_numpy()
    return errors.groupby(late["step"]).mean().abs().max()


def events(summary, kind):
    return [event for event in RunFolder(summary["folder"]).events if event["event"] == kind]


@pytest.mark.parametrize(
    "sets",
    [{}, {"link.latency": 2}, {"simulator.engine.intake_temp": 60, "start.conditions.intake_temp": 20}],
    ids=["plain", "latency", "warm"],
)
def test_it_reaches_its_targets_without_offset_and_replays(track, sets):
    summary, cycles = track(STEPS, sets)
    assert (summary["outcome"], summary["misfires"], summary["problems"]) == ("completed", 0, [])
    assert cycles["nmep_target"].tolist() == [2.3] * 80 + [2.6] * 80 + [2.1] * 80
    assert (settled_errors(cycles) < [0.02, 0.7]).all()
    assert cycles["nmep"].iloc[80] > 2.45, "the step is made in its first cycle"
    rmse = np.sqrt(((cycles["ca50"] - cycles["ca50_target"]) ** 2).mean())
    assert summary["tracking"]["outputs"]["ca50"]["rmse"] == pytest.approx(rmse)
    assert replay(summary["folder"]).identical
    assert "Cycles to settle" in Path(summary["report"]).read_text("utf-8")


def test_a_ramp_and_another_unit_are_read_as_in_a_sequence(track):
    _, cycles = track("NMEP [kPa];hold;ramp\n230;3;\n250;2;4\n")
    assert cycles["nmep_target"].tolist() == pytest.approx([2.3] * 3 + [2.35, 2.4, 2.45, 2.5, 2.5, 2.5])
    assert "ca50_target" not in cycles


def test_it_looks_ahead_only_if_asked(track):
    tables = "nmep,ca50,hold\n2.3,4,20\n2.3,4,5\n", "nmep,ca50,hold\n2.3,4,20\n2.6,9,5\n"
    for look_ahead in (False, True):
        same, changed = (
            track(table, {"tracking.look_ahead": look_ahead})[1][ACTUATORS][:20] for table in tables
        )
        assert same.equals(changed) != look_ahead


def test_targets_out_of_reach_are_approached_inside_the_envelope_and_reported(track, identified):
    summary, cycles = track("nmep,ca50,hold\n6,5,60\n0.2,30,60\n3,-15,60\n2.3,6,60\n")
    assert (summary["outcome"], summary["misfires"]) == ("completed", 0)
    commands = [event["levels"] for event in events(summary, "answer")]
    assert Envelope.load(identified).contains(commands).all()
    assert cycles["nmep"][30:60].mean() > 2.8
    missed = summary["tracking"]["not_reached"]
    assert {entry["row"] for entry in missed} == {f"target {row} of 4" for row in (1, 2, 3)}
    assert all(entry["limits"] for entry in missed)
    assert "out of reach" in " ".join(summary["verdict"])


def test_a_step_that_never_settles_has_no_settling_time(track):
    summary, _ = track("nmep,hold\n2.3,30\n6,60\n")
    assert pd.isna(summary["tracking"]["outputs"]["nmep"]["settling_cycles"])
    assert "took a median" not in " ".join(summary["verdict"])


def test_it_keeps_four_deviations_of_the_noise_from_a_limit_on_an_output(track, identified, monkeypatch):
    monkeypatch.setattr(objective, "USUAL_SCATTER", np.inf)  # or it gives way further, as the next test shows
    summary, cycles = track("nmep,ca50,hold\n2.3,16,150\n", {"cleaning.misfire.ca50.above": 12})
    assert "ca50 max" in summary["tracking"]["binding"]
    assert cycles["ca50"][50:].mean() == pytest.approx(12 - 4 * load_model(identified).noise[1], abs=0.5)


def test_the_controller_leaves_no_blas_threads_spinning(track, monkeypatch):
    threads, prepare = set(), Tracker.prepare

    def counting(self, state):
        threads.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        prepare(self, state)

    monkeypatch.setattr(Tracker, "prepare", counting)
    with threadpool_limits(2, "blas"):
        track("nmep,hold\n2.3,5\n")
    assert threads == {1}


def test_a_late_target_gives_way_while_the_scatter_grows(identified):
    config, model = load_config("simulated"), load_model(identified)
    limits, safe = {"ca50": Interval(-5, 13)}, np.array(config.safe_levels)
    goal = objective.Objective(model, ["ca50"], config.command_limits, safe, limits, config.tracking)
    targets, passed = goal.within_reach(np.array([[25.0]]))
    assert (targets.item(), passed) == (13, {"ca50 max"})
    for cycle in range(10):
        swing = 3 * (-1) ** cycle
        goal.observer.update(config.safe_point | {"ca50": goal.safe_outputs[0] + swing}, burned=True)
    assert goal.within_reach(np.array([[25.0]]))[0].item() < 10


@pytest.mark.parametrize("error", [4, -4])
def test_the_risk_model_is_corrected_only_toward_the_limit(identified, error):
    config, risk = load_config("simulated"), RiskModel.load(identified)
    limits, safe = config.command_limits, np.array(config.safe_levels)
    horizon = Horizon(4, limits, np.zeros(3), np.ones(3))
    limit = RiskLimit(risk, limits, horizon, limits.to_unit(safe), accepted_risks(config, risk.limits))
    late = [one.guard for one in risk.limits].index("late_combustion")
    before = risk.drift[late]
    cycle = config.safe_point | {"ca50": risk.limits[late].value - risk.safe_distance[late] + error}
    first_error = risk.errors(cycle)[late]
    for _ in range(40):
        limit.follow(cycle)
    assert first_error * error > 0
    assert risk.drift[late] - before == pytest.approx(max(first_error, 0), rel=0.02)


def test_a_condition_beyond_the_training_range_does_not_make_every_move_risky(track):
    warm = {"simulator.engine.intake_temp": 63, "start.conditions.intake_temp": 20}
    with mock.patch.object(RiskModel, "follow", autospec=True, side_effect=RiskModel.follow) as follow:
        _, cycles = track("nmep,hold\n2.3,5\n", warm)
    assert max(call.args[1]["intake_temp"] for call in follow.call_args_list) < 58 < cycles.intake_temp.min()


def test_a_plan_that_grazes_the_envelopes_edge_is_followed():
    facets = EnvelopeFacets(lambda points: 0.5 - points[:, 0], np.zeros((1, 2)), np.zeros(2), np.ones(2))
    points = np.array([[0.499, 0.9], [0.499, 0.9], [0.6, 0.9]])
    assert facets.shares_inside(np.array([0.495, 0.1]), points).tolist() == [1, 0, 0]


def test_it_gets_past_a_notch_in_the_envelope(track, monkeypatch):
    whole = Envelope.margin_of_inputs

    def notched(envelope, x):
        return np.minimum(whole(envelope, x), np.abs(x[:, 0] - 9.5) - 0.1)

    monkeypatch.setattr(Envelope, "margin_of_inputs", notched)
    _, cycles = track(STEPS)
    assert settled_errors(cycles)["nmep"] < 0.02
    assert ((cycles["fuel_mass"] - 9.5).abs() > 0.099).all()


def test_it_keeps_a_tighter_guard_on_a_signal_that_the_model_lacks(track, identified):
    table = "nmep,ca50,hold\n2.0,6,40\n2.9,3,60\n"
    assert track(table)[1]["max_pressure_rise"].max() > 6.5
    summary, cycles = track(table, {"limits.highest_pressure_rise": 6.5})
    assert summary["outcome"] == "completed" and cycles["max_pressure_rise"].max() < 6.5
    learned, tightened = RiskModel.load(identified), RiskModel.load(Path(summary["folder"], "using"))
    commands = cycles[ACTUATORS].to_numpy()[None]
    raised = (tightened.log_exceedance(commands) - learned.log_exceedance(commands)).mean(axis=(0, 1))
    assert raised[[limit.guard for limit in learned.limits].index("pressure_rise")] > 1


def test_it_plans_within_rates_holds_and_constraints(track):
    sets = {"actuators.fuel_mass.rate": 0.1, "actuators.ivo.min_hold": 10, "constraints": ["ivo + evc <= 6"]}
    summary, cycles = track(STEPS, sets)
    wanted = np.array([event["levels"] for event in events(summary, "answer")])
    assert load_config("simulated", sets).command_limits.allows(wanted[1:], wanted[:-1]).all()
    assert np.diff(np.flatnonzero(np.diff(wanted[:, 1]))).min() >= 10
    assert (settled_errors(cycles) < [0.02, 0.7]).all()
    assert {"fuel_mass rate", "ivo + evc <= 6"} <= summary["tracking"]["binding"].keys()


def test_it_rides_through_invalid_and_lost_cycles(track):
    faults = [parse_fault(fault) for fault in ("lose:Combustion1@60+2", "lose@100+2", "corrupt@150+1")]
    summary, cycles = track(STEPS, {"simulator.faults": faults})
    assert (summary["outcome"], summary["recoveries"], summary["skips"]) == ("completed", 0, 0)
    assert cycles["nmep"].isna().any()
    assert (settled_errors(cycles) < [0.02, 0.7]).all()


def test_a_report_is_answered_from_its_own_measurements_with_nothing_left_to_solve(track, monkeypatch):
    answer, solve, solved_while_answering = Tracker.answer, objective.solve, []

    def counting(*arguments):
        with mock.patch.object(objective, "solve", wraps=solve) as spy:
            given = answer(*arguments)
        solved_while_answering.append(spy.called)
        return given

    monkeypatch.setattr(Tracker, "answer", counting)
    table = "nmep,ca50,hold\n2.3,6,30\n2.5,7,10\n"
    plain = track(table)[1]
    assert len(solved_while_answering) > 40 and not any(solved_while_answering)
    late = track(table, {"simulator.faults": [parse_fault("set:ca50=11@50+1")]})[1]
    differs = (late[ACTUATORS] != plain[ACTUATORS]).any(axis=1)
    assert differs.idxmax() == late.query("ca50 == 11").index[0] + 1


def test_after_a_trip_the_row_goes_on(track):
    summary, cycles = track(STEPS, {"simulator.faults": [parse_fault("set:ca50=25@150+1")]})
    assert (summary["outcome"], summary["skips"]) == ("completed", 1)
    assert cycles["nmep_target"].value_counts().to_dict() == {2.3: 80, 2.6: 80, 2.1: 80}
    assert replay(summary["folder"]).identical


def test_a_solver_that_fails_gets_the_last_levels_and_then_a_retreat(track, monkeypatch):
    law, calls = PredictiveController.feedback_law, iter(range(10**6))

    def failing(*arguments):
        if (call := next(calls)) == 20 or call >= 100:
            raise FloatingPointError("no solution")
        return law(*arguments)

    monkeypatch.setattr(PredictiveController, "feedback_law", failing)
    summary, cycles = track(STEPS)
    assert cycles[ACTUATORS].iloc[20].tolist() == cycles[ACTUATORS].iloc[19].tolist()
    assert events(summary, "recover")[0]["cycle"] == cycles["cycle"].iloc[101]
    assert summary["outcome"] == "aborted" and "no solution" in summary["reason"]
    assert replay(summary["folder"]).identical


def test_keys_work_and_a_stopped_run_resumes_in_its_row(hcci, identified, tmp_path):
    (tmp_path / "targets.csv").write_text(STEPS)
    config = load_config("simulated")
    experiment = Experiment.new(config, "run", track="targets.csv", using=identified, lock_step=True)
    keys = {70: "skip", 100: "pause", 130: "pause", 150: "stop"}

    def press(item):
        if key := keys.get(getattr(item, "cycle", None)):
            experiment.press(key)

    experiment.loop.listeners.append(press)
    with LockStepBus(Controller.from_config(config)) as bus:
        experiment.record_blocking([bus], armed=True)
    (tmp_path / "targets.csv").unlink()
    assert hcci("resume", "run", "--json").json["outcome"] == "completed"
    counts = pd.read_csv("run/cycles.csv")["nmep_target"].value_counts()
    assert counts[2.3] < 40 and (counts[2.6], counts[2.1]) == (80, 80)
    assert replay("run").identical


def live(identified, tmp_path, sets=None, engine=None):
    (tmp_path / "targets.csv").write_text("nmep,hold\n2.3,10\n2.5,10\n")
    patient = {"link.timeout": 20, "link.max_lost": 100, "start.prove": 3, "simulator.watchdog": 50}
    controller = Controller.from_config(load_config("simulated", patient | (engine or {})))
    config = load_config("simulated", patient | (sets or {}))
    job = {"track": tmp_path / "targets.csv", "using": identified}
    with (
        Server(controller) as server,
        can.Bus("can0", "socketcand", host="127.0.0.1", port=server.port) as bus,
    ):
        return asyncio.run(run_experiment(config, bus, tmp_path / "run", armed=True, **job))


def test_live_a_solver_that_hangs_holds_up_no_command(identified, tmp_path, monkeypatch):
    law, calls, over = PredictiveController.feedback_law, iter(range(10**6)), threading.Event()

    def hanging(*arguments):
        if next(calls) == 5:
            over.wait()
        return law(*arguments)

    monkeypatch.setattr(PredictiveController, "feedback_law", hanging)
    try:
        summary = live(
            identified, tmp_path, {"tracking.deadline": 0.5, "recovery.attempts": 1, "recovery.healthy": 3}
        )
    finally:
        over.set()
    assert any(event["levels"] for event in events(summary, "answer"))
    assert summary["outcome"] == "aborted" and "the solver took more than 24 ms" in summary["reason"]
    assert replay(summary["folder"]).identical


def test_live_at_another_speed_the_rig_never_takes_control(identified, tmp_path):
    summary = live(identified, tmp_path, engine={"simulator.speed": 2800})
    assert summary["outcome"] == "aborted" and "runs at 2800" in summary["reason"]
    assert " T\n" not in (tmp_path / "run/frames.log").read_text()


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ("nmep,max_pressure_rise\n2,4\n", [], "no output 'max_pressure_rise'"),
        ("nmep,ca05\n2,4\n", [], "Did you mean 'ca50'"),
        ("hold\n5\n", [], "no column is an output"),
        ("nmep,ca50,hold\n2,4,5\n2,,5\n", [], "ca50 is empty in step 2"),
        ("nmep,speed\n2,2800\n", [], "2800"),
        (STEPS, ["--set", "simulator.speed=2800"], "fitted at speed 2500"),
        (STEPS, ["--set", "tracking.weights.nox=2"], "'nox' is not tracked"),
        (STEPS, ["--earlier=other"], "--track goes with neither"),
    ],
)
def test_a_wrong_table_or_option_is_refused_before_arming(hcci, identified, tmp_path, table, options, words):
    (tmp_path / "t.csv").write_text(table)
    assert (
        words
        in hcci("run", "simulated", "--track=t.csv", "--using", identified, "--out=run", *options).mistake
    )
    assert not (tmp_path / "run").exists()


def test_a_model_that_does_not_suit_is_refused_before_arming(hcci, identified, toy_model, tmp_path):
    (tmp_path / "t.csv").write_text(STEPS)
    model = load_model(identified)
    fuel, *others = model.inputs
    faster = [
        replace(one, minimum=2800, maximum=2800) if one.name == "speed" else one for one in model.conditions
    ]
    unsuited = {
        "--smooth": toy_model("svr"),
        "'fuel_mass' is none of this model's inputs": replace(
            model, inputs=(replace(fuel, name="fuel"), *others)
        ),
        "fuel_mass is in g": replace(model, inputs=(replace(fuel, unit="g"), *others)),
        "fitted at speed 2800": replace(model, conditions=tuple(faster)),
    }
    command = "run", "simulated", "--track=t.csv", "--using=model.json", "--out=run"
    for words, wrong in unsuited.items():
        wrong.save("model.json", overwrite=True)
        assert words in hcci(*command, "--envelope", identified).mistake
    assert "Give --envelope" in hcci(*command).mistake
    assert "go together" in hcci(*command[:3]).mistake
    assert not (tmp_path / "run").exists()


def test_without_risk_json_it_learns_from_the_run_or_says_so(hcci, identified, tmp_path):
    (tmp_path / "t.csv").write_text("nmep,hold\n2.3,5\n")
    shutil.copytree(identified, "older", ignore=shutil.ignore_patterns("risk.json", "*.html", "*.log"))
    command = "run", "simulated", "--track=t.csv", "--using=older", "--json"
    assert hcci(*command, "--out=first").json["notes"] == []
    assert (tmp_path / "first/using/risk.json").is_file()
    (tmp_path / "older/cycles.csv").unlink()
    assert "knows nothing of misfire" in hcci(*command, "--out=second").json["notes"][0]


def test_a_rehearsal_warns_of_steps_that_would_misfire(hcci, identified, tmp_path):
    command = (
        "run",
        "simulated",
        "--plant",
        identified / "model.json",
        "--sequence=s.csv",
        "--no-fit",
        "--json",
    )
    (tmp_path / "s.csv").write_text("fuel_mass,ivo,evc,hold\n9.2,103,-99,50\n")
    assert "risk model" not in " ".join(hcci(*command).json["notes"])
    (tmp_path / "s.csv").write_text(
        "fuel_mass,ivo,evc,hold\n7.5,103,-112,30\n11,103,-85,30\n7.5,103,-100,30\n"
    )
    assert "The risk model expects" in " ".join(hcci(*command).json["notes"])
