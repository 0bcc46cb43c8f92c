"""The column `binding` names the limits that a setting touches."""

import pytest

from hcci.identify import optimize

POINT = {"speed": 2000, "load": 3}  # the best spark is 14, the best ivo 103, and nox is 23 there


@pytest.mark.parametrize(
    ("goals", "expected"),
    [
        ({}, ""),
        ({"limits": {"nox": (10, 23.5), "ivo": (90, 104)}}, ""),
        ({"limits": {"nox": (10, 20)}}, "nox <= 20"),
        ({"limits": {"nox": (25, 40), "ivo": (None, 100)}}, "nox >= 25; ivo <= 100"),
        ({"constraints": ["ivo - spark >= 95", "ivo + spark <= 150"]}, "ivo - spark >= 95"),
        ({"minimize": "nox", "at": POINT | {"ivo": 100}}, "spark >= 0 (measured range)"),
        ({"at": POINT | {"nox": 20}}, ""),
    ],
)
def test_each_kind_of_limit(engine, goals, expected):
    result = optimize(engine, **{"minimize": "bsfc", "at": POINT} | goals)
    assert result.settings["binding"].tolist() == [expected]


def test_a_limit_binds_through_its_margin(analytic):
    model = analytic({"x": (0, 1)}, count=16, noise=0.05, f="x")
    row = optimize(model, maximize="x", limits={"f": (None, 0.6)}, margin=3).settings.iloc[0]
    assert row["binding"] == "f <= 0.6" and row["f_predicted"] < 0.58
    assert row["f_predicted"] + 3 * row["f_deviation"] == pytest.approx(0.6, abs=1e-4)


def test_the_edge_of_the_data_binds(analytic):
    box = {"x": (-1, 1), "y": (-1, 1)}
    wedge = analytic(box, count=256, where="x + y < 0", f="(x - 1) ** 2 + (y - 1) ** 2")
    assert optimize(wedge, minimize="f").settings["binding"].tolist() == ["the data"]
