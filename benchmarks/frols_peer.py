"""Run by SysIdentPy's Python: reads problem.npz, and writes each polynomial's free run to runs.npy."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import LeastSquares


def free_runs(output: int) -> list[np.ndarray]:
    problem = np.load("problem.npz")
    # Its input lags start at 1, so the inputs move up a row to let an output answer in the same cycle.
    inputs, test_inputs = (np.roll(problem[name], -1, axis=0) for name in ("inputs", "test_inputs"))
    runs = []
    for lags, degree, terms in problem["polynomials"].tolist():
        model = FROLS(
            ylag=lags,
            xlag=[list(range(1, lags + 2))] * inputs.shape[1],
            order_selection=False,
            n_terms=terms,
            estimator=LeastSquares(),
            basis_function=Polynomial(degree=degree),
        ).fit(X=inputs, y=problem["outputs"][:, [output]])
        with np.errstate(all="ignore"):
            runs.append(
                model.predict(X=test_inputs, y=problem["test_outputs"][: model.max_lag, [output]])[:, 0]
            )
    return runs


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        np.save("runs.npy", np.stack(list(pool.map(free_runs, range(2))), axis=-1))
