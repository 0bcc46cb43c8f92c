"""Each family's mathematics, against the paper's equations and against scikit-learn."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.utils.estimator_checks import check_estimator

from hcci.identify import (
    MLP,
    BarNetwork,
    CombinedExponential,
    GaussianProcess,
    InputError,
    Quadratic,
    RBFNetwork,
)
from hcci.identify.gp import hyperparameters
from hcci.identify.gp.regression import fit_gp
from hcci.identify.steady.network import Network
from hcci.identify.surface.activations import ACTIVATIONS, activations

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (70, 3))
Y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + RNG.normal(0, 0.05, len(X))
CENTERS, GAINS = RNG.uniform(-1, 1, (2, 4, 3))

Z = (X[:, None] - CENTERS) * GAINS
R = np.linalg.norm(Z, axis=2)
AS_PRINTED = {
    "gaussian": np.exp(-(R**2) / 2),
    "thin_plate": R**2 * np.log(R),
    "multiquadric": (R**2 + 1) ** 0.5,
    "inverse_multiquadric": (R**2 + 1) ** -0.5,
    "pseudo_cubic": R**3,
    "logarithmic": np.log(R**2 + 1),
    "logistic": 1 / (1 + np.exp(-Z.sum(axis=2))),
    "tanh": np.tanh(Z.sum(axis=2)),
    "gaussian_bar": np.exp(-(Z**2) / 2).sum(axis=2),
    "sigmoidal_bar": (1 / (1 + np.exp(-(Z**2) / 2))).sum(axis=2),
}


@pytest.mark.parametrize("unit", AS_PRINTED)
def test_units_are_those_of_the_paper(unit):
    np.testing.assert_allclose(
        activations(ACTIVATIONS[unit], X, CENTERS, GAINS), AS_PRINTED[unit], atol=1e-12
    )


@pytest.mark.parametrize(
    ("unit", "one_width"), [*((unit, False) for unit in ACTIVATIONS), ("thin_plate", True)]
)
def test_jacobian_matches_differences(unit, one_width):
    network, weights = Network(unit, 4, one_width, False, X, Y), np.arange(1.0, 6.0)
    hidden = network.random_start(np.random.default_rng(1))
    differences = approx_fprime(hidden, lambda hidden: network.solve(hidden, 1.0)[2] @ weights, 1e-7)
    np.testing.assert_allclose(network.jacobian(hidden, weights), differences, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    "regressor",
    [Quadratic(), GaussianProcess(), *(kind(starts=1, units=1) for kind in (MLP, RBFNetwork))],
    ids=repr,
)
def test_scikit_learn_checks(regressor):
    for result in check_estimator(regressor, on_fail=None, on_skip=None):
        if result["status"] == "failed":
            # Some checks fit ten inputs to a handful of points, which is refused, as it should be.
            error = result["exception"]
            assert "parameters, but only" in f"{error} {error.__cause__}", result


def test_quadratic_is_exact():
    def truth(x):
        return 2 - x[:, 0] + 3 * x[:, 1] * x[:, 2] + x[:, 2] ** 2

    np.testing.assert_allclose(Quadratic().fit(X[:10], truth(X[:10])).predict(5 * X), truth(5 * X), atol=1e-8)


def test_default_sizes_are_the_papers():
    x = np.random.default_rng(0).uniform(size=(130, 2))
    kinds = (CombinedExponential, RBFNetwork, MLP, BarNetwork)
    sizes = [len(kind(starts=1).fit(x, x.prod(axis=1)).surface_.layers[0].weights) for kind in kinds]
    assert sizes == [10, 20, 5, 5]


def test_genetic_search_finds_a_peak_and_the_hybrid_polishes_it():
    x = X[:, :2]
    y = 1 + 0.2 * x[:, 0] + np.exp(-8 * np.sum((x - [0.3, -0.4]) ** 2 / [1.0, 2.0], axis=1))
    genetic, hybrid = (CombinedExponential(units=1, search=one).fit(x, y) for one in ("genetic", "hybrid"))
    assert 0.99 < genetic.score(x, y) < hybrid.score(x, y)
    np.testing.assert_allclose(hybrid.predict([[0.3, -0.4]]), 2.06, atol=1e-3)


def test_an_unknown_basis_is_named():
    with pytest.raises(InputError, match="Did you mean 'thin_plate'"):
        RBFNetwork("thinplate").fit(X, Y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_process_agrees_with_scikit_learn_and_is_as_likely():
    ours = fit_gp(X, Y)
    kernel = ConstantKernel(ours.signal**2) * Matern(ours.lengths, nu=2.5) + WhiteKernel(ours.noise**2)
    same = GaussianProcessRegressor(kernel, optimizer=None).fit(X, Y - Y.mean())
    mean, deviation = same.predict(1.2 * X, return_std=True)
    np.testing.assert_allclose(
        ours.predict(1.2 * X), [mean + Y.mean(), np.sqrt(deviation**2 - ours.noise**2)]
    )
    best = GaussianProcessRegressor(kernel).fit(X, Y - Y.mean())
    # The prior holds back the idle input's length, which scikit-learn takes to its bound.
    assert same.log_marginal_likelihood() > best.log_marginal_likelihood() - 2
    assert ours.noise == pytest.approx(0.05, rel=0.3)
    assert ours.lengths[2] > 10 * ours.lengths[0]


def test_gradient_of_the_full_likelihood_matches_differences():
    objective = hyperparameters.NegativeLogPosterior(
        X, Y / np.abs(Y).max(), detail=True, drift=True, warped=True
    )
    theta = np.random.default_rng(0).uniform(0.1, 0.3, len(objective.start))
    differences = approx_fprime(theta, lambda theta: objective(theta)[0], 1e-6)
    _, gradient, hessian = objective(theta)
    np.testing.assert_allclose(gradient, differences, atol=1e-3)
    assert np.linalg.eigvalsh(hessian).min() > 0.999


def test_fine_structure_is_not_taken_for_noise():
    y = np.sin(9 * X[:, 0]) + np.random.default_rng(0).normal(0, 0.05, len(X))
    assert fit_gp(X, y).noise < 0.1


def test_warping_helps_with_an_output_that_spans_decades():
    y, fresh = np.exp(2.5 * X[:, 0] + X[:, 1]), X[::-1, ::-1] * 0.9
    truth = np.exp(2.5 * fresh[:, 0] + fresh[:, 1])
    plain, warped = (GaussianProcess(warp=warp).fit(X, y).predict(fresh) for warp in (False, True))
    assert np.linalg.norm(warped - truth) < 0.5 * np.linalg.norm(plain - truth)


def test_drift_is_set_aside_unless_the_rows_are_sorted():
    drifted = Y + np.linspace(-1, 1, len(Y))
    plain, layered = (GaussianProcess(drift=drift).fit(X, drifted).predict(X) for drift in (False, True))
    assert np.linalg.norm(layered - Y) < 0.4 * np.linalg.norm(plain - Y)
    x = np.sort(X[:, :1], axis=0)
    np.testing.assert_allclose(GaussianProcess(drift=True).fit(x, x[:, 0]).predict(x), x[:, 0], atol=1e-2)


def test_more_points_than_the_search_takes_are_all_used(monkeypatch):
    monkeypatch.setattr(hyperparameters, "MAX_SEARCH_POINTS", 40)
    fitted = GaussianProcess().fit(X, Y)
    assert len(fitted.surface_.layers[0].weights) == len(X)
    assert fitted.score(X, Y) > 0.99
