"""Steady-state maps against scikit-learn's Gaussian process, and the optimizer against pymoo and SciPy."""

import itertools
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from pymoo.indicators.hv import HV
from pymoo.optimize import minimize
from scipy.optimize import NonlinearConstraint, differential_evolution
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from threadpoolctl import threadpool_limits

from benchmarks.harness import Bench
from benchmarks.steady_points import Split, bosch
from hcci.base.arrays import Floats
from hcci.identify import GaussianProcess, SteadyModel, load_model, optimize
from hcci.identify.data_hull import ranges
from hcci.identify.gp.regression import fit_gp
from hcci.identify.steady.folds import score

LIMIT = 0.5
"""On the last output, which is NOx."""


def run(bench: Bench) -> None:
    warnings.filterwarnings("ignore", module="sklearn|scipy")
    accuracy, cells, fronts = [], [], []
    for seed in range(1 if bench.quick else 3):
        split = bosch(bench, seed)
        bench.hcci("map", *split.arguments(bench), f"--seed={seed}", "--out=map")
        model = load_model(bench.scratch / "map")
        assert isinstance(model, SteadyModel)
        optimize(model, minimize=split.outputs[:2], front_points=5, allow_poor=True)  # imports what it needs
        with threadpool_limits(1, "blas"):  # idle threads spin, which would count against the peers
            accuracy += [[name, seed, *_accuracy(split, model, name)] for name in split.outputs]
            cells += _cells(model, 2 if bench.quick else 5, seed)
            fronts += _fronts(model, 5 if bench.quick else 50, seed)
    bench.table(
        f"Test NMSE on {split.name} points ({len(split.training)} to train). The peer is Matérn 5/2 with a "
        "length per input. Speed is processor time, and scikit-learn computes both log-likelihoods.",
        [
            "output",
            "seed",
            "scikit-learn",
            "gp",
            "auto",
            "in its 95% interval",
            "gp faster by",
            "log-likelihood gain",
        ],
        sorted(accuracy),
    )
    bench.table(
        f"The least of the first output, with the last at most {LIMIT}. All solvers get the same vectorized "
        "model, margin and data boundary. A gap is the distance to the best that any found.",
        ["solver", "seed", "processor seconds", "times ours", "cells solved", "mean gap", "worst gap"],
        sorted(cells),
    )
    bench.table(
        "Fronts of 40 points in one cell under that limit, beside 50 generations of NSGA-II alone.",
        ["objectives", "seed", "points", "processor time over the peer's", "hypervolume over the peer's"],
        sorted(fronts),
    )


def _timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = job()
    return max(time.process_time() - start, 1e-6), result


def _peer(x: Floats, y: Floats) -> GaussianProcessRegressor:
    kernel = ConstantKernel() * Matern(x.std(axis=0), (1e-3, 1e7), nu=2.5) + WhiteKernel(0.1)
    return GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)


def _accuracy(split: Split, model: SteadyModel, name: str) -> list[float]:
    x, tested = split.training[split.inputs].to_numpy(), split.test[split.inputs].to_numpy()
    y, measured = split.training[name].to_numpy(), split.test[name]
    peer_seconds, peer = _timed(partial(_peer, x, y))
    own_seconds, own = _timed(partial(GaussianProcess().fit, x, y))
    auto = model.predict(split.test, details=True)
    predictions = peer.predict(tested), own.predict(tested), auto[f"{name}_predicted"].to_numpy()
    scores = [score(measured.to_numpy(), predicted)["nmse"] for predicted in predictions]
    covered = measured.between(auto[f"{name}_lower"], auto[f"{name}_upper"]).mean()
    process = fit_gp(x, y)
    theta = np.log([process.signal**2 / y.var(), *process.lengths, process.noise**2 / y.var()])
    gain = peer.log_marginal_likelihood(theta) - peer.log_marginal_likelihood()
    return [*scores, covered, peer_seconds / own_seconds, gain]


class _Cell(Problem):  # type: ignore[misc]
    """What `optimize` solves with the first two inputs held, as a vectorized problem for the peers."""

    def __init__(self, model: SteadyModel, held: tuple[float, ...], objectives: list[int]) -> None:
        lowest, highest = np.transpose([(signal.minimum, signal.maximum) for signal in model.inputs[2:]])
        super().__init__(n_var=len(lowest), n_obj=len(objectives), n_ieq_constr=2, xl=lowest, xu=highest)
        self.model, self.held, self.objectives = model, held, objectives
        self.data_region = model.data_region()

    def _settings(self, free: Floats) -> Floats:
        return np.column_stack([np.tile(self.held, (len(free), 1)), free])

    def costs(self, free: Floats) -> Floats:
        return np.column_stack([self.model.maps[j](self._settings(free)) for j in self.objectives])

    def misses(self, free: Floats) -> Floats:
        predicted, deviation = self.model.maps[-1].with_deviation(x := self._settings(free))
        return np.column_stack([self.data_region.excess(x), predicted + 2 * deviation - LIMIT])

    def _evaluate(self, free: Floats, out: dict[str, Floats], *arguments: Any, **keywords: Any) -> None:
        out["F"], out["G"] = self.costs(free), self.misses(free)

    def by_pymoo(self, seed: int) -> float:
        found = minimize(self, GA(40), ("n_gen", 40), seed=seed)
        return np.nan if found.F is None else float(found.F[0])

    def by_scipy(self, seed: int) -> float:
        def rows(columns: Floats) -> Floats:
            return np.reshape(columns.T, (-1, self.n_var))

        found = differential_evolution(
            lambda columns: self.costs(rows(columns))[:, 0],
            np.transpose([self.xl, self.xu]),
            constraints=NonlinearConstraint(lambda columns: self.misses(rows(columns)).T, -np.inf, 0),
            maxiter=60,
            tol=0,
            atol=1e-4 * (self.model.outputs[0].maximum - self.model.outputs[0].minimum),
            polish=False,
            vectorized=True,
            updating="deferred",
            rng=seed,
        )
        return float(found.fun) if found.maxcv <= 0 else np.nan


def _cells(model: SteadyModel, count: int, seed: int) -> list[list[Any]]:
    cost, limits = model.outputs[0].name, {model.outputs[-1].name: (None, LIMIT)}
    ends = np.quantile(model.points[:, :2], [0.15, 0.85], axis=0).T
    grid = {signal.name: np.linspace(*pair, count) for signal, pair in zip(model.inputs, ends, strict=False)}
    cells = [_Cell(model, held, [0]) for held in itertools.product(*grid.values())]
    ours = partial(optimize, model, minimize=cost, limits=limits, grid=grid, seed=seed)
    solvers: dict[str, Callable[[], Any]] = {
        "hcci": lambda: ours().settings[f"{cost}_predicted"],
        "SciPy, differential evolution": lambda: [cell.by_scipy(seed) for cell in cells],
        "pymoo, GA of 40 × 40": lambda: [cell.by_pymoo(seed) for cell in cells],
    }
    seconds, found = zip(*map(_timed, solvers.values()), strict=True)
    costs = pd.DataFrame(np.array(found))
    gaps = costs - costs.min()
    columns = seconds, np.divide(seconds, seconds[0]), gaps.count(axis=1), gaps.mean(axis=1), gaps.max(axis=1)
    return [[solver, seed, *figures] for solver, *figures in zip(solvers, *columns, strict=True)]


def _fronts(model: SteadyModel, generations: int, seed: int) -> list[list[Any]]:
    """One for each pair of outputs, each in a cell of its own."""
    random, limits = np.random.default_rng(seed), {model.outputs[-1].name: (None, LIMIT)}
    volume = HV(ref_point=np.full(2, 1.1))
    rows = []
    for pair in itertools.combinations(range(len(model.outputs)), 2):
        names = [model.outputs[j].name for j in pair]
        held = np.quantile(model.points[:, :2], random.uniform(0.25, 0.75), axis=0)
        at = {signal.name: value for signal, value in zip(model.inputs, held.tolist(), strict=False)}
        ours = partial(optimize, model, minimize=names, limits=limits, at=at, seed=seed, allow_poor=True)
        own_seconds, own = _timed(ours)
        problem = _Cell(model, tuple(held), list(pair))
        peer_seconds, peer = _timed(partial(minimize, problem, NSGA2(40), ("n_gen", generations), seed=seed))
        fronts = own.front[[f"{name}_predicted" for name in names]].to_numpy(), peer.F
        both = np.vstack(fronts)
        own_volume, peer_volume = (volume((front - both.min(axis=0)) / ranges(both)) for front in fronts)
        rows.append(
            [" and ".join(names), seed, len(fronts[0]), own_seconds / peer_seconds, own_volume / peer_volume]
        )
    return rows
