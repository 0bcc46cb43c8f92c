"""hcci optimize: its options, its files and its report."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hcci.data.limits import Interval
from hcci.identify import InputError, fit_map, optimize, write_calibration
from hcci.identify.calibration.goals import parse_grid, parse_limits, parse_values

GRID = "--grid speed=1000:4000:3 --grid load=-1,2,6"


@pytest.fixture
def run(hcci, engine):
    engine.save("model.json")
    return lambda options: hcci("optimize", "model.json", *options.split())


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["ca50<=12"], (None, 12)),
        (["ca50 > −2.5"], (-2.5, None)),
        (["12>=ca50"], (None, 12)),
        (["12 ≥ ca50 ≥ 4"], (4, 12)),
        (["4<ca50<1e1", "ca50<=8", "ca50>=0"], (4, 8)),
    ],
)
def test_limits_as_people_write_them(texts, expected):
    assert parse_limits(texts) == {"ca50": Interval.of(*expected)}


def test_values_and_breakpoints():
    assert parse_values(["a=1, b = -2", "c d=3"]) == {"a": 1, "b": -2, "c d": 3}
    assert parse_grid(["a=2.1:2.4:4", "b=5, 7"]) == {"a": (2.1, 2.2, 2.3, 2.4), "b": (5, 7)}


def test_tables_open_in_a_spreadsheet_and_the_sequence_has_the_feasible_cells(run):
    summary = run(f"--minimize bsfc --limit nox<=17 --margin 0 {GRID} --hold 50 --out cal --json").json
    assert (summary["cells"], summary["feasible_cells"]) == (9, 6)
    head, *rows = csv.reader(Path("cal/table_spark.csv").read_text().splitlines())
    assert head[0] == "speed \\ load" and [float(cell) for cell in head[1:]] == [-1, 2, 6]
    assert [row[3] for row in rows] == [""] * 3
    numbers = [[float(cell) for cell in row[:3]] for row in rows]
    np.testing.assert_allclose(numbers, [[1000, 17, 11], [2500, 20, 11], [4000, 20, 11]], atol=0.1)
    sequence = pd.read_csv("cal/sequence.csv")
    assert sequence["load"].tolist() == [-1, 2, 2, -1, -1, 2] and (
        sequence[["ramp", "hold"]] == [100, 50]
    ).all(axis=None)
    assert (sequence.eval("spark + 3 * load") <= 17).all()
    assert pd.read_csv("cal/settings.csv")["status"].str.contains("nox <= 17").sum() == 3


def test_overwriting_is_asked_for_and_leaves_no_stale_table(run):
    assert run(f"--minimize bsfc {GRID} --out cal").status == 0
    point = "--minimize bsfc --at speed=2000,load=3 --out cal"
    assert "already holds files" in run(point).mistake
    assert "Set spark to 14" in run(f"{point} --overwrite").stdout
    assert not list(Path("cal").glob("table_*"))


def test_a_map_is_never_overwritten(run):
    assert "model.json" in run("--minimize bsfc --out . --overwrite").mistake
    assert not Path("summary.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--minimize or --maximize"),
        ("--minimize bsfx", "Did you mean 'bsfc'?"),
        ("--minimize bsfc --maximize BSFC", "given twice"),
        (
            "--minimize bsfc --limit bsfc<=100 --margin 0",
            "bsfc <= 100 is out of reach within the data: the nearest is 240",
        ),
        (f"--minimize bsfc --limit nox<=-50 {GRID}", "in any cell. At speed = 2500, load = 2: nox <= -50"),
        ("--minimize bsfc --at nox=500", "nox = 500 is out of reach within the data: the nearest is 53"),
        (
            "--minimize ivo --limit nox<=1 --limit bsfc<=241",
            "bsfc <= 241 is out of reach within the data and nox <= 1",
        ),
        ("--minimize bsfc --limit spark>=50", "spark was measured from 0 to 35"),
        ("--minimize bsfc --limit 9<=spark<=3", "leave no room"),
        ("--minimize bsfc --limit load<=2 --at load=3", "load = 3 is outside its limits"),
        ("--minimize bsfc --limit nox=3", "write it as"),
        ("--minimize bsfc --limit nox<=3,5", "'3,5' is not a number"),
        ("--minimize bsfc --at load=nan", "not a number"),
        ("--minimize bsfc --at speed=2000,load=3,spark=9,ivo=90", "nothing to choose"),
        ("--minimize bsfc --grid speed=1000:500:4000", "FROM:TO:COUNT"),
        ("--minimize bsfc --grid speed=1000,1000", "all different"),
        (f"--minimize bsfc {GRID} --grid ivo=90,100", "at most two axes"),
        ("--minimize bsfc --smooth 1", "--smooth needs a --grid"),
        ("--minimize bsfc --envelope nowhere.json", "nowhere.json: no such file"),
    ],
)
def test_mistakes_are_named_and_leave_nothing_behind(run, options, message):
    assert message in run(options).mistake
    assert not Path("calibrations").exists()


def test_awkward_names_stay_text_and_inside_the_folder(hcci):
    names = ["=speed", "../a", "..\\a", "status"]
    x = np.random.default_rng(0).uniform(size=(60, 4))
    table = pd.DataFrame(x, columns=names).assign(f=np.square(x - 0.5).sum(axis=1))
    fit_map(table, inputs=names, outputs="f", model="quadratic").save("model.json")
    grid = "--grid", "=speed=0.4,0.6"
    assert "'status'" in hcci("optimize", "model.json", "--minimize", "f", *grid).mistake
    fit_map(table, inputs=names[:3], outputs="f", model="quadratic").save("model.json", overwrite=True)
    files = hcci("optimize", "model.json", "--minimize", "f", *grid, "--out", "cal", "--json").json["files"]
    files = [name for name in files if name.endswith(".csv")]
    assert len(files) == 5 and {path.name for path in Path("cal").glob("*.csv")} == set(files)
    assert all(Path("cal", file).read_text("utf-8-sig").startswith("'=speed") for file in files)


def test_reports_show_tables_fronts_and_gaps(run, open_report, cut_off):
    options = f"--minimize bsfc,nox --front-points 5 --limit nox<=17 {GRID} --smooth 1 --out grid"
    assert run(options).status == 0
    page = open_report("grid/report.html")
    assert "6 of 9 cells" in page.inner_text("#verdict") and "Smoothing costs" in page.inner_text("#details")
    assert page.locator("h2").all_inner_texts()[:4] == [
        "Tables",
        "Pareto front",
        "Smoothing",
        "Cells with no setting",
    ]
    assert page.locator(".heatmaplayer image").count() == 4
    front = pd.read_csv("grid/front.csv")
    assert len(front.query("chosen == 1")) == 6
    rows = page.locator("section:has(h2:text('Pareto front')) tr").all_inner_texts()
    assert len(rows) == 1 + len(front) and sum(row.endswith("yes") for row in rows) == 6
    assert cut_off(page) == []


def test_the_report_says_which_limit_binds_and_hover_texts_name_the_signals(run, open_report):
    assert run(f"--minimize bsfc --limit nox<=17 {GRID} --out grid").status == 0
    page = open_report("grid/report.html")
    rows = page.locator("section:has(h2:text('Limits that bind')) tr").all_inner_texts()
    assert rows[0].split("\t")[1:] == ["binding", "nox predicted", "nox margin", "room to nox <= 17"]
    assert [row.split("\t")[1] for row in rows[1:]] == ["none"] + ["nox <= 17"] * 5
    assert rows[1].startswith("1000 / -1")
    page.evaluate("Plotly.Fx.hover(document.querySelector('.js-plotly-plot'), {xval: 1, yval: 2})")
    page.wait_for_selector(".hovertext")
    lines = page.locator(".hovertext tspan.line").all_text_contents()
    shown = dict(line.split(": ") for line in lines)
    assert float(shown.pop("spark")) == pytest.approx(11, abs=0.01)
    assert shown == {"speed": "4000", "load": "2", "binding": "nox <= 17"}


def test_a_wrong_option_waits_for_no_heavy_import():
    program = """
import sys
from hcci.cli.main import main
try:
    main(["optimize", "map", "--minimize", "bsfc", "--grid", "speed=1000,1000"])
finally:
    print([name for name in ("numpy", "pandas", "scipy", "plotly") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "[]\n") and "all different" in done.stderr


def test_a_calibration_replaces_another_only_when_asked(engine, tmp_path):
    tables = optimize(engine, minimize="bsfc", grid={"speed": (1500, 2500)})
    point = optimize(engine, minimize="bsfc", limits={"nox": Interval(high=17)})
    write_calibration(tables, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="overwrite=True"):
        write_calibration(point, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    summary = write_calibration(point, tmp_path, overwrite=True)
    assert summary["goals"]["limits"] == {"nox": (None, 17)}
    assert not list(tmp_path.glob("table_*"))
    engine.save(tmp_path / "model.json")
    with pytest.raises(InputError, match="holds a model"):
        write_calibration(point, tmp_path, overwrite=True)


@pytest.mark.parametrize("limit", [17, (1, 2, 3), (None, float("nan")), ("low", None)])
def test_a_limit_that_is_no_pair_of_numbers_is_named(engine, limit):
    with pytest.raises(InputError, match=r"limits\.nox"):
        optimize(engine, minimize="bsfc", limits={"nox": limit})


def test_a_calibration_shows_a_short_summary_and_draws_itself(engine):
    tables = optimize(engine, minimize="bsfc", grid={"speed": np.linspace(1500, 3500, 10), "load": (1, 2)})
    assert repr(tables).startswith("A calibration for the least bsfc. 20 of 20 cells")
    assert len(repr(tables)) < 1500 and "<table" in tables._repr_html_()
    np.testing.assert_array_equal(tables.plot("ivo").data[0].z, tables.tables["ivo"])
    with pytest.raises(InputError, match="no table 'ivy'"):
        tables.plot("ivy")
    point = optimize(engine, minimize="bsfc", at={"speed": 2000, "load": 3})
    assert point.plot().data[-1].x == pytest.approx([14], abs=0.1)
    front = optimize(engine, minimize=["bsfc", "nox"], at={"speed": 2000, "load": 3}, front_points=5)
    assert sum(len(trace.x) for trace in front.plot().data) == len(front.front)


def test_the_grade_says_whether_every_cell_has_a_setting(run):
    assert run(f"--minimize bsfc {GRID} --json").json["grade"] == "good"
    lines = run(f"--minimize bsfc --limit nox<=17 {GRID}").stdout.splitlines()
    assert lines[0] == "Doubtful: some cells have no setting."
    assert lines[3] == "What binds: nox <= 17 in 5 cells."
