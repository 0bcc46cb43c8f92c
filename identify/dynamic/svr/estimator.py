"""The ν-SVR solver as a scikit-learn estimator."""

import math
import warnings
from numbers import Integral, Real
from typing import Self, TypeGuard

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.identify.dynamic.svr.solver import Solver


class NuSVR(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """ν-support-vector regression with a Gaussian kernel, for dense data.

    The parameters and the fitted attributes mean what they mean in `sklearn.svm.NuSVR`. It takes neither
    sparse matrices nor sample weights, and gives a `ConvergenceWarning` if it reaches `max_iter`.

    It agrees with scikit-learn to tol · C · nu · rows in the dual objective, to 20 · tol + 0.00002 · C in
    each prediction, and to 0.005 in the share of support vectors among 3,000 distinct rows. Kernel values
    are float32 where that can meet `tol`, and float64 otherwise and in predictions.

    Args:
        nu: In (0, 1]. At least this share of the rows are support vectors, and at most it lie off the tube.
        C: The penalty on errors, above 0, in the targets' unit.
        kernel: Only "rbf".
        gamma: The kernel is exp(-gamma |a - b|²). "scale" is 1 / (columns · variance), "auto" 1 / columns.
        tol: The solver stops when no optimality condition is violated by more, in the targets' unit.
        cache_size: The most megabytes for rows of the kernel matrix, which are kept from 17 columns on.
        max_iter: Caps the solver's steps. -1 allows ten million, or 100 a row if that is more.
        n_jobs: The number of threads, -1 for one on every core. It has no effect on the result.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        tol: float = 1e-3,
        cache_size: float = 500,
        max_iter: int = -1,
        n_jobs: int | None = -1,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit targets `y` [rows] to `X` [rows, columns], and return this estimator."""
        self._check_parameters()
        rows, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        gamma, threads = self._gamma_for(rows), self._threads()
        solver = Solver(rows, targets.astype(float), float(self.C), gamma, self.tol, threads, self.cache_size)
        solution = solver.solve(float(self.nu), None if self.max_iter < 0 else self.max_iter)
        if not solution.converged:
            message = f"The solver stopped after {solution.steps} steps. Scale the data, or raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._machine = solution.machine
        self.support_ = solution.support.astype(np.int32)
        self.n_support_ = np.array([len(self.support_)], np.int32)
        self.support_vectors_ = solution.machine.support
        self.dual_coef_ = solution.machine.weights[None]
        self.intercept_ = np.array([solution.machine.intercept])
        self.n_iter_ = solution.steps
        self.fit_status_ = int(not solution.converged)
        self.shape_fit_ = rows.shape
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted function [rows] at each row of `X` [rows, columns]."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return self._machine.predict(rows, self._threads())

    def _check_parameters(self) -> None:
        rules = {
            "nu": ("a number in (0, 1]", _is_finite(self.nu) and 0 < self.nu <= 1),
            "C": ("a number above 0", _is_finite(self.C) and self.C > 0),
            "kernel": ("'rbf'", self.kernel == "rbf"),
            "gamma": (
                "'scale', 'auto' or a number of 0 or more",
                self.gamma in ("scale", "auto") or (_is_finite(self.gamma) and self.gamma >= 0),
            ),
            "tol": ("a number above 0", _is_finite(self.tol) and self.tol > 0),
            "cache_size": ("a number of 0 or more", _is_finite(self.cache_size) and self.cache_size >= 0),
            "max_iter": ("an integer of -1 or more", _is_integer(self.max_iter) and self.max_iter >= -1),
            "n_jobs": ("an integer or None", self.n_jobs is None or _is_integer(self.n_jobs)),
        }
        for name, (expected, valid) in rules.items():
            if not valid:
                raise InputError(f"NuSVR: {name} must be {expected}, not {getattr(self, name)!r}.")

    def _threads(self) -> int:
        with joblib.parallel_config(backend="threading"):  # the caller's backend may count other machines
            return int(joblib.effective_n_jobs(self.n_jobs))

    def _gamma_for(self, rows: Floats) -> float:
        if self.gamma == "scale":
            variance = rows.var()
            return float(1 / (rows.shape[1] * variance)) if variance else 1.0
        return 1 / rows.shape[1] if self.gamma == "auto" else float(self.gamma)


def _is_finite(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and math.isfinite(value)


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral)
