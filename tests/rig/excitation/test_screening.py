import numpy as np
import pytest

from hcci.base.errors import InputError
from hcci.base.pages.page import write_page
from hcci.base.pages.verdict import Verdict
from hcci.identify import Envelope
from hcci.rig import load_config, replay
from hcci.rig.planners.excitation.coverage import describe_coverage
from hcci.rig.planners.factory import make_planner
from hcci.rig.report.excitation import report_sections


def test_screening_avoids_misfires_and_gives_up_neither_coverage_nor_step_size(excite, screened):
    paper = excite("paper", 9000)
    assert paper.misfires >= 20
    assert screened.misfires <= paper.misfires / 20
    assert screened.summary["coverage"] >= paper.summary["coverage"]
    assert screened.summary["mean_step"] >= 0.85 * paper.summary["mean_step"]


def test_it_is_still_an_aprbs_inside_the_envelope(screened, envelope):
    steps = screened.steps[:-1]
    assert Envelope.load(envelope).margin(steps).min() > -0.01  # the bus rounds
    assert (steps["hold"] % 25 == 0).mean() > 0.98


def test_it_begins_with_small_steps_unless_it_knows_an_earlier_run(excite, screened):
    def first_steps(excited):
        return np.linalg.norm(
            np.diff(excited.steps.to_numpy()[:4, :3] / [5.9, 50, 50], axis=0), axis=1
        ).mean()

    informed = excite(cycles=800, earlier=[screened.run.path])
    assert first_steps(screened) < 0.25 < 0.4 < first_steps(informed)
    assert informed.misfires == 0


def test_steps_are_passed_over_for_the_engines_true_hazards(screened):
    passed = screened.events("passed_over")
    assert passed[0]["reason"].startswith("too little is known")
    assert {event["guard"] for event in passed[10:]} - {None} == {"late_combustion", "early_combustion"}
    assert "ca50 may go above 21" in next(e["reason"] for e in passed if e["guard"] == "late_combustion")


def test_it_learns_where_the_engine_fails_without_warning(excite):
    paper, wary = (excite(name, 9000, engine={"lean_limit": 7.8}) for name in ("paper", "simulated"))
    lean = [(one.steps["fuel_mass"] < 7.8).sum() for one in (paper, wary)]
    assert lean[1] <= lean[0] / 2
    assert wary.run.ending[0] == "completed"


def test_the_worst_cylinder_counts(excite):
    excited = excite(cycles=4000, sets={"cylinders": 2}, engine={"late_cylinder": 7})
    cycles = excited.run.cycles
    assert (cycles["ca50_2"] - cycles["ca50_1"]).mean() > 6
    assert cycles["ca50_2"].max() > 17
    assert excited.misfires <= 1


def test_a_config_may_have_no_limit_to_screen_and_no_outputs(excite):
    guards = {name: None for name, guard in load_config("simulated").guards.items() if name != "speed"}
    excited = excite(cycles=1200, sets={"guards": guards, "model.outputs": []})
    assert excited.run.ending[0] == "completed"
    assert not excited.events("passed_over")


def test_the_same_seed_gives_the_same_steps_and_replay_agrees(excite, screened):
    again = excite(cycles=1500, sets={"excitation.reference_every": 1500})
    assert again.steps[:-1].equals(screened.steps[: len(again.steps) - 1])
    assert replay(again.run.path).identical


def test_noise_is_measured_and_a_steady_engine_shows_no_drift(screened):
    found = screened.summary["reference"]
    assert len(screened.events("reference")) == 6
    assert found["ca50"]["noise"] == pytest.approx(0.8, rel=0.15)
    assert found["nmep"]["noise"] == pytest.approx(0.02, rel=0.15)
    assert not any(one["drifts"] for one in found.values())


def test_drift_is_reported_while_the_engine_runs_and_steps_stay_safe(excite):
    excited = excite(cycles=5000, sets={"excitation.reference_every": 600}, engine={"drift": 4 / 5000})
    assert excited.events("drift")[0]["reason"].startswith("ca50 at the safe point has moved by +")
    assert excited.summary["reference"]["ca50"]["change"] == pytest.approx(3.8, abs=0.7)
    assert not excited.summary["reference"]["nmep"]["drifts"]
    assert "drift: ca50 by +" in describe_coverage(excited.summary)[0]
    assert excited.misfires <= 2


def test_a_run_ends_by_itself_once_the_data_is_enough(excite):
    excited = excite(cycles=30_000, sets={"excitation.until_converged": True})
    *before, last = excited.events("sufficiency")
    assert excited.run.ending[0] == "converged"
    assert not any(check["enough"] for check in before)
    assert last["coverage"] == pytest.approx(excited.summary["coverage"], abs=0.01)
    assert last["gain"] < 0.01 < before[-1]["gain"]
    assert last["cycles"] < 7000
    assert last["errors"]["ca50"] == pytest.approx(0.8, rel=0.15)


def test_what_cannot_go_together_is_refused(screened, envelope, tmp_path):
    earlier = [screened.run.path]
    with pytest.raises(InputError, match="only a survey and the screened strategy"):
        make_planner(load_config("paper"), tmp_path, envelope=envelope, earlier=earlier)
    with pytest.raises(InputError, match="that run has no nmep_1 in bar"):
        make_planner(load_config("simulated", {"cylinders": 2}), tmp_path, envelope=envelope, earlier=earlier)


def test_the_report_shows_every_gap_and_every_step_passed_over(excite, open_report, tmp_path):
    screened = excite(cycles=2500)
    summary = screened.summary
    write_page(
        tmp_path / "report.html",
        "Run",
        Verdict("good", describe_coverage(summary)),
        report_sections(screened.run, screened.config),
    )
    page = open_report(tmp_path / "report.html")
    titles = ["Coverage", "Steps passed over", "Noise and drift", "Was the data enough?"]
    assert page.locator("h2").all_inner_texts() == titles
    assert page.inner_text("#section-4 p") in page.inner_text("#verdict")
    assert page.locator("#section-1 tr").count() - 1 == summary["cells_not_reached"] > 0
    assert page.locator("#section-2 tr").count() - 1 == summary["passed_over"] > 0
