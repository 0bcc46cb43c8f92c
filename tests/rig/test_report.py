"""What is made of a recorded run: cleaning.csv, summary.json and report.html."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from hcci.base.errors import InputError
from hcci.identify import Envelope, load_model
from hcci.rig import Step, conclude, load_config, replay
from hcci.rig.report.ending import ending_sections
from hcci.rig.report.run_summary import CleanedRun
from hcci.simulator import run_simulated

LATE, DEAD, FINE = Step((9.5, 103, -70), 20), Step((9.5, 127, -98), 20), Step((9, 100, -100), 20)
LANE = """name => {
    const traces = [...document.querySelectorAll(".figure")].flatMap(plot => plot._fullData);
    return Array.from(traces.findLast(trace => trace.name == name).x);
}"""


def marked(page, lane):
    """The cycles that the browser has drawn in a lane of the sequence."""
    teeth = np.reshape(page.evaluate(LANE, lane)[1:-1], (-1, 4))
    return [cycle for first, _, end, _ in teeth for cycle in range(first, end)]


@pytest.fixture
def browse(request):
    """Starts the browser only when needed, since no run can be made beside its event loop."""
    return lambda path: request.getfixturevalue("open_report")(path)


@pytest.fixture
def rough(rehearse):
    return rehearse([FINE, LATE, FINE, DEAD, FINE], plant="Cliff", faults=["lose:Combustion1@12+1"]).folder


def test_the_summary_and_the_cleaning_agree_with_the_log(rough):
    log = (rough.path / "cycles.csv").read_bytes()
    summary = conclude(rough.path, fit=False)
    assert summary == json.loads((rough.path / "summary.json").read_text())
    assert (rough.path / "cycles.csv").read_bytes() == log
    left_out = pd.read_csv(rough.path / "cleaning.csv")
    assert list(left_out) == ["cycle", "reason"]
    assert (
        left_out.reason.value_counts().to_dict()
        == summary["left_out"]
        == {
            "misfire: ca50 above 21": 1,
            "misfire: ca50 invalid": 1,
            "after a misfire": 6,
            "uncertain pairing: frame lost": 1,
        }
    )
    counts = {"cycles": len(rough.cycles), "usable_cycles": len(rough.cycles) - 9, "misfires": 2}
    counts |= {"outcome": "completed", "steps": 5, "skips": 2, "recoveries": 1, "scores": {}, "problems": []}
    assert {key: summary[key] for key in counts} == counts


def test_a_whole_run_is_reported_in_order_and_its_survey_is_counted_apart(tmp_path, browse):
    config = load_config("simulated", {"model.model": "arx", "cycles": 1200})
    summary = run_simulated(config, out := tmp_path / "run")
    phases = pd.read_csv(out / "cycles.csv").phase
    assert summary["problems"] == []
    assert summary["survey"]["cycles"] == sum(phases == "survey") > 0
    assert summary["cycles"] == sum(phases != "survey") >= 1200
    assert load_model(out).family == summary["model"] == "arx"
    assert 0 < summary["scores"]["nmep"]["free_run_rmse"] < 0.2
    assert summary["excitation"]["too_little"] and "good" not in (summary["grade"], summary["model_grade"])
    envelope = Envelope.load(out)
    assert f"{envelope.share:.0%}" in repr(envelope) and len(repr(envelope)) < 1000
    assert sum(len(one.x) for one in envelope.plot().data if one.name == "steady") == len(envelope.stable)

    page = browse(out / "report.html")
    assert "There is too little data" in page.inner_text("#details")
    assert page.locator("#verdict p, #details li").all_inner_texts() == summary["verdict"]
    titles = " | ".join(page.locator("h2").all_inner_texts()).lower()
    places = [titles.index(word) for word in ("envelope", "sequence", "left out", "coverage", "predicted")]
    assert places == sorted(places)
    assert page.locator(".figure").count() == page.locator(".figure.js-plotly-plot").count() > 5


@pytest.mark.parametrize(
    ("fault", "name", "limit", "reached"),
    [
        ("set:coolant_temp=120@30", "coolant_temp", 110, 120),
        ("set:speed=3200@30", "speed", 3000, 3200),
        ("set:max_pressure_rise=20@30", "max_pressure_rise", 15, 20),
        ("set:nmep=0.1@30", "nmep", 1, 0.1),
        ("set:ivo_actual=60@30", "ivo_actual", 6, 60),
        ("not_available:ca50@30", "cycles in a row", 26, 27),
        ("lose:Combustion1@30", "cycles in a row", 25, 26),
        ("ignore@30", "cycles in a row", 25, 26),
        ("lose@30", "seconds", 1, 1),
        ("restart@30+1", "cycles in a row", 25, 2),  # the jump, and the doubtful row after it
    ],
)
def test_each_kind_of_abort_draws_its_signal_against_its_limit(rehearse, fault, name, limit, reached):
    run = rehearse(faults=[fault])
    (section,) = ending_sections(CleanedRun.read(run.folder.path))
    timeline, cycle = section.blocks[-1], run.events("abort")[0]["cycle"]
    assert [step for _, step in timeline.marks] == [cycle]
    strips = [strip for strip in timeline.strips if name in [series.name for series in strip.series]]
    assert limit in [one for strip in strips for one in strip.limits]
    values = next(series.values for series in timeline.series if series.name == name)
    assert values[timeline.x == cycle + (name == "seconds")] == pytest.approx(reached, abs=0.05)


@pytest.mark.parametrize("stated", [True, False], ids=["by its cause", "as in format version 1"])
def test_the_signal_is_found_whatever_the_words_of_the_reason(rehearse, stated):
    path = rehearse(faults=["set:coolant_temp=120@30"]).folder.path
    events = [json.loads(line) for line in (path / "events.jsonl").read_text().splitlines()]
    for event in events:
        event["reason"] = event["reason"].replace("coolant_temp", "the water")
        if not stated:
            event.pop("cause", None)
    (path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    (strip,) = ending_sections(CleanedRun.read(path))[0].blocks[-1].strips
    assert (strip.title, strip.limits) == ("coolant_temp (°C)", [110])


def test_a_condition_that_was_not_reached_is_drawn_against_its_band(rehearse):
    run = rehearse(conditions={"speed": 2800}, sets={"start.patience": 20})
    (strip,) = ending_sections(CleanedRun.read(run.folder.path))[0].blocks[-1].strips
    assert (strip.title, strip.limits) == ("speed (rpm)", [2750, 2850])


def test_good_rough_and_aborted_runs_are_told_apart_at_the_top(rehearse, rough, browse, cut_off, printed):
    runs = {"good": rehearse().folder, "doubtful": rough}
    runs["bad"] = rehearse(faults=["set:coolant_temp=120@30"]).folder
    for grade, run in runs.items():
        summary = conclude(run.path, fit=False)
        assert summary["grade"] == grade and summary["verdict"][0].startswith(grade.capitalize())
    page = browse(run.path / "report.html")
    lines = page.locator("#verdict.bad p").all_inner_texts()
    assert len(lines) == 4 and "No model" in lines[-1]
    assert page.inner_text("h2") == "What ended the run"
    drawn = page.locator(".figure").evaluate_all("all => all.map(one => one.data.map(trace => trace.name))")
    assert drawn[0] == ["coolant_temp"] and {"ivo", "ivo_actual", "coolant_temp"} <= set(drawn[1])
    assert cut_off(page) == []
    assert {word for cell in page.locator("td").all_inner_texts() for word in cell.split()} <= set(
        printed(page)
    )


def test_a_replay_is_shown_briefly_and_draws_its_trips(rough):
    result = replay(rough.path, {"guards.late_combustion.above": 5})
    assert "identical to the log" in repr(result) and len(repr(result)) < 1000
    lanes = {trace.name: trace.x[1:-1] for trace in result.plot().data}
    assert lanes["late_combustion"][0] == result.trips["late_combustion"][0]
    assert lanes["late_combustion, changed"][0] == result.would_trip["late_combustion"][0]


def test_a_failed_fit_costs_nothing_else(rehearse):
    path = rehearse(plant="Bare", sets={"guards.ivo_phaser": None, "guards.evc_phaser": None}).folder.path
    summary = conclude(path)
    (problem,) = summary["problems"]
    assert problem.startswith("No model was fitted: ") and problem in summary["verdict"]
    assert summary["outcome"] == "completed"
    assert (path / "report.html").exists() and not (path / "model.json").exists()


def test_files_that_cannot_be_written_do_not_hide_the_outcome(rough):
    for name in ("summary.json", "report.html"):
        (rough.path / name).mkdir()
    summary = conclude(rough.path, fit=False)
    assert (summary["outcome"], summary["report"]) == ("completed", None)
    assert summary["verdict"][-1].startswith("The summary was not saved")


def test_an_aborted_run_says_so_first_and_the_users_text_stays_text(rehearse, browse):
    guard = {"signal": "coolant_temp", "above": 100, "action": "abort"}
    sets = {"guards": {"<img src=x onerror=alert(1)>": guard}, "measurements.nmep.unit": "</script><b>"}
    path = rehearse(faults=["set:coolant_temp=105@30"], sets=sets).folder.path
    assert conclude(path, fit=False)["problems"] == []
    page = browse(path / "report.html")
    assert page.inner_text("#verdict p").startswith("Bad. The run was ABORTED: <img src=x onerror=alert(1)>")
    assert page.locator("img, b").count() == 0


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_killed_run_gets_its_report_afterwards(rough, hcci, share):
    for name in ("cycles.csv", "events.jsonl"):
        text = (rough.path / name).read_text()
        (rough.path / name).write_text(text[: max(int(share * len(text)), text.index("\n") + 3)])
    summary = hcci("report", rough.path, "--no-fit", "--json").json
    assert (summary["outcome"], summary["problems"]) == ("failed", [])
    assert bool(summary["cycles"]) == bool(share)
    assert "killed" in (rough.path / "report.html").read_text("utf-8")[:8000]
    assert "--overwrite" in hcci("report", rough.path).mistake
    assert "Report: " in hcci("report", rough.path, "--no-fit", "--overwrite").stdout


def test_conclude_replaces_a_report_only_if_asked(rough):
    report = rough.path / "report.html"
    report.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        conclude(rough.path, fit=False)
    assert report.read_text() == "mine"
    conclude(rough.path, fit=False, overwrite=True)
    assert "The run was completed" in report.read_text("utf-8")


def test_a_run_that_is_still_going_is_not_reported_as_killed(rough, hcci, monkeypatch):
    def another_cycle(seconds):
        with (rough.path / "cycles.csv").open("a") as log:
            log.write("999,")

    events = rough.path / "events.jsonl"
    events.write_text("".join(events.read_text().splitlines(keepends=True)[:3]))
    monkeypatch.setattr("time.sleep", another_cycle)
    monkeypatch.setattr("time.time", lambda: (rough.path / "cycles.csv").stat().st_mtime)
    assert "still going" in hcci("report", rough.path).mistake


def test_a_report_of_300000_cycles_is_small_and_shows_every_misfire(rough, tmp_path, browse):
    out = shutil.copytree(rough.path, tmp_path / "long")
    ca50 = np.random.default_rng(0).choice(["5", "25", ""], 300_000, p=[0.96, 0.02, 0.02])
    row = rough.cycles.iloc[0].to_dict() | {"cycle": "{}", "ca50": "{}"}
    lines = map(",".join(map(str, row.values())).format, range(len(ca50)), ca50.tolist())
    (out / "cycles.csv").write_text("\n".join([",".join(row), *lines, ""]))
    assert conclude(out, fit=False)["problems"] == []
    assert (out / "report.html").stat().st_size < 8e6
    page = browse(out / "report.html")
    assert marked(page, "misfires") == np.flatnonzero(ca50 != "5").tolist()
    assert marked(page, "skips") == [event["cycle"] for event in rough.events if event["event"] == "skip"]
