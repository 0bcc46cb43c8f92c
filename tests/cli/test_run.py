"""The commands run, survey, resume and replay, on the built-in simulator and on a user's plant."""

import asyncio
import shutil
from pathlib import Path

import pandas as pd
import pytest

from hcci.base.errors import InputError
from hcci.rig import survey_from_points
from hcci.simulator import run_simulated

PLANTS = Path(__file__).parents[1] / "rig" / "telltale.py"
SMALL = ("--set", "survey.points=20", "--cycles", 400, "--no-fit", "--json")
RESTART = ("--set", "simulator.faults=[{kind: restart, at: 100}]")


def cycles(folder):
    return pd.read_csv(Path(folder) / "cycles.csv")


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "first"
    config = {"base": "simulated", "survey": {"points": 20}}
    assert run_simulated(config, out, seed=3, cycles=400, fit=False)["outcome"] == "completed"
    return out


@pytest.fixture
def steps(tmp_path):
    rows = [f"{9 + n % 2 / 2},{100 + n},-98,20" for n in range(10)]
    (tmp_path / "steps.csv").write_text("\n".join(["fuel_mass,ivo,evc,hold", *rows]))
    return "--sequence", "steps.csv", "--no-fit"


def test_the_same_seed_gives_the_same_cycles_apart_from_time(hcci, surveyed):
    summary = hcci("run", "simulated", "--seed", 3, *SMALL).json
    again = cycles(summary["folder"])
    pd.testing.assert_frame_equal(again.drop(columns="time"), cycles(surveyed).drop(columns="time"))
    assert again.phase.unique()[0] == "survey"
    assert again.phase.isin(["excite", "recover"]).sum() == 400
    after_survey = again.phase[again.phase != "survey"]
    assert (summary["cycles"], summary["phases"]) == (len(after_survey), dict(after_survey.value_counts()))
    assert again.time.is_monotonic_increasing
    assert again.time.iloc[-1] < (Path(summary["folder"]) / "summary.json").stat().st_mtime + 1
    written = {path.name for path in Path(summary["folder"]).iterdir()}
    assert written >= {"config.yaml", "points.csv", "cleaning.csv", "envelope.json", "report.html"}
    assert hcci("replay", summary["folder"], "--json").json["identical"]


def test_an_envelope_from_a_table_of_points_replaces_the_survey(hcci, surveyed):
    fitted = hcci("survey", "simulated", "--points", surveyed / "points.csv", "--out", "mine", "--json").json
    assert fitted["stable_points"] == pd.read_csv(surveyed / "points.csv").stable.sum()
    assert "The stable envelope" in Path(fitted["report"]).read_text("utf-8")
    summary = hcci("run", "paper", "--envelope", "mine", "--seed", 4, *SMALL).json
    assert list(cycles(summary["folder"]).phase.unique()[:2]) == ["start", "excite"]
    assert summary["outcome"] == "completed"


def test_points_in_a_data_frame_give_the_envelope_of_their_file(surveyed, tmp_path):
    from_file = survey_from_points("simulated", surveyed, tmp_path / "file")
    from_frame = survey_from_points("simulated", pd.read_csv(surveyed / "points.csv"), tmp_path / "frame")
    assert 0 < from_frame["share"] == pytest.approx(from_file["share"])
    with pytest.raises(InputError, match="already holds files"):
        survey_from_points("simulated", surveyed, tmp_path / "file")


def test_a_crash_in_mid_line_costs_only_that_line_and_the_run_resumes(hcci, surveyed):
    run = Path(shutil.copytree(surveyed, "run"))
    kept = {}
    for name, share in {"cycles.csv": 0.5, "events.jsonl": 0.7, "frames.log": 0.4}.items():
        whole = (run / name).read_bytes()
        kept[name] = whole[: int(share * len(whole))]
        (run / name).write_bytes(kept[name])
    (run / "envelope.json").unlink()
    assert hcci("replay", run, "--json").json["identical"]
    assert hcci("resume", run, "--no-fit", "--json").json["outcome"] == "completed"
    assert (run / "cycles.csv").read_bytes().startswith(kept["cycles.csv"].rpartition(b"\n")[0])
    assert (cycles(run).cycle.diff() > 1).sum() == 1
    assert cycles(run).phase.isin(["excite", "recover"]).sum() == 400
    assert hcci("replay", run, "--json").json["identical"]
    assert "is complete" in hcci("resume", run).mistake


def test_a_users_plant_names_the_guards_that_are_off_and_is_needed_to_resume(hcci, steps):
    plant = "--plant", f"{PLANTS}:Bare"
    aborted = hcci("run", "simulated", *steps, *plant, *RESTART, "--out", "run")
    assert aborted.status == 3
    assert "restart" in aborted.stdout
    assert "Guards that are off for that: ivo_phaser, evc_phaser." in aborted.stderr
    assert "Give --plant" in hcci("resume", "run").mistake
    assert "can change only" in hcci("resume", "run", "--set", "guards.speed.above=9000").mistake
    summary = hcci("resume", "run", *plant, "--set", "simulator.faults=[]", "--no-fit", "--json").json
    assert summary["outcome"] == "completed"
    held = cycles("run").query("step > 0").groupby("step").ivo.last()  # a resumed step begins with a ramp
    assert held.tolist() == list(range(100, 110))


def test_a_run_from_a_notebook_whose_event_loop_is_running(tmp_path, steps):
    async def cell():
        return run_simulated(
            "simulated", tmp_path / "run", sequence=tmp_path / "steps.csv", cycles=50, fit=False
        )

    assert asyncio.run(cell())["reason"] == "50 cycles were run"


def test_replay_says_what_another_threshold_would_have_tripped_on(hcci, surveyed):
    lower = "--set", "guards.late_combustion.above=9"
    count = (~cycles(surveyed).ca50.le(9)).sum() - (~cycles(surveyed).ca50.le(21)).sum()
    assert f"late_combustion would also trip on {count:,} cycles" in hcci("replay", surveyed, *lower).stdout
    assert "only guards" in hcci("replay", surveyed, "--set", "seed=1").mistake


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["simulatd"], "no such config"),
        (["cell"], "safe_point.fuel_mass is not set"),
        (["simulated", "--set", "seed"], "expected KEY=VALUE"),
        (["simulated", "--set", "seed=1", "--set", "seed=2"], "given twice"),
        (["simulated", "--cycles", 0], "cycles"),
        (["simulated", "--set", "cycles=null"], "would never end"),
        (["simulated", "--set", "model.outputs=[]"], "--no-fit"),
        (["simulated", "--envelope", "absent.json"], "absent.json: no such file"),
        (["simulated", "--sequence", "absent.csv"], "absent.csv"),
        (["simulated", "--set", "simulator.sped=1"], "Did you mean 'speed'"),
        (["simulated", "--set", "simulator.faults=[{kind: lose, message: X}]"], "there is no 'X'"),
        (["simulated", "--plant", "absent.py:Engine"], "there is no file absent.py"),
        (["simulated", "--plant", f"{PLANTS}:Bear"], "Did you mean 'Bare'"),
        (["simulated", "--plant", f"{PLANTS}:Mute"], "none of the measurements"),
        (["simulated", "--plant", f"{PLANTS}:Forgetful"], "must return numbers by name, not None"),
        (["simulated", "--plant", "x.py:X", "--set", "bus.interface=socketcand"], "built-in simulator"),
        (["simulated", "--set", "bus.interface=sockcan", "--arm"], "Did you mean 'socketcan'"),
        (["simulated", "--set", "bus.interface=socketcand", "--arm"], "bus.port"),
        (["simulated", "--set", "bus.interface=socketcand", "--set", "bus.port=29536"], "Nothing was sent"),
        (["simulated", "--out", PLANTS.parent], "already holds files"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(hcci, tmp_path, arguments, words):
    assert words in hcci("run", *arguments).mistake
    assert not list(tmp_path.iterdir())
