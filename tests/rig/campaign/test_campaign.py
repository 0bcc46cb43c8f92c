"""Campaigns through the real rig and the simulated controller."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import can
import cantools
import numpy as np
import pytest

from hcci.identify import Envelope, InputError, load_model
from hcci.identify.runs.folder import RunFolder
from hcci.rig import Experiment, load_config, replay
from hcci.rig.config.config import bundled
from hcci.rig.monitor.panel import status_line
from hcci.rig.monitor.status_builder import StatusBuilder
from hcci.simulator import run_simulated
from hcci.simulator.lock_step import Simulation

ENGINES = Path(__file__).with_name("speed_engines.py")
RELEASED = Path(__file__).parents[2] / "released/format-1.zip"
SMALL = {"survey.points": 9, "cycles": 300, "model.model": "arx", "start.patience": 300}
BY_HAND = {"measurements.speed.set_point": None}


def config(*speeds, sets=None):
    return load_config(
        "simulated", SMALL | {"operating_points": [{"speed": s} for s in speeds]} | (sets or {})
    )


def statuses(summary):
    return [point["status"] for point in summary["operating_points"]]


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    points = [
        {"speed": 2500},
        {"speed": 2800, "safe_point": {"evc": -102}},
        {"speed": 2200, "intake_temp": 45},
    ]
    sets = {"operating_points": points, "cycles": 600}
    return run_simulated(config(sets=sets), tmp_path_factory.mktemp("campaign") / "run")


def test_each_point_gets_its_cycles_at_its_conditions(campaign):
    assert campaign["outcome"] == "completed" and not campaign["problems"]
    assert statuses(campaign) == ["completed"] * 3
    excited = RunFolder(campaign["folder"]).cycles.query("phase == 'excite'")
    counts = excited.speed.round(-1).value_counts()
    assert sorted(counts.index) == [2200, 2500, 2800] and counts.between(600, 630).all()
    assert excited.query("speed < 2300").intake_temp.mean() == pytest.approx(45, abs=1)
    assert replay(campaign["folder"]).identical


def test_one_envelope_and_one_model_cover_the_speeds(campaign):
    envelope = Envelope.load(campaign["folder"])
    assert envelope.operating_range.intervals["speed"].width == pytest.approx(700, abs=5)
    assert "speed" in [signal.name for signal in load_model(campaign["folder"]).inputs]
    assert len([record for record in campaign["records"] if record["part"] == "test"]) == 3
    page = Path(campaign["report"]).read_text("utf-8")
    for words in ("Error of ca50", "The stable envelope: speed 2800", "Coverage: speed 2200, intake_temp 45"):
        assert words in page


def test_the_speed_is_asked_for_on_the_bus_at_its_rate(campaign):
    message = cantools.database.load_file(bundled("reference.dbc")).get_message_by_name("Dynamometer")
    frames = can.LogReader(Path(campaign["folder"], "frames.log"))
    speeds = [message.decode(f.data)["Speed"] for f in frames if f.arbitration_id == message.frame_id]
    assert (speeds[0], max(speeds), speeds[-1]) == (2500, 2800, 2200)
    assert np.abs(np.diff(speeds)).max() <= 10.25


def test_a_points_own_safe_point_is_in_place_when_its_survey_begins(campaign):
    cycles = RunFolder(campaign["folder"]).cycles
    assert cycles.query("phase == 'survey' and speed > 2750").evc.iloc[0] == -102


def test_a_stored_envelope_replaces_the_surveys_where_it_reaches(campaign, tmp_path):
    sets = {"operating_points": [{"speed": 2650, "intake_temp": 53}], "excitation.strategy": "paper"}
    summary = run_simulated(config(sets=sets), tmp_path / "a", envelope=campaign["folder"], fit=False)
    assert statuses(summary) == ["completed"] and not summary["survey"]["cycles"]
    with pytest.raises(InputError, match=r"point 2 of 2 \(speed 2950\).*does not reach"):
        Experiment.new(config(2500, 2950), tmp_path / "b", envelope=campaign["folder"])


def test_the_safe_point_follows_an_engine_that_would_not_burn_at_the_old_one(tmp_path):
    sets = {"guards.speed.above": 3500}
    summary = run_simulated(
        config(2500, 3300, sets=sets), tmp_path / "run", plant=f"{ENGINES}:Lagging", fit=False
    )
    assert statuses(summary) == ["completed"] * 2
    on_the_way = RunFolder(summary["folder"]).cycles.query("phase == 'transit'")
    assert on_the_way.speed.max() > 3280 and on_the_way.ca50.max(skipna=False) < 14


@pytest.mark.parametrize(
    ("plant", "sets", "reason"),
    [
        ("WeakDynamometer", {}, "not reached: speed is 2600, not 2900"),
        ("FlameOut", {}, "does not burn"),
        ("FlameOut", BY_HAND, "does not burn"),
    ],
)
def test_a_point_that_fails_is_passed_over(tmp_path, plant, sets, reason):
    options = {"plant": f"{ENGINES}:{plant}", "survey_only": True, "fit": False}
    summary = run_simulated(config(2500, 2900, 2300, sets=sets), tmp_path / "run", **options)
    assert summary["outcome"] == "completed" and not summary["problems"]
    assert statuses(summary) == ["completed", "passed over", "completed"]
    assert any(reason in line for line in summary["verdict"])
    assert not Envelope.load(summary["folder"]).operating_range.reaches({"speed": 2600})
    assert replay(summary["folder"]).identical


def test_after_a_last_point_that_fails_the_engine_is_handed_back_at_a_good_one(tmp_path):
    options = {"plant": f"{ENGINES}:FlameOut", "survey_only": True, "fit": False}
    summary = run_simulated(config(2400, 2900, sets={"simulator.speed": 2400}), tmp_path / "run", **options)
    assert statuses(summary) == ["completed", "passed over"]
    assert RunFolder(summary["folder"]).cycles.speed.iloc[-1] == pytest.approx(2400, abs=5)


def test_without_a_signal_the_operator_is_told_and_the_view_shows_the_wait(tmp_path):
    simulation = Simulation(config(2700, sets=BY_HAND))
    experiment = Experiment.new(simulation.config, tmp_path / "run", survey_only=True, lock_step=True)
    builder, lines = StatusBuilder(experiment.config, experiment.folder, experiment.loop), []

    def look(item):
        if isinstance(item, dict) and item["event"] == "step":
            lines.append(status_line(builder.update("").status))

    experiment.loop.listeners.append(look)
    with simulation.buses(experiment) as buses:
        experiment.record_blocking(buses, armed=True)
    assert lines[0].startswith("point 1 of 1 (speed 2700), changing the conditions")
    assert lines[0].endswith("SET speed 2700 by hand; waiting: speed is 2500, not 2700")
    assert "surveying" in lines[-1]
    assert " 108#" not in (experiment.folder / "frames.log").read_text()


def test_a_campaign_killed_in_its_second_point_resumes_at_another_speed_and_loses_no_row(hcci):
    sets = SMALL | {"operating_points": [{"speed": 2500}, {"speed": 2800}, {"speed": 2200}]}
    Path("campaign.yaml").write_text(json.dumps(load_config("simulated", sets).model_dump(mode="json")))
    options = ["--plant", f"{ENGINES}:Killing", "--no-fit"]
    logs = []
    # In the survey, and then in the excitation. Each time the simulator begins again at 2500 rpm.
    for command, cycles in ((["run", "campaign.yaml", "--out", "run"], 130), (["resume", "run"], 300)):
        environment = os.environ | {"KILL_AFTER": str(cycles)}
        killed = subprocess.run([sys.executable, "-m", "hcci.cli", *command, *options], env=environment)
        assert killed.returncode not in (0, 1, 2, 3)
        logs.append((RunFolder("run").cycles.phase.iloc[-1], Path("run/cycles.csv").read_bytes()))
    assert [phase for phase, _ in logs] == ["survey", "excite"]

    summary = hcci("resume", "run", *options, "--json").json
    assert statuses(summary) == ["completed"] * 3 and not summary["problems"]
    assert all(Path("run/cycles.csv").read_bytes().startswith(log) for _, log in logs)
    cycles = RunFolder("run").cycles
    assert cycles.cycle.diff().value_counts().to_dict() == {1: len(cycles) - 3, 2: 2}
    counts = cycles.query("phase == 'excite'").speed.round(-1).value_counts()
    assert sorted(counts.index) == [2200, 2500, 2800] and counts.between(300, 330).all()
    assert cycles.ca50.notna().all() and replay("run").identical


def test_a_version_1_run_is_a_campaign_of_one_point_that_can_be_extended(hcci):
    shutil.unpack_archive(RELEASED)
    (point,) = hcci("report", "finished", "--no-fit", "--overwrite", "--json").json["operating_points"]
    assert point["status"] == "completed" and point["measured"]["speed"] == 2500
    again = run_simulated(config(2500), "again", envelope="finished", fit=False)
    assert statuses(again) == ["completed"]
    run_simulated(config(2800), "extended", earlier=["finished"], survey_only=True, fit=False)
    assert Envelope.load("extended").contains([9, 103, -100], {"speed": 2650})


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ("[{speed: 2500}, {speed: 3200}]", "point 2: speed 3200 is outside the guard speed"),
        ("[{sped: 2500}]", "there is no condition 'sped'. Did you mean 'speed'?"),
        ("[{ca50: 8}]", "there is no condition 'ca50'"),
        ("[{speed: 2500}, {speed: 2800}, {speed: 2520}]", "point 3 (speed 2520) repeats point 1"),
        ("[{speed: 2500, intake_temp: 50}, {intake_temp: 50}]", "repeats point 1"),
        ("[{speed: 2500, safe_point: {evc: -20}}]", "point 1: safe_point.evc: -20 is outside"),
        ("[{speed: 2500, safe_point: {evo: -90}}]", "there is no signal 'evo'"),
        ("[{safe_point: {evc: -90}}]", "names no condition"),
        ("[{speed: fast}]", "valid number"),
        ("[{intake_temp: -80}]", "IntakeTemp carries only -50 to 600"),
    ],
)
def test_a_bad_point_is_refused_before_arming(hcci, points, words):
    assert words in hcci("run", "simulated", "--set", f"operating_points={points}", "--out", "run").mistake
    assert not Path("run").exists()


def test_a_config_with_its_own_dbc_does_not_inherit_the_set_points():
    assert not load_config("simulated", {"link.dbc": str(bundled("reference.dbc"))}).set_points
