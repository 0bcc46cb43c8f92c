"""The optimizer on problems whose answers are known."""

import itertools

import numpy as np
import pandas as pd
import pytest

from hcci.identify import InputError, fit_envelope, fit_map, optimize

SQUARE = {"x": (-1, 1), "y": (-1, 1)}


def chosen(model, *columns, **goals):
    return optimize(model, **goals).settings.loc[0, list(columns)].to_numpy(float)


@pytest.fixture(scope="module")
def bowl(analytic):
    return analytic(SQUARE, f="(x - 0.5) ** 2 + (y - 0.25) ** 2", g="x + y", r="x**2 + y**2")


@pytest.mark.parametrize(
    ("goals", "expected"),
    [
        ({"minimize": "f"}, (0.5, 0.25)),
        ({"maximize": "f"}, (-1, -1)),
        ({"minimize": "f", "limits": {"x": (None, 0.1)}}, (0.1, 0.25)),
        ({"minimize": "f", "limits": {"g": (None, 0.25)}, "margin": 0}, (0.25, 0)),
        ({"minimize": "f", "limits": {"g": (1.25, None)}, "margin": 0}, (0.75, 0.5)),
        ({"minimize": "f", "at": {"y": -0.5}}, (0.5, -0.5)),
        ({"minimize": "g", "at": {"r": 0.5}}, (-0.5, -0.5)),
        ({"maximize": "X", "at": {"R": 0.25}}, (0.5, 0)),
        ({"maximize": "x", "at": {"r": 0.25, "g": 0.1}}, (0.4, -0.3)),
    ],
    ids=str,
)
def test_known_optimum(bowl, goals, expected):
    np.testing.assert_allclose(chosen(bowl, "x", "y", **goals), expected, atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_global_minimum_among_many(analytic, seed):
    waves = analytic(
        SQUARE, "gp", 128, f="((x - 0.6) ** 2 + (y + 0.4) ** 2) / 2 - cos(7 * (x - 0.6)) - cos(7 * (y + 0.4))"
    )
    np.testing.assert_allclose(chosen(waves, "x", "y", minimize="f", seed=seed), (0.6, -0.4), atol=0.01)


def test_front_of_binh_and_korn(analytic):
    formulas = {"f1": "4 * x**2 + 4 * y**2", "f2": "(x - 5) ** 2 + (y - 5) ** 2", "g": "(x - 5) ** 2 + y**2"}
    model = analytic({"x": (0, 5), "y": (0, 3)}, **formulas)
    front = optimize(model, minimize=["f1", "f2"], limits={"g": (None, 25)}, margin=0).front
    np.testing.assert_allclose(front["y"], np.minimum(front["x"], 3), atol=0.01)
    assert front["x"].min() < 0.05 and front["x"].max() > 4.95 and front["chosen"].sum() == 1
    assert len(front) >= 35 and front["f1_predicted"].diff().between(0, 12)[1:].all()


@pytest.mark.parametrize("seed", range(4))
def test_a_concave_front_on_a_target_is_covered(analytic, seed):
    model = analytic({"x": (0, 1), "y": (0, 1)}, r="x**2 + y**2")
    front = optimize(model, minimize=["x", "y"], at={"r": 0.64}, front_points=20, seed=seed).front
    np.testing.assert_allclose(np.hypot(front["x"], front["y"]), 0.8, atol=1e-4)
    assert np.abs(np.diff([np.pi / 2, *np.arctan2(front["y"], front["x"]), 0])).max() < 0.25


def test_front_of_three_objectives(analytic):
    model = analytic(SQUARE, a="x**2 + y**2", b="(x - 0.8) ** 2 + y**2", c="x**2 + (y - 0.8) ** 2")
    front = optimize(model, minimize=["a", "b", "c"], front_points=20).front
    assert len(front) >= 15 and front.eval("x > -0.01 and y > -0.01 and x + y < 0.81").all()
    assert front.eval("x > 0.15 and y > 0.15").any()


def test_objectives_that_agree_give_one_point(bowl):
    assert len(optimize(bowl, minimize=["g", "x"], front_points=8).front) == 1


def test_it_stays_in_the_hull_unless_told(analytic):
    wedge = analytic(SQUARE, count=256, where="x + y < 0", f="(x - 1) ** 2 + (y - 1) ** 2")
    assert chosen(wedge, "x", "y", minimize="f").sum() == pytest.approx(0.03, abs=0.04)
    assert chosen(wedge, "x", "y", minimize="f", whole_range=True).sum() > 1.5


def test_it_stays_out_of_a_hole(analytic):
    ring = analytic(SQUARE, count=512, where="x**2 + y**2 > 0.5", f="x**2 + y**2")
    assert 0.35 < np.hypot(*chosen(ring, "x", "y", minimize="f")) < 0.72


def test_it_stays_where_each_output_that_matters_was_measured():
    table = pd.DataFrame({"x": np.linspace(0, 1, 21)}).eval("f = x").eval("g = x / (x <= 0.5)")
    model = fit_map(table, inputs="x", outputs=["f", "g"], model="quadratic")
    assert chosen(model, "x", maximize="f") == pytest.approx(1)
    assert chosen(model, "x", maximize="f", limits={"g": (None, 5)}) == pytest.approx(0.5, abs=0.02)


def test_it_stays_in_the_envelope_whatever_its_order(bowl):
    table = pd.DataFrame(bowl.points, columns=["x", "y"]).eval("ca50 = 10 + 10 * x + y")
    envelope = fit_envelope(table, actuators=["y", "x"], limits={"ca50": {"max": 10}})
    setting = optimize(bowl, minimize="f", envelope=envelope).settings
    assert envelope.contains(setting).all()
    assert setting["binding"].tolist() == ["the envelope (ca50)"]
    assert (10 * setting["x"] + setting["y"]).item() == pytest.approx(0, abs=0.1)
    with pytest.raises(InputError, match="outside the envelope"):
        optimize(bowl, minimize="f", at={"x": 0.5}, envelope=envelope)
    other = fit_envelope(table.eval("z = x"), actuators=["y", "z"], limits={"ca50": {"max": 10}})
    with pytest.raises(InputError, match="depends on z"):
        optimize(bowl, minimize="f", envelope=other)


def test_a_cell_at_conditions_that_the_envelope_does_not_reach_gets_no_setting(engine):
    table = pd.DataFrame(engine.points, columns=["speed", "load", "spark", "ivo"]).eval("ca50 = 30 - spark")
    envelope = fit_envelope(
        table.assign(speed=2500),
        actuators=["spark", "ivo"],
        limits={"ca50": {"min": 15}},
        conditions=["speed"],
    )
    goals = {"minimize": "bsfc", "at": {"load": 2}, "envelope": envelope}
    settings = optimize(engine, grid={"speed": [1200, 2500, 3800]}, **goals).settings
    assert settings["spark"].notna().tolist() == [False, True, False]
    assert "the envelope's conditions, 2450 to 2550" in settings["status"][0]
    assert 2450 <= optimize(engine, **goals).settings["speed"].item() <= 2550


def test_the_envelope_binds_as_it_is_at_each_speed(engine, bowl):
    table = pd.DataFrame(engine.points, columns=["speed", "load", "spark", "ivo"])
    table = table.eval("ca50 = 20 - spark + speed / 400")
    rules = {"limits": {"ca50": {"min": 15}}, "conditions": ["speed"]}
    envelope = fit_envelope(table, actuators=["spark", "ivo"], **rules)
    result = optimize(
        engine, minimize="bsfc", at={"load": 2}, grid={"speed": [1600, 3600]}, envelope=envelope
    )
    assert result.settings["spark"].tolist() == pytest.approx([9, 14], abs=0.2)

    # A map that has no speed takes it from `at`.
    table = table.eval("x = spark / 17.5 - 1").eval("ca50 = 15 - x + (speed - 2500) / 2000")
    envelope = fit_envelope(table, actuators=["x"], **rules)
    assert chosen(bowl, "x", minimize="f", at={"speed": 2000}, envelope=envelope) == pytest.approx(
        -0.25, abs=0.02
    )
    with pytest.raises(InputError, match="differs with speed"):
        optimize(bowl, minimize="f", envelope=envelope)
    with pytest.raises(InputError, match="does not reach speed 5000"):
        optimize(bowl, minimize="f", at={"speed": 5000}, envelope=envelope)


def test_the_margin_keeps_the_true_engine_within_its_limit(analytic):
    noisy = analytic(SQUARE, "gp", noise=0.1, g="x + sin(2 * y)")
    breaches = {0: [], 2: []}
    for (goal, limit, side), margin in itertools.product(
        [("maximize", (None, 0), 1), ("minimize", (0, None), -1)], breaches
    ):
        goals = {goal: "x", "limits": {"g": limit}, "grid": {"y": np.linspace(-0.4, 0.4, 5)}}
        found = optimize(noisy, margin=margin, **goals).settings
        np.testing.assert_allclose(side * found["g_predicted"], -margin * found["g_deviation"], atol=1e-4)
        breaches[margin] += [*(side * found.eval("x + sin(2 * y)"))]
    assert max(breaches[2]) < 0 < max(breaches[0])


def test_a_constant_input_stays_as_it_was(bowl):
    table = pd.DataFrame(bowl.points, columns=["x", "y"]).eval("f = x**2 + y**2").assign(oil=90)
    model = fit_map(table, inputs=["x", "oil", "y"], outputs="f", model="quadratic")
    np.testing.assert_allclose(chosen(model, "x", "oil", "y", minimize="f"), (0, 90, 0), atol=1e-3)
    with pytest.raises(InputError, match="oil was measured only from 90 to 90"):
        optimize(model, minimize="f", at={"oil": 95})


def test_grid_is_right_in_every_cell_and_says_why_one_has_no_setting(engine):
    grid = {"speed": (1000, 2500, 4000, 6000), "load": (0, 2, 4, 6)}
    result = optimize(engine, minimize="bsfc", limits={"nox": (None, 17)}, grid=grid, margin=0)
    good, status = result.feasible, result.settings.set_index(["speed", "load"])["status"]
    assert len(good) == 9
    best = np.minimum(good.eval("10 + speed / 200 - 2 * load"), 17 - 3 * good["load"])
    np.testing.assert_allclose(good[["spark", "ivo"]].T, [best, 100 + good["load"]], atol=0.15)
    assert (good["nox_predicted"] <= 17).all()
    assert status[2500, 6] == "nox <= 17 is out of reach within the data: the nearest is 18"
    assert status[6000, 2] == "speed was measured only from 1000 to 4000"
    assert result.tables["spark"].loc[2500, 2] == pytest.approx(11, abs=0.01)
    assert result.tables["spark"][6].isna().all()


def test_smoothing_shows_its_cost_and_keeps_limits_targets_and_gaps(analytic):
    box = {"speed": (0, 1), **SQUARE}
    model = analytic(box, "gp", 128, f="(x - 0.6 * sin(9 * speed)) ** 2", g="x - speed", t="y + x**2 / 2")
    grid = {"speed": (*np.linspace(0, 1, 12), 2), "t": (0, 0.3)}
    goals = {"minimize": "f", "limits": {"g": (None, 0.05)}, "grid": grid}
    rough, smooth = optimize(model, **goals), optimize(model, smooth=30, **goals)
    after, facts = smooth.feasible, smooth.summary["smoothing"]
    assert after.index.equals(rough.feasible.index) and len(after) == 24
    assert (after["g_predicted"] + 2 * after["g_deviation"] <= 0.05).all()
    np.testing.assert_allclose(after["t_predicted"], after["t"], atol=1e-4)
    bends = [np.sqrt(np.mean(np.diff(one.tables["x"][:12], 2, axis=0) ** 2)) for one in (rough, smooth)]
    assert list(facts["roughness"]["x"].values()) == pytest.approx(bends) and bends[1] < bends[0] / 2
    cost = after["f_predicted"] - rough.feasible["f_predicted"]
    assert facts["cost"]["f"] == pytest.approx({"mean": cost.mean(), "worst": cost.max()})
    assert cost.min() > -1e-5 and cost.max() > 0.01 and facts["cells_moved_back"] > 0


def test_smoothing_leaves_a_plane_alone_on_uneven_breakpoints(engine):
    grid = {"speed": (1000, 1200, 2500, 4000), "load": (0, 1, 4)}
    plain, smooth = (optimize(engine, minimize="bsfc", grid=grid, smooth=one) for one in (0, 100))
    np.testing.assert_allclose(smooth.tables["spark"], plain.tables["spark"], atol=0.1)
