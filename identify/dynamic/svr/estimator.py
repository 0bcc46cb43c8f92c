"""The ν-SVR solver as a scikit-learn estimator."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from hcci.base.arrays import Floats
from hcci.identify.dynamic.svr.solver import Solver


class NuSVR(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """ν-support-vector regression with a Gaussian kernel, for dense data.

    `nu`, `C`, `gamma`, `tol` and the fitted attributes mean what they mean in `sklearn.svm.NuSVR`.
    `max_iter` caps the solver's steps; -1 allows ten million, or 100 a row if that is more. `n_jobs` is the
    number of threads, -1 for one on every core. It has no effect on the result.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "nu": [Interval(Real, 0, 1, closed="right")],
        "C": [Interval(Real, 0, None, closed="neither")],
        "kernel": [StrOptions({"rbf"})],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        tol: float = 1e-3,
        max_iter: int = -1,
        n_jobs: int | None = -1,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit targets `y` [rows] to `X` [rows, columns]."""
        self._validate_params()
        rows, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        threads = self._threads()
        solver = Solver(rows, targets.astype(float), float(self.C), self._gamma_for(rows), self.tol, threads)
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
        """The fitted function at each row of `X`."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return self._machine.predict(rows, self._threads())

    def _threads(self) -> int:
        with joblib.parallel_config(backend="threading"):  # the caller's backend may count other machines
            return int(joblib.effective_n_jobs(self.n_jobs))

    def _gamma_for(self, rows: Floats) -> float:
        if self.gamma == "scale":
            return float(1 / (rows.shape[1] * variance)) if (variance := rows.var()) else 1.0
        return 1 / rows.shape[1] if self.gamma == "auto" else float(self.gamma)
