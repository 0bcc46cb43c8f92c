"""The compiled loops against plain NumPy."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from hcci.identify.dynamic.svr.kernel_matrix import KernelMatrix, WideKernelMatrix
from hcci.identify.dynamic.svr.kernels import embed, smo
from hcci.identify.dynamic.svr.machine import gaussian_sums

MATRICES = pytest.mark.parametrize(
    "matrix",
    [KernelMatrix, *(partial(WideKernelMatrix, cache_bytes=size) for size in (0, 2**20, 2**30))],
    ids=["narrow", "no cache", "small cache", "large cache"],
)


def gaussian(rows, centers, gamma):
    return np.exp(-gamma * cdist(rows, centers, "sqeuclidean"))


@pytest.mark.parametrize(("precision", "bound"), [(np.float32, 5e-6), (np.float64, 2e-14)])
@pytest.mark.parametrize(
    ("count", "columns", "centers"), [(1, 1, 1), (513, 5, 17), (1100, 12, 32), (7, 61, 0), (600, 24, 401)]
)
@MATRICES
def test_sums_of_gaussians_are_right_to_rounding(precision, bound, count, columns, centers, matrix):
    random = np.random.default_rng(0)
    rows, support = random.normal(size=(count, columns)), random.normal(size=(centers, columns))
    weights = random.normal(size=centers)
    kernel = matrix(embed(np.vstack([rows, support]), 0.2).astype(precision), 1)
    for used in (slice(None, None, -2), slice(None)):  # the second finds some rows in a cache
        sums = kernel.sums(np.arange(count), count + np.arange(centers)[used], weights[used])
        np.testing.assert_allclose(
            sums, gaussian(rows, support[used], 0.2) @ weights[used], rtol=0, atol=bound
        )


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_the_kernel_falls_from_exactly_one_to_nothing(precision):
    distances = np.r_[0, np.logspace(-9, 30, 500)][:, None]
    points = embed(distances, 1.0).astype(precision)
    values = gaussian_sums(points, points[:, :1].copy(), np.ones(1))
    assert values[0] == values.max() == 1
    assert 0 <= values.min() < 1e-17


@MATRICES
def test_threads_do_not_change_a_sum(matrix):
    random = np.random.default_rng(1)
    points = embed(random.normal(size=(5001, 8)), 0.1).astype(np.float32)
    asked = np.arange(5001), np.arange(999), random.normal(size=999)
    np.testing.assert_array_equal(matrix(points, 3).sums(*asked), matrix(points, 1).sums(*asked))


def test_smo_finds_the_minimum_that_a_general_solver_finds():
    random = np.random.default_rng(2)
    rows, linear = random.normal(size=(24, 3)), random.normal(size=24)
    hessian, first = gaussian(rows, rows, 0.5), np.arange(24) < 10
    start = np.where(first, 0.5, -0.8)
    reference = minimize(
        lambda x: (x @ hessian @ x / 2 + linear @ x, hessian @ x + linear),
        start,
        jac=True,
        method="SLSQP",
        bounds=[(0, 2)] * 10 + [(-2, 0)] * 14,
        constraints={"type": "eq", "fun": lambda x: [(x - start)[first].sum(), (x - start)[~first].sum()]},
        tol=1e-13,
    )
    values, gradient = start.copy(), hessian @ start + linear
    thresholds = hessian @ reference.x + linear
    thresholds = np.where(first, thresholds[0], thresholds[12])  # at a free variable of each side
    gradient -= thresholds
    slots = np.where(np.arange(24) % 2, np.arange(24), -1)  # every other row is cached
    smo(
        embed(rows, 0.5),
        hessian,
        slots,
        np.arange(24),
        gradient,
        values,
        10,
        2.0,
        1e-9,
        10**6,
        np.empty((24, 24)),
    )
    np.testing.assert_allclose(values, reference.x, atol=1e-4)
    np.testing.assert_allclose(gradient + thresholds, hessian @ values + linear, atol=1e-12)
