"""Folds, blends, outliers, and where there is data."""

import itertools

import numpy as np
import pandas as pd
import pytest

from hcci.identify import InputError, MapSettings, fit_map, identify_map, write_map
from hcci.identify.data_hull import DataRegion, repeat_groups
from hcci.identify.steady import fitting
from hcci.identify.steady.folds import group_folds, score
from hcci.identify.steady.outliers import find_outliers
from hcci.identify.steady.selection import blend
from hcci.identify.steady.settings import FAMILIES, STRUCTURES
from hcci.identify.steady.summary_text import verdict


def mapped(table, **options):
    return identify_map(table, MapSettings(inputs=("speed", "load"), outputs=("bsfc",), **options))


def test_nmse_is_the_papers():
    measured = np.array([1.0, 2.0, 6.0])
    assert score(measured, np.full(3, 3.0))["nmse"] == pytest.approx(1)
    assert score(measured, measured + 0.5)["rmse"] == pytest.approx(0.5)


def test_repeats_share_a_fold_even_when_the_test_bed_missed_the_point_slightly():
    rng = np.random.default_rng(0)
    x = np.tile(rng.uniform(0, [4000, 7], (25, 2)), (3, 1)) + rng.uniform(-1, 1, (75, 2)) * [5, 0.01]
    folds = group_folds(repeat_groups(x), 5, seed=0).reshape(3, 25)
    assert (folds == folds[0]).all()
    assert np.bincount(folds[0]).tolist() == [5] * 5


def test_repeats_do_not_flatter_the_score(test_bed):
    noise = test_bed(40).assign(bsfc=np.random.default_rng(1).normal(size=40))
    assert mapped(pd.concat([noise] * 3), model="gp").summary["scores"]["bsfc"]["nmse"] > 0.9


def test_blend_averages_independent_errors_and_leaves_out_what_does_not_help():
    a, b, c = np.random.default_rng(0).normal(size=(3, 4000))
    np.testing.assert_allclose(blend(np.column_stack([a, b, 1.1 * a, 9 * c])), [0.5, 0.5, 0, 0], atol=0.03)
    assert blend(np.column_stack([a + 0.2 * b, a])).tolist() == [0, 1]
    assert blend(np.column_stack([a, 0 * a])).tolist() == [0, 1]


def test_auto_ranks_every_family_and_finds_a_quadratic(test_bed):
    table = test_bed(25).eval("bsfc = (speed - 2000) ** 2 / 1e5 + load * speed / 1e3")
    summary = mapped(table).summary
    assert {rank["family"] for rank in summary["ranking"]["bsfc"]} == set(FAMILIES)
    assert summary["chosen"]["bsfc"] == {"quadratic": 1.0}
    assert summary["scores"]["bsfc"]["nmse"] < 1e-9


def test_with_many_points_a_trial_drops_networks_and_the_processes_score_as_they_do_alone(test_bed):
    table = test_bed(230)
    ranking = {rank["family"]: rank for rank in mapped(table).summary["ranking"]["bsfc"]}
    assert set(ranking) == set(FAMILIES) and "trial on one fold" in ranking["gaussian_bar"]["left_out"]
    for family in ("gp", "gp_detail_warp"):
        alone = mapped(table, model=family).summary["scores"]["bsfc"]
        assert ranking[family]["rmse"] == pytest.approx(alone["rmse"], rel=0.02)


def test_a_network_that_suits_the_data_passes_the_trial():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (230, 2)), columns=["speed", "load"])
    table["bsfc"] = table.eval("tanh(6 * (speed + load))") + rng.normal(0, 0.02, 230)
    assert next(iter(mapped(table).summary["chosen"]["bsfc"])).startswith("mlp")


def test_auto_leaves_out_families_with_too_many_parameters(test_bed):
    ranking = {rank["family"]: rank for rank in mapped(test_bed(6)).summary["ranking"]["bsfc"]}
    assert "6 parameters" in ranking["quadratic"]["left_out"]
    assert ranking["gp"]["points"] == 6


def test_network_tool_splits_50_25_25_and_chooses_without_its_test_points(test_bed):
    table = test_bed(48)
    result = mapped(table, model="network_tool", units=2)
    ranking, fit = result.summary["ranking"]["bsfc"], result.outputs[0]
    assert sorted(rank["family"] for rank in ranking) == sorted(STRUCTURES)
    assert fit.map.family == min(ranking, key=lambda rank: rank["nmse"])["family"]
    assert fit.rows.tolist() == list(fit.map.missing) and len(fit.rows) == 12
    for spread in (rank["test_nmse"] for rank in ranking):
        assert spread["minimum"] <= spread["mean"] <= spread["maximum"] and spread["deviation"] > 0

    table.loc[fit.rows, "bsfc"] += 50
    spoiled = mapped(table, model="network_tool", units=2)
    pd.testing.assert_frame_equal(spoiled.model.predict(table), result.model.predict(table))
    assert spoiled.summary["scores"]["bsfc"]["rmse"] > 40


@pytest.mark.parametrize("seed", range(5))
def test_outliers_are_found_and_sound_points_are_not(test_bed, seed):
    table = test_bed(80, seed=seed)
    x, y = table[["speed", "load"]].to_numpy(), table["bsfc"].to_numpy(copy=True)
    assert np.isnan(find_outliers(x, y)).all()
    y[[7, 30]] += [2000, -6]
    expected = find_outliers(x, y)
    assert np.flatnonzero(np.isfinite(expected)).tolist() == [7, 30]
    np.testing.assert_allclose(expected[[7, 30]], table["bsfc"][[7, 30]], atol=2)


def test_data_region_leaves_out_corners_and_holes():
    x = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    radius = np.linalg.norm(x, axis=1)
    ring = DataRegion([x[(radius > 0.55) & (radius < 1)]])
    assert (ring.excess(np.array([[0.8, 0], [-0.5, 0.6], [0, 0], [0.9, 0.9]])) <= 0).tolist() == [1, 1, 0, 0]


def test_data_region_spans_the_levels_of_a_test_plan():
    sweeps = np.array(list(itertools.product([1000, 2000, 3000, 4000], np.linspace(0, 40, 200))))
    between = np.column_stack([np.linspace(1000, 4000, 50), np.linspace(0, 40, 50)])
    assert (DataRegion([sweeps]).excess(between) <= 0).all()


@pytest.mark.parametrize("width", [2, 5, 8, 14])
def test_data_region_follows_inputs_that_moved_together(width):
    x = np.random.default_rng(0).uniform(size=(80, width))
    x[:, 1] = x[:, 0]
    region, apart = DataRegion([x]), x[:1].copy()
    apart[0, :2] = 0.4, 0.5
    assert (region.excess(x) <= 0).all() and region.excess(apart) > 0


def test_processes_give_the_same_map(test_bed, monkeypatch):
    alone = mapped(test_bed(12))
    monkeypatch.setattr(fitting, "MIN_PARALLEL_VALUES", 0)
    shared = mapped(test_bed(12))
    pd.testing.assert_frame_equal(shared.model.predict(test_bed()), alone.model.predict(test_bed()))


def test_fit_map_takes_a_test_and_reports_progress(test_bed):
    stages = []
    model = fit_map(
        test_bed(40),
        inputs=["speed", "load"],
        outputs="bsfc",
        model="quadratic",
        test=test_bed(10, seed=1),
        progress=lambda *stage: stages.append(stage),
    )
    assert len(model.points) == 40
    assert stages[-1] == ("Cross-validating bsfc", 5, 5)


def test_a_map_replaces_another_only_when_asked(test_bed, tmp_path):
    first, second = (mapped(test_bed(20, seed=seed), model="quadratic") for seed in (0, 1))
    write_map(first, tmp_path)
    stored = (tmp_path / "model.json").read_bytes()
    with pytest.raises(InputError, match="overwrite=True"):
        write_map(second, tmp_path)
    assert (tmp_path / "model.json").read_bytes() == stored
    write_map(second, tmp_path, overwrite=True)
    assert (tmp_path / "model.json").read_bytes() != stored


def test_the_grade_follows_the_score_and_the_outliers(test_bed):
    table = test_bed(60)
    noise = table.assign(bsfc=np.random.default_rng(1).normal(size=60))
    spiked = table.assign(bsfc=table["bsfc"] + 40 * (table.index == 7))
    grades = [verdict(mapped(each, model="gp")).grade for each in (table, spiked, noise)]
    assert grades == ["good", "doubtful", "bad"]


def test_a_map_shows_a_short_summary_and_draws_itself(test_bed):
    table = test_bed(60)
    result = mapped(table, model="quadratic")
    for shown in (result, result.model):
        assert len(repr(shown)) < 300 and "quadratic" in repr(shown) and "bsfc" in shown._repr_html_()
    np.testing.assert_allclose(result.plot().data[1].y, table["bsfc"])
    contour = result.model.plot("bsfc").data[0]
    middle = pd.DataFrame({"speed": [contour.x[15]], "load": [contour.y[25]]})
    assert contour.z[25, 15] == pytest.approx(result.model.predict(middle).iloc[0, 0])
    with pytest.raises(InputError, match="no output 'nox'"):
        result.model.plot("nox")
