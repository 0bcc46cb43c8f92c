"""What every steady-state family must do."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from hcci.identify import (
    MLP,
    BarNetwork,
    CombinedExponential,
    GaussianProcess,
    InputError,
    Quadratic,
    RBFNetwork,
    fit_map,
    load_model,
)
from hcci.identify.steady.settings import FAMILIES

INPUTS = ["speed", "load"]
pytestmark = pytest.mark.parametrize("family", FAMILIES, scope="module")


@pytest.fixture(scope="module")
def model(family, test_bed):
    return fit_map(test_bed(), inputs=INPUTS, outputs="bsfc", model=family, units=4)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def quick(family):
    """The family as a small estimator."""
    kind, _, unit = family.partition("_")
    small = {"units": 3, "starts": 1}
    estimators = {
        "quadratic": Quadratic(),
        "gp": GaussianProcess(**{option: option in unit for option in ("warp", "detail", "drift")}),
        "exponential": CombinedExponential(**small),
        "rbf": RBFNetwork(unit, **small),
        "mlp": MLP(unit, **small),
    }
    return estimators.get(kind, BarNetwork(family, **small))


def test_predicts_new_points(family, model, test_bed):
    truth = test_bed(200, noise=0, seed=1)
    errors = model.predict(truth)["bsfc_predicted"] - truth["bsfc"]
    # Bars add up the inputs' effects, and a quadratic has one bend, so neither can match this engine.
    assert rms(errors) / truth["bsfc"].std() < (0.3 if "bar" in family or family == "quadratic" else 0.12)


def test_interval_holds_about_95_percent_of_new_measurements(model, test_bed):
    table = test_bed(400, seed=2)
    predicted = model.predict(table, details=True)
    assert table["bsfc"].between(predicted["bsfc_lower"], predicted["bsfc_upper"]).mean() > 0.88
    assert (predicted["bsfc_upper"] - predicted["bsfc_lower"]).median() < table["bsfc"].std()


def test_saved_model_is_plain_json_and_predicts_the_same(model, test_bed, tmp_path):
    table = test_bed(seed=3)
    expected = model.predict(table, details=True)
    model.save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert json.loads(text, parse_constant=pytest.fail) and '"_' not in text
    pd.testing.assert_frame_equal(load_model(tmp_path).predict(table, details=True), expected, rtol=1e-9)


def test_an_empty_input_empties_its_own_row_only(model, test_bed):
    table = test_bed(5).set_axis(list("abcde"))
    whole = model.predict(table, details=True)
    table.loc["c", "load"] = np.nan
    holed = model.predict(table, details=True)
    assert holed.loc["c"].drop("outside_training_range").isna().all()
    pd.testing.assert_frame_equal(holed.drop("c"), whole.drop("c"))


def test_far_outside_is_finite_marked_and_unsure(model):
    table = pd.DataFrame({"speed": [2500, 9000, 1e9], "load": [4, 20, -1e9]})
    near, *far = model.predict(table, details=True).itertuples()
    assert not near.outside_training_range
    for row in far:
        assert row.outside_training_range and np.isfinite(row.bsfc_predicted)
        assert row.bsfc_deviation > 5 * near.bsfc_deviation


def test_units_and_offsets_do_not_matter(family, test_bed):
    x, y = test_bed()[INPUTS].to_numpy(), test_bed()["bsfc"].to_numpy()
    moved = x * [1e-7, 1e5] + [1, -1e8]
    expected = quick(family).fit(x, y).predict(x)
    found = (quick(family).fit(moved, 1e-9 * y + 1e-6).predict(moved) - 1e-6) / 1e-9
    np.testing.assert_allclose(found, expected, atol=0.02 * y.std())


def test_a_constant_input_has_no_effect_and_repeats_are_welcome(family, test_bed):
    table = pd.concat([test_bed(30)] * 2).assign(oil=90.0)
    fitted = quick(family).fit(table[[*INPUTS, "oil"]], table["bsfc"])
    predicted = fitted.predict(table[[*INPUTS, "oil"]])
    np.testing.assert_array_equal(fitted.predict(table[INPUTS].assign(oil=20.0)), predicted)
    assert rms(predicted - table["bsfc"]) < 0.3 * table["bsfc"].std()


def test_a_clone_fits_the_same(family, test_bed):
    x, y = test_bed(30)[INPUTS], test_bed(30)["bsfc"]
    first = quick(family).fit(x, y)
    np.testing.assert_array_equal(clone(first).fit(x, y).predict(x), first.predict(x))


def test_fewer_points_than_parameters(family, test_bed):
    table = pd.concat([test_bed(5)] * 10)
    if family.startswith("gp"):
        predicted = fit_map(table, inputs=INPUTS, outputs="bsfc", model=family).predict(table)
        np.testing.assert_allclose(predicted["bsfc_predicted"], table["bsfc"], atol=0.1)
    else:
        with pytest.raises(InputError, match=rf"'bsfc'.*{family} has \d+ parameters, but only 5 different"):
            fit_map(table, inputs=INPUTS, outputs="bsfc", model=family, units=2)
