"""What the first release stored still opens and gives the same answers. make_fixtures.py made the archive."""

import functools
import json
import operator
import shutil
import subprocess
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from hcci.base.migrations import MIGRATIONS
from hcci.identify import Envelope, InputError, load_model
from hcci.identify.runs.folder import RunFolder

ARCHIVE = Path(__file__).with_name("format-1.zip")
with zipfile.ZipFile(ARCHIVE) as archive:
    MODELS = [name.removesuffix("/expected.csv") for name in archive.namelist() if "expected" in name]
KILLED_RUNS = ["killed-in-excitation", "killed-in-survey"]
OUTCOMES = {"finished": "completed", "stopped-after-faults": "stopped"} | dict.fromkeys(KILLED_RUNS, "failed")


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    monkeypatch.chdir(tmp_path)


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


@pytest.mark.parametrize("folder", MODELS)
def test_a_model_predicts_the_same(folder):
    expected = pd.read_csv(f"{folder}/expected.csv")
    table = pd.read_csv("log.csv" if folder.startswith("dynamic") else "new-points.csv").head(len(expected))
    predicted = load_model(folder).predict(table, details=True)
    pd.testing.assert_frame_equal(predicted[expected.columns], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("folder", ["dynamic/neural", "dynamic/paper", "steady/gp_detail_warp"])
def test_a_model_exports_c_that_passes_its_own_test(hcci, program, folder):
    files = hcci("export", folder, "--format", "c", "--out", "c", "--json").json["files"]
    sources = [file for file in files if file.endswith(".c")]
    subprocess.run([program("cc"), "-DMODEL_TEST_MAIN", *sources, "-lm", "-o", "check"], check=True)
    assert subprocess.run(["./check"]).returncode == 0


def test_an_envelope_contains_the_same_settings():
    answers, envelope = pd.read_csv("envelope-answers.csv"), Envelope.load("finished")
    assert 0.1 < answers["contains"].mean() < 0.9
    assert envelope.margin(answers) == pytest.approx(answers["margin"].to_numpy(), abs=1e-6)
    assert envelope.contains(answers).tolist() == answers["contains"].tolist()


def test_an_envelope_replaces_the_survey_of_a_new_run(hcci):
    options = ["--envelope", "finished", "--cycles", 100, "--no-fit", "--out", "new", "--json"]
    assert hcci("run", "finished/config.yaml", *options).json["outcome"] == "completed"
    assert "survey" not in set(RunFolder("new").cycles["phase"])


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_run_opens_whole(name):
    run, table = (
        RunFolder(name),
        pd.read_csv(f"{name}/cycles.csv", dtype={"doubt": str}).fillna({"doubt": ""}),
    )
    assert run.ending[0] == OUTCOMES[name]
    assert run.wiring.units["ca50"] == "deg"
    pd.testing.assert_frame_equal(run.cycles[table.columns], table, check_dtype=False)
    assert len(run.events) == Path(name, "events.jsonl").read_bytes().count(b"\n")


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_replay_says_that_another_version_recorded_the_run(hcci, name):
    replay = json.loads(hcci("replay", name, "--json").stdout)
    decisions = Path(name, "events.jsonl").read_bytes().count(b'"source":"supervisor"')
    assert (replay["other_version"], replay["decisions"]) == ("0.1.0", decisions)
    shown = hcci("replay", name).stdout
    assert "Another version of hcci (0.1.0)" in shown
    assert ("Today's rules would decide otherwise" in shown) != replay["identical"]


def test_a_run_refits_to_the_model_that_it_holds(hcci):
    assert hcci("fit", "finished", "--model", "arx", "--out", "refit").status == 0
    cycles = RunFolder("finished").cycles
    stored, refitted = (load_model(folder).predict(cycles) for folder in ("finished", "refit"))
    pd.testing.assert_frame_equal(refitted, stored, rtol=1e-6)


@pytest.mark.parametrize("name", ["finished", "stopped-after-faults"])
def test_a_run_is_reported_with_the_same_counts(hcci, name):
    stored = read_json(f"{name}/summary.json")
    summary = hcci("report", name, "--overwrite", "--no-fit", "--json").json
    for key in ("outcome", "cycles", "usable_cycles", "steps", "skips", "problems"):
        assert summary[key] == stored[key]
    assert Path(name, "report.html").is_file()


@pytest.mark.parametrize("name", KILLED_RUNS)
def test_a_killed_run_is_reported(hcci, name):
    summary = json.loads(hcci("report", name, "--no-fit", "--json").stdout)
    assert (summary["outcome"], summary["problems"]) == ("failed", [])
    assert Path(name, "report.html").is_file()


@pytest.mark.parametrize("name", [*KILLED_RUNS, "stopped-after-faults"])
def test_an_unfinished_run_resumes_to_its_end(hcci, name):
    before = RunFolder(name).cycles
    assert hcci("resume", name, "--no-fit", "--json").json["outcome"] == "completed"
    run = RunFolder(name)
    pd.testing.assert_frame_equal(run.cycles.head(len(before)), before)
    assert (run.cycles["phase"].iloc[len(before) :] == "excite").sum() > 100
    assert Envelope.load(name).contains([9, 103, -100])
    differences = json.loads(hcci("replay", name, "--json").stdout)["differences"]
    assert all(one["replayed"]["cycle"] <= before["cycle"].max() for one in differences)


def test_an_envelope_is_a_campaign_of_one_point_also_when_saved_again():
    answers = pd.read_csv("envelope-answers.csv")
    Envelope.load("finished").save("again.json")
    envelope = Envelope.load("again.json")
    assert envelope.conditions == read_json("finished/envelope.json")["conditions"]
    assert envelope.margin(answers, {"speed": 2520}) == pytest.approx(answers["margin"].to_numpy(), abs=1e-6)
    with pytest.raises(InputError, match="speed"):
        envelope.contains(answers, {"speed": 2800})


@pytest.mark.parametrize("file", [f"{folder}/model.json" for folder in MODELS])
def test_a_file_is_written_back_with_the_same_keys_and_values(file):
    """This freezes the keys: a format can only change with a new version and its migration."""
    Path("again").mkdir()
    load_model(file).save("again")
    assert read_json(Path("again", Path(file).name)) == read_json(file)


def leaves(value, path=()):
    """Each number and text in nested dictionaries and lists, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, child in children for key, leaf in leaves(child, (*path, name)).items()}


def keys_by_event(run):
    """(source, event, key) and, for an entry that holds a dictionary, also (source, event, key, its key)."""
    keys = set()
    for event in run.events:
        for key, value in event.items():
            keys.add((event["source"], event["event"], key))
            if key in ("step", "job") and isinstance(value, dict):
                keys |= {(event["source"], event["event"], key, inner) for inner in value}
    return keys


def test_a_new_run_keeps_the_columns_and_keys_of_a_stored_one(hcci):
    """Later releases may add to them."""
    options = ["--envelope", "finished", "--cycles", 400, "--no-fit", "--out", "new"]
    assert hcci("run", "stopped-after-faults/config.yaml", *options).status == 0
    stored, new = RunFolder("stopped-after-faults"), RunFolder("new")

    assert [name for name in new.cycles if name in stored.cycles] == list(stored.cycles)
    changed = leaves(stored.config).items() - leaves(new.config).items()
    assert {path for path, _ in changed} <= {("cycles",), ("version",)}
    shared_events = {key[:2] for key in keys_by_event(new)}
    assert shared_events >= {("input", "start"), ("input", "plan"), ("supervisor", "trip"), ("link", "link")}
    assert {key for key in keys_by_event(stored) if key[:2] in shared_events} <= keys_by_event(new)


@pytest.mark.parametrize(
    "file",
    [
        "dynamic/neural/model.json",
        "dynamic/paper/model.json",
        "steady/gp_detail_warp/model.json",
        "finished/envelope.json",
    ],
)
def test_a_file_that_lost_a_number_is_refused(file):
    """Compiled kernels check no bounds, so each array in turn loses a number or gets a null."""
    load = Envelope.load if "envelope" in file else load_model
    text = Path(file).read_text(encoding="utf-8")
    ends_of_arrays = {
        tuple(key for key in path if isinstance(key, str)): path
        for path, value in leaves(json.loads(text)).items()
        if isinstance(value, float) and isinstance(path[-1], int)
    }
    assert len(ends_of_arrays) >= 4
    for *parents, index in ends_of_arrays.values():
        for replacement in ([], [None]):
            document = json.loads(text)
            functools.reduce(operator.getitem, parents, document)[index:] = replacement
            Path(file).write_text(json.dumps(document))
            with pytest.raises(InputError, match="damaged"):
                load(file)


def test_a_later_version_migrates_a_stored_model(monkeypatch):
    monkeypatch.setitem(MIGRATIONS, "model", [lambda body: body | {"warmup": body["warmup"] + 1}])
    model = load_model("dynamic/arx")
    assert model.warmup == 11
    model.save("again.json")
    assert read_json("again.json")["format_version"] == 2
    assert load_model("again.json").warmup == 11


@pytest.mark.parametrize(
    "command",
    [["replay"], ["resume"], ["report"], ["fit"], ["convert", "--out", "a.csv"]],
    ids=lambda words: words[0],
)
def test_a_run_of_a_later_format_is_refused(hcci, command):
    with Path("killed-in-excitation/config.yaml").open("a") as config:
        config.write("format_version: 2\n")
    assert "written by a later hcci" in hcci(*command, "killed-in-excitation").mistake
