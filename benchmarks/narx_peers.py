"""Other tools' NARX models, each with a search. A search gives the lowest test error of each output."""

import subprocess
import warnings
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.svm import NuSVR

from hcci.base.arrays import Floats
from hcci.base.parallel import run_jobs
from hcci.data.signals import Signal, physical, scaled
from hcci.identify.dataset.records import Record, lagged_regressors
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.settings import WARMUP

SVR_CELLS = list(product((2, 4, 6), (1, 10), (0.01, 0.03, 0.1)))
"""Order, C and gamma."""
SVR_SEARCH_ROWS = 4000
POLYNOMIALS = ((2, 2, 30), (5, 2, 50), (2, 3, 50))
"""Lags, degree and terms."""


@dataclass(frozen=True)
class Problem:
    """Training and test rows scaled to [-1, 1], and the true test outputs after the warm-up."""

    training: Record
    test: Record
    truth: Floats
    outputs: list[Signal]
    quick: bool

    @classmethod
    def of(
        cls,
        training: pd.DataFrame,
        test: pd.DataFrame,
        truth: Floats,
        inputs: list[str],
        outputs: list[str],
        quick: bool,
    ) -> Self:
        u, y = (
            [Signal.of(name, "", training[name].to_numpy()) for name in part] for part in (inputs, outputs)
        )
        seen, unseen = (
            Record(scaled(t[inputs].to_numpy(), u), scaled(t[outputs].to_numpy(), y))
            for t in (training, test)
        )
        return cls(seen, unseen, truth, y, quick)

    def error(self, run: Floats) -> Floats:
        """Of a scaled free run over the test rows. It is infinite if the run diverged."""
        return rms(self.truth - physical(np.where(abs(run) < 1e3, run, np.inf), self.outputs)[WARMUP:])


def scikit_learn(problem: Problem) -> Floats:
    """Every cell on a sample of the rows, and then each output's best cell on all of them."""
    cells = SVR_CELLS[:1] if problem.quick else SVR_CELLS
    outputs = range(len(problem.outputs))

    def machine(job: tuple[int, tuple[int, int, float], int | None]) -> NuSVR:
        output, (order, C, gamma), rows = job
        regressors, targets = lagged_regressors([problem.training], order)
        sample = np.random.default_rng(0).permutation(len(targets))[:rows]
        return NuSVR(C=C, gamma=gamma, nu=0.3, cache_size=1000).fit(
            regressors[sample], targets[sample, output]
        )

    teams = [run_jobs(machine, [(j, cell, SVR_SEARCH_ROWS) for j in outputs]) for cell in cells]
    errors = [problem.error(_free_run(team, problem.test)) for team in teams]
    final = run_jobs(machine, [(j, cells[best], None) for j, best in enumerate(np.argmin(errors, axis=0))])
    return np.asarray(np.min([*errors, problem.error(_free_run(final, problem.test))], axis=0))


def _free_run(machines: list[NuSVR], test: Record) -> Floats:
    """The kernel sums of `NuSVR.predict`, without its checks on every row."""
    run, nu = np.hstack([test.inputs, test.outputs]), test.inputs.shape[1]
    norms = [(machine.support_vectors_**2).sum(axis=1) for machine in machines]
    for k in range(WARMUP, len(run)):
        regressor = np.r_[run[k, :nu], run[k - WARMUP : k][::-1].ravel()]
        for j, (machine, norm) in enumerate(zip(machines, norms, strict=True)):
            row = regressor[: machine.n_features_in_]
            kernels = np.exp(machine.gamma * (2 * (machine.support_vectors_ @ row) - norm - row @ row))
            run[k, nu + j] = machine.dual_coef_[0] @ kernels + machine.intercept_[0]
    return run[:, nu:]


def fastcan(problem: Problem) -> Floats:
    """Each polynomial by its one-step error, and then the best one refined on the simulation error."""
    from fastcan.narx import make_narx

    u, y = problem.training.inputs, problem.training.outputs
    models, errors = [], []

    def score(model: Any) -> None:
        start = problem.test.outputs[: model.max_delay_]
        errors.append(problem.error(model.predict(problem.test.inputs, y_init=start)))

    with warnings.catch_warnings(action="ignore"):
        for lags, degree, terms in POLYNOMIALS[: 1 if problem.quick else None]:
            models.append(make_narx(u, y, terms, lags, degree, verbose=0, refine_verbose=0).fit(u, y))
            score(models[-1])
        best = models[np.argmin(np.prod(errors, axis=1))]
        score(best.fit(u, y, coef_init="one_step_ahead", max_nfev=2 if problem.quick else 25))
    return np.asarray(np.min(errors, axis=0))


def sysidentpy(problem: Problem, python: Path, scratch: Path) -> Floats:
    """Each polynomial by FROLS, in SysIdentPy's own environment. Empty cells must be filled for it."""
    np.savez(
        scratch / "problem.npz",
        inputs=problem.training.inputs,
        outputs=pd.DataFrame(problem.training.outputs).interpolate(limit_direction="both"),
        test_inputs=problem.test.inputs,
        test_outputs=problem.test.outputs,
        polynomials=((1, 2, 8),) if problem.quick else POLYNOMIALS,
    )
    subprocess.run([python, "-P", Path(__file__).with_name("frols_peer.py")], cwd=scratch, check=True)
    return np.asarray(np.min([problem.error(run) for run in np.load(scratch / "runs.npy")], axis=0))
