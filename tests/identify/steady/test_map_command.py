"""hcci map, and hcci predict on its model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hcci.cli.commands.map import MODELS as HELP
from hcci.identify import InputError, fit_map, load_model
from hcci.identify.steady.settings import MAX_POINTS, MODELS


@pytest.fixture
def run_map(hcci):
    def run(table, *options, inputs="speed,load", outputs="bsfc", model="gp"):
        table.to_csv("points.csv", index=False)
        signals = "--inputs", inputs, "--outputs", outputs
        return hcci("map", "points.csv", *signals, "--model", model, *options)

    return run


def test_help_names_every_model():
    assert set(HELP.removeprefix("The family: ").replace(" or", ",").strip(".").split(", ")) == set(MODELS)


def test_writes_its_folder_and_scores_by_cross_validation(run_map, test_bed):
    summary = run_map(test_bed(), "--json", outputs="BSFC,nox", model="Gaussian-Process").json
    assert {path.name for path in Path("models/map-1").iterdir()} == {
        "model.json",
        "summary.json",
        "report.html",
    }
    assert json.loads(Path("models/map-1/summary.json").read_text()) == summary
    assert (summary["outcome"], summary["scored_on"]) == ("completed", "cross-validation")
    assert 0.25 < summary["scores"]["BSFC"]["rmse"] < 0.6
    assert "already holds files" in run_map(test_bed(), "--out", "models/map-1").mistake


def test_test_rows_and_a_test_file_give_the_score_that_predict_gives(hcci, run_map, test_bed):
    table = test_bed(80)
    table[60:].to_csv("test.csv", index=False)
    by_rows = run_map(table, "--test-rows", "60:", "--json").json
    by_file = run_map(table, "--rows", ":60", "--test", "test.csv", "--json").json
    assert by_rows["scores"] == by_file["scores"] and by_rows["scored_on"] == "test"
    assert len(load_model("models/map-1").points) == 60
    assert hcci("predict", "models/map-1", "test.csv", "--out", "out.csv").status == 0
    errors = pd.read_csv("out.csv")["bsfc_predicted"] - table["bsfc"][60:].to_numpy()
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(by_rows["scores"]["bsfc"]["rmse"])


def test_model_remembers_the_columns_and_their_units(hcci, run_map, test_bed):
    table = test_bed()
    theirs = table.assign(load=100 * table["load"]).rename(columns={"load": "BMEP"})
    assert run_map(theirs, "--column", "load[bar]=BMEP[kPa]").status == 0
    model = load_model("models/map-1")
    assert (model.inputs[1].unit, model.inputs[1].maximum) == ("bar", pytest.approx(table["load"].max()))
    pd.testing.assert_frame_equal(model.predict(theirs), model.predict(table))
    assert hcci("predict", "models/map-1", "points.csv", "--out", "out.csv").status == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["bsfc_predicted"], table["bsfc"], atol=1)


def test_empty_cells_cost_only_what_they_must(run_map, test_bed):
    table = test_bed()
    table.loc[3, "speed"] = table.loc[[5, 6], "bsfc"] = np.nan
    summary = run_map(table, "--json", outputs="bsfc,nox").json
    assert (summary["rows"]["empty_inputs"], summary["rows"]["empty_outputs"]) == (1, 2)
    assert [score["points"] for score in summary["scores"].values()] == [57, 59]


def test_unstable_survey_points_and_filtered_rows_are_left_out(run_map, test_bed):
    table = test_bed().assign(stable=1)
    table.loc[:3, ["stable", "bsfc"]] = 0, 900
    summary = run_map(table, "--keep", "speed>1500", "--json").json
    assert summary["rows"]["training"] == (table["speed"][4:] > 1500).sum()
    assert summary["scores"]["bsfc"]["rmse"] < 2
    test_bed(10, seed=1).to_csv("more.csv", index=False)
    table.loc[9, "stable"] = np.nan
    assert run_map(table, "more.csv", "--json").json["rows"]["training"] == 66


def test_an_output_that_the_test_lacks_is_not_scored(run_map, test_bed):
    table = test_bed(30)
    table.loc[25:, "nox"] = np.nan
    assert "nox: not scored" in run_map(table, "--test-rows", "25:", outputs="bsfc,nox").stdout


def test_a_constant_input_is_pointed_out(run_map, test_bed):
    done = run_map(test_bed().assign(oil=90), inputs="speed,load,oil")
    assert "oil is constant (90)" in done.stdout


def test_an_outlier_is_named_and_dropped_only_when_asked(run_map, test_bed):
    table = test_bed()
    table.loc[17, "bsfc"] += 80
    table.loc[2, "load"] = np.nan
    assert "bsfc on row 17. They were kept" in run_map(table).stdout
    assert load_model("models/map-1").maps[0].missing == ()
    dropped = run_map(table, "--drop-outliers", "--json").json
    assert dropped["scores"]["bsfc"]["points"] == 58 and dropped["scores"]["bsfc"]["rmse"] < 1


def test_drift_is_pointed_out_only_where_there_is_some(run_map, test_bed):
    table = test_bed(90)
    assert "drifted" not in run_map(table).stdout
    assert "drifted" in run_map(table.assign(bsfc=table["bsfc"] + np.linspace(0, 6, 90))).stdout


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda t: t.rename(columns={"load": "loads"}), {}, "no column 'load'. Did you mean 'loads'?"),
        (lambda t: t.assign(bsfc=250), {}, "'bsfc' is constant (250)"),
        (lambda t: t.assign(bsfc=np.nan), {}, "'bsfc' has 0 different"),
        (lambda t: t.assign(speed=2000, load=3), {}, "every input is constant"),
        (lambda t: pd.concat([t[:3]] * 9), {}, "3 different ones in 27 rows"),
        (lambda t: t[:5], {"model": "quadratic"}, "6 parameters, but only 5 different points"),
        (lambda t: t[:7], {"model": "network_tool"}, "too few points for the network tool"),
        (lambda t: pd.concat([t] * (MAX_POINTS // 59)), {}, "at most 10,000"),
        (lambda t: t, {"model": "quadratc"}, "Did you mean 'quadratic'?"),
        (lambda t: t, {"outputs": "load"}, "'load' is named twice"),
        (lambda t: t, {"outputs": ""}, "Its columns are: speed, load, bsfc, nox"),
    ],
)
def test_mistakes_are_named_and_leave_nothing_behind(run_map, test_bed, spoil, options, message):
    assert message in run_map(spoil(test_bed()), **options).mistake
    assert not Path("models").exists()


def test_a_run_folder_is_never_overwritten(run_map, test_bed):
    Path("run").mkdir()
    for name in ("config.yaml", "cycles.csv"):
        Path("run", name).write_text("")
    assert "run folder" in run_map(test_bed(), "--out", "run", "--overwrite").mistake


def test_any_damaged_entry_of_a_model_is_refused(run_map, test_bed):
    run_map(test_bed(20))
    whole = Path("models/map-1/model.json").read_text()
    surface = ["maps", 0, "surfaces", 0]
    for *path, key, value in [
        ("points", []),
        ("points", [[1, 2]] * 20),
        ("maps", []),
        ("maps", 0, "missing", [20]),
        ("maps", 0, "missing", list(range(19))),
        ("maps", 0, "reference", "noise", 0),
        (*surface, "linear", [1]),
        (*surface, "scale", None),
        (*surface, "layers", 0, "unit", "os.system"),
        (*surface, "layers", 0, "weights", [1, 2]),
    ]:
        entry = body = json.loads(whole)
        for step in path:
            entry = entry[step]
        entry[key] = value
        Path("model.json").write_text(json.dumps(body))
        with pytest.raises(InputError, match="damaged"):
            load_model("model.json")


def test_report_draws_everything_gives_an_outliers_inputs_and_keeps_names_as_text(
    run_map, test_bed, open_report
):
    table = test_bed(60)
    table.loc[7, ["speed", "load", "bsfc"]] = 2345, 4.5, 330
    name = "%{x} <b> <img src=x onerror=alert(1)>"
    assert run_map(table.rename(columns={"bsfc": name}), outputs=name).status == 0
    page = open_report("models/map-1/report.html")
    assert f"{name}: off by" in page.inner_text("#verdict") and not page.query_selector("img")
    kinds = page.eval_on_selector_all(
        ".figure", "figures => figures.map(f => f.data.map(t => t.type).join())"
    )
    assert len(kinds) == 7 and {"contour,scatter", "surface,scatter3d"} < set(kinds)
    rows = page.locator("table:has-text('the other points predict') tr").all_inner_texts()
    assert [row.split("\t")[:4] for row in rows] == [
        ["row", "speed", "load", f"{name}, measured"],
        ["7", "2,345", "4.5", "330"],
    ]
    page.evaluate(
        "Plotly.Fx.hover(document.querySelector('.js-plotly-plot'), [{curveNumber: 2, pointNumber: 0}])"
    )
    page.wait_for_selector(".hovertext")
    lines = page.locator(".hovertext tspan.line").all_text_contents()
    assert lines[:4] == ["row: 7", "speed: 2345", "load: 4.5", f"{name}, measured: 330"]


def test_too_many_outputs_are_a_mistake(test_bed):
    with pytest.raises(InputError, match="at most 30 inputs and 16 outputs"):
        fit_map(test_bed(), inputs=["speed"], outputs=[f"y{number}" for number in range(17)])


def test_a_folder_stands_for_its_points(hcci, test_bed):
    Path("survey").mkdir()
    arguments = "map", "survey", "--inputs", "speed,load", "--outputs", "nox", "--model", "quadratic"
    assert "no points.csv here" in hcci(*arguments).mistake
    test_bed().assign(coolant_temp=91).to_csv("survey/points.csv", index=False)
    assert hcci(*arguments, "--json").json["scores"]["nox"]["nmse"] < 1e-9
    assert [(one.name, one.mean) for one in load_model("models/map-1").conditions] == [("coolant_temp", 91)]


def test_bosch_workbook_maps_as_it_is(hcci, shared_data):
    workbook = shared_data / "bosch-pengines" / "engine1_normalized.xlsx"
    inputs = "engine_speed,engine_load,intake_valve_opening,air_fuel_ratio"
    summary = hcci("map", workbook, "--inputs", inputs, "--outputs", "NOx", "--model", "gp", "--json").json
    assert summary["scores"]["NOx"]["points"] == 795 and summary["scores"]["NOx"]["nmse"] < 0.18
