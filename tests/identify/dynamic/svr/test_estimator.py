"""`NuSVR` against scikit-learn's, and against the conditions that define the optimum."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from hcci.identify import NuSVR
from hcci.identify.dynamic.svr.solver import Solver

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning"
)

SPOILERS = {
    "clean": lambda X: X,
    "duplicated rows": lambda X: X[np.arange(len(X)) // 3],
    "constant column": lambda X: np.c_[X, np.full(len(X), 7.0)],
    "unscaled": lambda X: X * 10.0 ** np.arange(X.shape[1]) + 300,
    "tiny": lambda X: X * 1e-12,
    "far clusters": lambda X: X + 1e3 * (np.arange(len(X)) % 2)[:, None],
}


def table(seed, rows, columns):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (rows, columns))
    return X, np.sin(3 * X[:, 0]) + X[:, -1] ** 2 + 0.1 * random.normal(size=rows)


def gaussian(rows, centers, gamma):
    return np.exp(-gamma * cdist(rows, centers, "sqeuclidean"))


def objective(model, y, gamma):
    weights, support = model.dual_coef_[0], model.support_vectors_
    return weights @ gaussian(support, support, gamma) @ weights / 2 - weights @ y[model.support_]


def violation(X, y, support, weights, C, gamma):
    """LIBSVM's stopping measure from the weights alone, for a tube of some width."""
    full = np.zeros(len(y))
    full[support] = weights
    gradient = gaussian(X, X[support], gamma) @ weights - y
    above = gradient[full > 0].max() - gradient[(full >= 0) & (full < C)].min()
    below = gradient[(full <= 0) & (full > -C)].max() - gradient[full < 0].min()
    return max(above, below)


def test_scikit_learn_conventions():
    results = check_estimator(NuSVR(), on_skip=None)
    # That check needs SciPy to be imported in its experimental array mode.
    assert {one["check_name"] for one in results if one["status"] != "passed"} <= {"check_array_api_input"}


@pytest.mark.parametrize("spoiler", SPOILERS)
@settings(max_examples=12)
@given(
    seed=st.integers(0, 999),
    rows=st.sampled_from([31, 157, 701]),
    columns=st.integers(1, 6),
    C=st.sampled_from([0.03, 1.0, 10.0]),
    nu=st.sampled_from([0.07, 0.3, 0.9]),
    gamma=st.sampled_from(["scale", "auto", 0.3]),
    tol=st.sampled_from([1e-3, 1e-5]),
)
def test_it_finds_libsvms_solution(spoiler, seed, rows, columns, C, nu, gamma, tol):
    X, y = table(seed, rows, columns)
    X = SPOILERS[spoiler](X)
    ours = NuSVR(C=C, nu=nu, gamma=gamma, tol=tol).fit(X, y)
    theirs = sklearn.svm.NuSVR(C=C, nu=nu, gamma=gamma, tol=tol).fit(X, y)
    weights, mass = ours.dual_coef_[0], C * nu * rows
    assert abs(weights.sum()) < 1e-9 * mass
    assert abs(weights).max() <= C
    assert abs(weights).sum() <= mass * (1 + 1e-9)
    # By convexity, a solution within the tolerance is at most tol · mass above the minimum.
    assert objective(ours, y, theirs._gamma) == pytest.approx(
        objective(theirs, y, theirs._gamma), abs=tol * mass
    )
    # Each may stop ten tolerances from the optimum, and LIBSVM also rounds its kernel to float32.
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=0, atol=20 * tol + 2e-5 * C)


@pytest.mark.parametrize(("C", "gamma", "nu"), [(1, 1, 0.1), (10, 0.1, 0.2), (0.1, 10, 0.2), (0.3, 0.3, 0.8)])
def test_thousands_of_rows_give_libsvms_predictions_and_sparseness(C, gamma, nu):
    X, y = table(3, 3500, 6)
    ours = NuSVR(C=C, gamma=gamma, nu=nu).fit(X[:3001], y[:3001])
    theirs = sklearn.svm.NuSVR(C=C, gamma=gamma, nu=nu).fit(X[:3001], y[:3001])
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=0.005)
    assert len(ours.support_) / 3001 == pytest.approx(len(theirs.support_) / 3001, abs=0.005)


@pytest.mark.parametrize(
    ("rows", "C", "gamma", "tol"),
    [(900, 1, 1, 1e-10), (900, 30, 0.5, 1e-7), (2000, 3, 0.5, 1e-3), (6000, 9, 300, 1e-3)],
)
def test_the_stopping_rule_holds_in_exact_arithmetic(rows, C, gamma, tol):
    X, y = table(4, rows, 4)
    model = NuSVR(C=C, gamma=gamma, nu=0.05, tol=tol).fit(X, y)
    assert violation(X, y, model.support_, model.dual_coef_[0], C, gamma) < 1.1 * tol


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    rows=st.sampled_from([40, 513, 1100]),
    spoiler=st.sampled_from(list(SPOILERS)),
    targets=st.sampled_from([np.round, lambda y: 1e4 * y, lambda y: 1 / y, lambda y: 1.0 * (y > 1.7)]),
    C=st.sampled_from([0.01, 1.0, 30.0]),
    nu=st.sampled_from([0.01, 0.2, 1.0]),
    gamma=st.sampled_from([0.02, 1.0, 50.0]),
)
def test_the_duality_gap_closes_with_ties_and_outliers(seed, rows, spoiler, targets, C, nu, gamma):
    X, y = table(seed, rows, 3)
    X, y = SPOILERS[spoiler](X), targets(y)
    model = NuSVR(C=C, nu=nu, gamma=gamma).fit(X, y)
    weights, support = model.dual_coef_[0], model.support_vectors_
    misses = np.r_[np.sort(abs(y - model.predict(X)))[::-1], 0]
    tube = misses[int(nu * rows)]
    loss = C * (nu * rows * tube + np.maximum(misses - tube, 0).sum())
    primal = weights @ gaussian(support, support, gamma) @ weights / 2 + loss
    assert -1e-6 < (primal + objective(model, y, gamma)) / (C * rows * model.tol) < 1


def test_memory_grows_no_faster_than_the_rows():
    peaks = []
    for rows in (3000, 30_000):
        X, y = table(12, rows, 4)
        tracemalloc.start()
        NuSVR(nu=0.05, C=0.1).fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 27_000 < 1000  # bytes a row; a row of the kernel matrix has 120,000


def test_the_cache_of_a_wide_table_keeps_to_its_size_and_changes_no_prediction():
    X, y = table(13, 3000, 40)
    NuSVR(nu=0.3, cache_size=1).fit(X[:1000], y[:1000]).predict(X[:5])  # compiling takes memory too
    peaks, predictions = [], []
    for megabytes in (0, 5, 30):
        tracemalloc.start()
        predictions.append(NuSVR(nu=0.3, cache_size=megabytes).fit(X, y).predict(X[:500]))
        peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 7 and peaks[2] == pytest.approx(peaks[1] + 25, abs=2)
    np.testing.assert_allclose(predictions[1:], [predictions[0]] * 2, atol=0.005)


def test_huge_offsets_change_nothing():
    X, y = table(5, 800, 3)
    plain, moved = NuSVR(gamma=1).fit(X, y), NuSVR(gamma=1).fit(X + 1e9, y + 1e9)
    np.testing.assert_allclose(moved.predict(X + 1e9) - 1e9, plain.predict(X), atol=0.005)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_targets_unit_does_not_matter_if_c_and_tol_share_it(unit):
    X, y = table(6, 600, 3)
    scaled = NuSVR(C=unit, tol=1e-3 * unit).fit(X, y * unit)
    np.testing.assert_allclose(scaled.predict(X) / unit, NuSVR().fit(X, y).predict(X), atol=0.005)


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
@pytest.mark.parametrize("nu", [0.3, 1.0])
def test_a_handful_of_rows(rows, nu):
    X, y = table(7, rows, 2)
    theirs = sklearn.svm.NuSVR(nu=nu).fit(X, y)
    np.testing.assert_allclose(NuSVR(nu=nu).fit(X, y).predict(X), theirs.predict(X), atol=0.005)


@pytest.mark.parametrize("rows", [10, 3000])
def test_a_constant_target_needs_no_support_vector(rows):
    X, _ = table(8, rows, 2)
    model = NuSVR().fit(X, np.full(rows, 4.5))
    assert len(model.support_) == 0
    np.testing.assert_array_equal(model.predict(X), 4.5)


@pytest.mark.parametrize(
    "settings", [{"gamma": 0}, {"gamma": 1e-12}, {"gamma": 1e12}, {"nu": 1e-4}, {"C": 1e-9}]
)
def test_extreme_settings(settings):
    X, y = table(9, 1501, 3)
    theirs = sklearn.svm.NuSVR(**settings).fit(X, y)
    np.testing.assert_allclose(NuSVR(**settings).fit(X, y).predict(X), theirs.predict(X), atol=0.005)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("nu", 0),
        ("nu", 1.1),
        ("C", np.inf),
        ("C", "1"),
        ("kernel", "poly"),
        ("gamma", "wide"),
        ("gamma", -1),
        ("tol", np.nan),
        ("max_iter", 2.5),
        ("n_jobs", "all"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        NuSVR(**{name: value}).fit(*table(9, 20, 3))


def test_a_capped_fit_warns_and_is_still_usable():
    X, y = table(10, 3000, 4)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = NuSVR(C=100, gamma=0.3, max_iter=30_000).fit(X, y)
    assert model.fit_status_ == 1
    assert model.n_iter_ < 35_000
    assert model.score(X, y) > 0.9


def test_warm_starts_along_nu_reach_the_same_optimum_in_fewer_steps():
    X, y = table(11, 3000, 4)
    solver = Solver(X, y, C=1, gamma=1)
    for nu in (0.1, 0.7, 0.75):
        warm = solver.solve(nu)
        assert violation(X, y, warm.support, warm.machine.weights, 1, 1) < 1.1e-3
        assert abs(warm.machine.weights).sum() == pytest.approx(nu * 3000)
        assert warm.mse == pytest.approx(np.mean((warm.machine.predict(X) - y) ** 2), rel=1e-3)
    assert warm.steps < Solver(X, y, C=1, gamma=1).solve(0.75).steps


def test_the_models_of_a_fit_do_not_wait_for_scikit_learn():
    code = "import sys, hcci.identify.dynamic.svr.family; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("spoiler", ["clean", "far clusters"])
def test_a_wide_table_is_solved_to_the_tolerance(spoiler):
    X, y = table(4, 1300, 60)
    X = SPOILERS[spoiler](X)
    ours = NuSVR(C=3, gamma=0.02, nu=0.2).fit(X, y)
    assert violation(X, y, ours.support_, ours.dual_coef_[0], 3, 0.02) < 1.1 * ours.tol
