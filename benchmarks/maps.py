"""Steady-state maps against scikit-learn's Gaussian process, and the optimizer against pymoo and SciPy."""

import itertools
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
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

from benchmarks.harness import Bench
from benchmarks.steady_points import Split, bosch, made_up
from hcci.base.arrays import Floats
from hcci.identify import GaussianProcess, SteadyModel, load_model, optimize
from hcci.identify.gp.regression import fit_gp
from hcci.identify.steady.folds import score


def run(bench: Bench) -> None:
    warnings.filterwarnings("ignore", module="sklearn|scipy")
    _accuracy(bench, bosch(bench))
    model = load_model(bench.scratch / "map")
    assert isinstance(model, SteadyModel)
    _optimizer(bench, model)
    _sizes(bench)


def _timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def _peer(x: Floats, y: Floats) -> GaussianProcessRegressor:
    kernel = ConstantKernel() * Matern(x.std(axis=0), (1e-3, 1e7), nu=2.5) + WhiteKernel(0.1)
    return GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)


def _accuracy(bench: Bench, split: Split) -> None:
    seconds, summary = bench.hcci("map", *split.arguments(bench), "--out", "map")
    details = load_model(bench.scratch / "map").predict(split.test, details=True)
    x, tested = split.training[split.inputs].to_numpy(), split.test[split.inputs].to_numpy()
    scores, speeds = [], []
    for name in split.outputs:
        y, measured = split.training[name].to_numpy(), split.test[name]
        peer_seconds, peer = _timed(partial(_peer, x, y))
        own = fit_gp(x, y)
        own_seconds = bench.seconds(partial(GaussianProcess().fit, x, y), 3)
        plain, theirs = (
            score(measured.to_numpy(), one)["nmse"] for one in (own.mean(tested), peer.predict(tested))
        )
        auto = summary["scores"][name]["nmse"]
        covered = measured.between(details[f"{name}_lower"], details[f"{name}_upper"]).mean()
        scores.append([name, theirs, plain, auto, auto / theirs, covered])
        theta = np.log([own.signal**2 / y.var(), *own.lengths, own.noise**2 / y.var()])
        likelihoods = peer.log_marginal_likelihood(), peer.log_marginal_likelihood(theta)
        speeds.append([name, peer_seconds, own_seconds, peer_seconds / own_seconds, *likelihoods])
    bench.table(
        f"Test NMSE on {split.name} points ({len(x)} to train, {len(tested)} to test). `hcci map` with its "
        f"defaults took {seconds:.1f} s for all outputs. The peer is Matérn 5/2 with a length per input.",
        ["output", "scikit-learn", "gp", "auto", "auto / scikit-learn", "share in the 95% interval"],
        [*scores, ["mean", *np.mean([row[1:] for row in scores], axis=0)]],
    )
    bench.table(
        "Fitting one Gaussian process to the same points. Both log-likelihoods are computed by scikit-learn.",
        ["output", "scikit-learn, s", "hcci, s", "times faster", "its log-likelihood", "ours"],
        speeds,
    )


def _sizes(bench: Bench) -> None:
    rows = []
    for count in (40,) if bench.quick else (50, 1000, 5000):
        split = replace(made_up(count), outputs=["bsfc"])
        x, y = split.training[split.inputs].to_numpy(), split.training["bsfc"].to_numpy()
        fits: dict[str, Callable[[], Any]] = {"gp": partial(GaussianProcess().fit, x, y)}
        if count <= 1000:
            fits["scikit-learn"] = partial(_peer, x, y)
        for name, fit in fits.items():
            seconds, fitted = _timed(fit)
            predicted = fitted.predict(split.test[split.inputs].to_numpy())
            rows.append([count, name, seconds, score(split.test["bsfc"].to_numpy(), predicted)["nmse"]])
        if count != 1000:
            seconds, summary = bench.hcci("map", *split.arguments(bench), "--out", "sized")
            rows.append([count, "`hcci map` (auto)", seconds, summary["scores"]["bsfc"]["nmse"]])
    bench.table(
        "A made-up engine with five inputs and 1% noise, scored against its noise-free values.",
        ["points", "fit", "seconds", "NMSE"],
        rows,
    )


class _Cell(Problem):  # type: ignore[misc]
    """What `optimize` solves with the first two inputs held, as a vectorized problem for the peers."""

    def __init__(
        self, model: SteadyModel, held: tuple[float, ...], objectives: list[int], most: float
    ) -> None:
        lowest, highest = np.transpose([(signal.minimum, signal.maximum) for signal in model.inputs[2:]])
        super().__init__(n_var=len(lowest), n_obj=len(objectives), n_ieq_constr=2, xl=lowest, xu=highest)
        self.model, self.held, self.objectives, self.most = model, held, objectives, most
        self.data_region = model.data_region()

    def _settings(self, free: Floats) -> Floats:
        return np.column_stack([np.tile(self.held, (len(free), 1)), free])

    def costs(self, free: Floats) -> Floats:
        return np.column_stack([self.model.maps[j](self._settings(free)) for j in self.objectives])

    def misses(self, free: Floats) -> Floats:
        predicted, deviation = self.model.maps[-1].with_deviation(x := self._settings(free))
        return np.column_stack([self.data_region.excess(x), predicted + 2 * deviation - self.most])

    def _evaluate(self, free: Floats, out: dict[str, Floats], *arguments: Any, **keywords: Any) -> None:
        out["F"], out["G"] = self.costs(free), self.misses(free)

    def by_pymoo(self) -> float:
        found = minimize(self, GA(40), ("n_gen", 40), seed=0)
        return np.nan if found.F is None else float(found.F[0])

    def by_scipy(self) -> float:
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
            rng=0,
        )
        return float(found.fun) if found.maxcv <= 0 else np.nan


def _optimizer(bench: Bench, model: SteadyModel) -> None:
    cost, limited, most = model.outputs[0].name, model.outputs[-1].name, 0.5

    def axes(count: int) -> dict[str, Floats]:
        ends = np.quantile(model.points[:, :2], [0.15, 0.85], axis=0).T
        return {
            signal.name: np.linspace(*pair, count) for signal, pair in zip(model.inputs, ends, strict=False)
        }

    grid, limits = axes(2 if bench.quick else 5), {limited: (None, most)}
    cells = [_Cell(model, held, [0], most) for held in itertools.product(*grid.values())]
    solvers: dict[str, Callable[[], Any]] = {
        "hcci": lambda: optimize(model, minimize=cost, limits=limits, grid=grid).settings[
            f"{cost}_predicted"
        ],
        "SciPy, differential evolution": lambda: [cell.by_scipy() for cell in cells],
        "pymoo, GA of 40 × 40": lambda: [cell.by_pymoo() for cell in cells],
    }
    seconds, found = zip(*map(_timed, solvers.values()), strict=True)
    gaps = (table := pd.DataFrame(np.array(found))) - table.min()
    columns = seconds, np.divide(seconds, seconds[0]), gaps.count(axis=1), gaps.mean(axis=1), gaps.max(axis=1)
    bench.table(
        f"The least {cost} with {limited} ≤ {most} in {len(cells)} cells of that map. All solvers get the "
        "same vectorized model, margin and data boundary. A gap is the distance to the best that any found.",
        ["solver", "seconds", "times ours", "cells solved", "mean gap", "worst gap"],
        list(zip(solvers, *columns, strict=True)),
    )

    at = {name: float(values.mean()) for name, values in grid.items()}
    problem = _Cell(model, tuple(at.values()), [0, -1], most)
    own_seconds, own = _timed(lambda: optimize(model, minimize=[cost, limited], limits=limits, at=at).front)
    fronts = {"hcci": (own_seconds, own[[f"{cost}_predicted", f"{limited}_predicted"]].to_numpy())}
    for generations in (5,) if bench.quick else (50, 200):
        solve = partial(minimize, problem, NSGA2(40), ("n_gen", generations), seed=0)
        peer_seconds, peer = _timed(solve)
        fronts[f"pymoo, NSGA-II of 40 × {generations}"] = peer_seconds, peer.F
    everything = np.vstack([front for _, front in fronts.values()])
    volume = HV(ref_point=np.full(2, 1.1))
    bench.table(
        f"The front of {cost} and {limited} in one cell. More hypervolume is better.",
        ["solver", "seconds", "points", "hypervolume"],
        [
            [name, taken, len(front), volume((front - everything.min(axis=0)) / np.ptp(everything, axis=0))]
            for name, (taken, front) in fronts.items()
        ],
    )

    rows = []
    for count in (3,) if bench.quick else (5, 16):
        options = [f"--grid={name}={ends[0]}:{ends[-1]}:{count}" for name, ends in grid.items()]
        options += ["--minimize", cost, "--limit", f"{limited}<={most}", "--smooth", "1"]
        taken, summary = bench.hcci("optimize", "map", *options)
        rows.append([summary["cells"], summary["feasible_cells"], taken])
    bench.table(
        "`hcci optimize` on that problem, with smoothing and its report.",
        ["cells", "feasible", "seconds"],
        rows,
    )
