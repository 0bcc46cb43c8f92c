"""The staged SVR search beside `GridSearchCV`."""

import time
from functools import partial

import joblib
import numpy as np
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import NuSVR

from benchmarks import svr_rows
from benchmarks.harness import Bench
from hcci.base.arrays import Floats
from hcci.base.progress import silent
from hcci.data.signals import Signal
from hcci.identify.dataset.records import Record, lagged_regressors
from hcci.identify.dynamic.family import Task
from hcci.identify.dynamic.selection import hold_out
from hcci.identify.dynamic.settings import WARMUP
from hcci.identify.dynamic.svr.family import search_svr
from hcci.identify.dynamic.svr.search import staged_search
from hcci.identify.dynamic.svr.trials import SvrGrid

GRID = SvrGrid(orders=(1, 2, 3), Cs=(0.1, 1.0, 10.0), gammas=(0.01, 0.1, 1.0), nus=(0.1, 0.2, 0.3))
"""Small enough for the peer. Larger C and ν would cost it far more than they cost us."""


def run(bench: Bench) -> None:
    search_svr(_task(svr_rows.simulated(300), 0, short_search=True))
    cycles = 300 if bench.quick else 4000
    lines = []
    for seed in range(1 if bench.quick else 3):
        records = {"simulated": svr_rows.simulated(cycles, seed)}
        if bench.data:
            records["Alberta"] = svr_rows.alberta(bench.data)[seed * cycles : (seed + 1) * cycles]
        lines += [[name, seed, *_beside_the_peer(bench, record, seed)] for name, record in records.items()]
    bench.table(
        f"The search for a model of CA50 on {cycles:,} cycles, over the same {len(GRID.settings(1))} cells, "
        "validation blocks and cores. Errors are of one step, scaled; GridSearchCV does not refit",
        ["data", "seed", "hcci, s", "GridSearchCV, s", "× that", "hcci RMSE", "its RMSE", "difference, %"],
        sorted(lines),
    )


def _task(record: Record, seed: int, *, short_search: bool) -> Task:
    training, validation = hold_out([record], WARMUP, 4)
    outputs = [Signal.of(f"y{j}", "", column) for j, column in enumerate(record.outputs.T)]
    return Task([record], training, validation, outputs, WARMUP, seed, short_search, silent)


def _of_order(regressors: Floats, order: int, inputs: int) -> Floats:
    return regressors[:, : inputs + order * (inputs + 1)]


def _beside_the_peer(bench: Bench, record: Record, seed: int) -> list[float]:
    task = _task(Record(record.inputs, record.outputs[:, 1:].copy()), seed, short_search=False)
    start = time.perf_counter()
    (chosen,) = staged_search(task, GRID, by_free_run=False).chosen
    seconds, rmse = time.perf_counter() - start, chosen.validation_mse**0.5

    training, validation = (
        lagged_regressors(part, GRID.orders[-1]) for part in (task.training, task.validation)
    )
    regressors, targets = (np.vstack(parts) for parts in zip(training, validation, strict=True))
    lags = [{"order": order, "inputs": record.inputs.shape[1]} for order in GRID.orders]
    peer = GridSearchCV(
        Pipeline([("lags", FunctionTransformer(_of_order)), ("svr", NuSVR(cache_size=2000))]),
        {"lags__kw_args": lags, "svr__C": GRID.Cs, "svr__gamma": GRID.gammas, "svr__nu": GRID.nus},
        scoring="neg_root_mean_squared_error",
        cv=PredefinedSplit([-1] * len(training[1]) + [0] * len(validation[1])),
        refit=False,
        n_jobs=-1,
    )
    with joblib.parallel_config(backend="threading"):  # LIBSVM frees the lock, so no process has to start
        theirs = bench.seconds(partial(peer.fit, regressors, targets[:, 0]))
    best = -peer.best_score_
    return [seconds, theirs, theirs / seconds, rmse, best, 100 * (rmse / best - 1)]
