"""Bad values in a table of points and in an earlier run."""

import numpy as np
import pandas as pd
import pytest

from hcci.identify import Envelope
from hcci.rig import load_config
from hcci.rig.planners.excitation.risk_learning import read_earlier


@pytest.fixture
def points():
    random = np.random.default_rng(0)
    levels = random.uniform([8, 100, -106], [10, 112, -98], (40, 3))
    table = pd.DataFrame(levels, columns=["fuel_mass", "ivo", "evc"])
    table["ca50"] = 7 + 0.3 * (table.ivo - 106) + 0.4 * (table.evc + 102) + random.normal(0, 0.1, 40)
    table = table.assign(nmep=0.26 * table.fuel_mass, max_pressure_rise=7 - 0.3 * table.ca50, stable=1)
    return table.assign(speed=2500, step=range(40), cycles=30)


@pytest.fixture
def survey(hcci):
    def run(table, out, *options):
        table.to_csv(f"{out}.csv", index=False)
        return hcci("survey", "simulated", "--points", f"{out}.csv", "--out", out, *options)

    return run


@pytest.mark.parametrize(("name", "value"), [("evc", -135), ("ca50", 65535), ("speed", -999)])
def test_a_bad_cell_is_an_empty_one(points, survey, name, value):
    spoiled = survey(points.assign(**{name: points[name].mask(points.index == 3, value)}), "spoiled")
    assert f"{name} is {value}" in spoiled.stdout
    survey(points.assign(**{name: points[name].mask(points.index == 3)}), "emptied")
    assert Envelope.load("spoiled").share == Envelope.load("emptied").share
    assert Envelope.load("spoiled").share == pytest.approx(
        survey(points, "clean", "--json").json["share"], rel=0.15
    )


def test_a_point_is_not_lost_unasked(points, survey):
    points.loc[3, ["evc", "stable"]] = -135, 0
    assert survey(points, "beyond", "--json").json["failed_points"] == 1
    points.loc[3, ["evc", "stable"]] = -999, 1
    assert "evc is -999, far outside its range, on row 3" in survey(points, "unknown").mistake


def test_an_earlier_run_is_screened(hcci, tmp_path):
    pd.DataFrame({"fuel_mass": [9, 9.2] * 4, "ivo": 103, "evc": -100, "hold": 40}).to_csv(
        "steps.csv", index=False
    )
    assert hcci("run", "simulated", "--sequence", "steps.csv", "--no-fit", "--out", "run").status == 0
    config, cycles = load_config("simulated"), pd.read_csv("run/cycles.csv")
    clean = read_earlier(tmp_path / "run", config)
    assert all(np.array_equal(values, cycles[name], equal_nan=True) for name, values in clean.items())
    cycles.loc[100, "max_pressure_rise"] = -999
    cycles.loc[200:260, "ca50"] = cycles.ca50[200]
    cycles.to_csv("run/cycles.csv", index=False)
    screened = read_earlier(tmp_path / "run", config)
    assert np.isnan(screened["max_pressure_rise"][100])
    assert np.isnan(screened["evc"][201:261]).all()
