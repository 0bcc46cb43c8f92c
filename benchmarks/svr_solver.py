"""The ν-SVR solver and its free run, beside scikit-learn and scikit-learn-intelex."""

import importlib.util
import multiprocessing
import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import svr_rows
from benchmarks.harness import Bench
from hcci.base.arrays import Floats
from hcci.identify.dataset.records import Record, lagged_regressors
from hcci.identify.dynamic.svr.form import KernelNarx
from hcci.identify.dynamic.svr.machine import Machine

OURS, LIBSVM, INTEL = "hcci.identify", "sklearn.svm", "sklearnex.svm"
PEERS = {LIBSVM: "scikit-learn"} | ({INTEL: "intelex"} if importlib.util.find_spec("sklearnex") else {})
OPTIONS = {OURS: {}, LIBSVM: {"cache_size": 2000}, INTEL: {"cache_size": 2000, "n_jobs": -1}}
NARROW = ((1, 1), (1, 0.1), (10, 0.1), (10, 1), (100, 0.1), (0.1, 10))
WIDE = ((1, 0.1), (1, 0.1), (10, 0.1), (10, 0.1))
"""(C, gamma) of each fit. They are of the load and of CA50 in turn."""
NUS = 0.1, 0.2
"""For the load and for CA50, as in the paper."""


@dataclass(frozen=True)
class Fit:
    estimator: Any
    seconds: float
    processor_seconds: float


@dataclass(frozen=True)
class Problem:
    rows: Floats
    targets: Floats
    C: float
    gamma: float
    nu: float

    def fit(self, module: str) -> Fit:
        """By that module's `NuSVR`."""
        kind = importlib.import_module(module).NuSVR
        estimator = kind(C=self.C, gamma=self.gamma, nu=self.nu, **OPTIONS[module])
        processor_time = time.thread_time if module == LIBSVM else time.process_time
        start, processor_start = time.perf_counter(), processor_time()
        estimator.fit(self.rows, self.targets)
        return Fit(estimator, time.perf_counter() - start, processor_time() - processor_start)


def run(bench: Bench) -> None:
    for module in (OURS, *PEERS):
        _warm_up(module)
    rows = 100 if bench.quick else 15_000
    record = svr_rows.simulated(15 * rows)
    tables = {
        "Simulated": _problems(record, 1, rows, NARROW),
        "Simulated, wide": _problems(record, 8, rows, WIDE),
        "Simulated, short": _problems(record, 1, min(rows, 500), NARROW),
    }
    if bench.data:
        tables["Alberta"] = _problems(svr_rows.alberta(bench.data), 1, rows, NARROW)
    _compare(bench, tables)
    _tall(bench, _problems(record, 1, 10 * rows, NARROW[:2])[1])
    _free_run(bench, record, rows)


def _warm_up(module: str) -> None:
    for columns in (4, 60):
        rows = np.random.default_rng(0).normal(size=(600, columns))
        Problem(rows, np.arange(600) / 600, 1, 1 / columns, 0.2).fit(module)


def _problems(record: Record, order: int, rows: int, pairs: Sequence[tuple[float, float]]) -> list[Problem]:
    """Each has a seed of its own, which chooses its stretch of the record."""
    regressors, targets = lagged_regressors([record], order)
    problems = []
    for seed, (C, gamma) in enumerate(pairs):
        first = np.random.default_rng(seed).integers(max(len(targets) - rows, 1))
        some, output = slice(first, first + rows), seed % 2
        problems.append(
            Problem(regressors[some, :60].copy(), targets[some, output].copy(), C, gamma, NUS[output])
        )
    return problems


def _compare(bench: Bench, tables: Mapping[str, Sequence[Problem]]) -> None:
    problems = {(name, seed): one for name, table in tables.items() for seed, one in enumerate(table)}
    fits = {
        module: {key: one.fit(module) for key, one in problems.items()}
        for module in (OURS, *PEERS)
        if module != LIBSVM
    }
    # LIBSVM uses one core, so two fits run at once, the slowest first.
    order = sorted(problems, key=lambda key: -fits[OURS][key].seconds)
    with ThreadPoolExecutor(2) as pool:
        fits[LIBSVM] = dict(zip(order, pool.map(lambda key: problems[key].fit(LIBSVM), order), strict=True))
    header = ["C", "gamma", "ν", "hcci, s", *(f"× {peer}" for peer in PEERS.values())]
    header += ["× scikit-learn in processor time", "largest difference", "ratio of support vectors"]
    for name, table in tables.items():
        lines = []
        for seed, one in enumerate(table):
            ours, libsvm, some = fits[OURS][name, seed], fits[LIBSVM][name, seed], one.rows[::30]
            ratios = [fits[module][name, seed].seconds / ours.seconds for module in PEERS]
            ratios.append(libsvm.processor_seconds / max(ours.processor_seconds, 1e-6))
            difference = abs(ours.estimator.predict(some) - libsvm.estimator.predict(some)).max()
            support = len(ours.estimator.support_) / len(libsvm.estimator.support_)
            lines.append([one.C, one.gamma, one.nu, ours.seconds, *ratios, difference, support])
        means = np.exp(np.log(np.array(lines)[:, 3:-2]).mean(axis=0))
        count, columns = table[0].rows.shape
        bench.table(
            f"{name}, {count:,} rows × {columns} columns, at tol = 0.001. The peers have a 2 GB kernel "
            "cache. hcci and intelex use all cores, and scikit-learn can use only one",
            header,
            [*lines, ["geometric mean", "", "", *means, "", ""]],
        )


def _tall(bench: Bench, problem: Problem) -> None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        measured = pool.apply(_seconds_and_megabytes, [problem])
    bench.table(
        f"{len(problem.rows):,} rows in a fresh process, at C = {problem.C} and gamma = {problem.gamma}",
        ["hcci, s", "the process's peak, MB"],
        [measured],
    )


def _seconds_and_megabytes(problem: Problem) -> tuple[float, float | None]:
    _warm_up(OURS)
    seconds = problem.fit(OURS).seconds
    # The peak from getrusage would include that of the parent process.
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s+(\d+) kB", status.read_text()) if status.exists() else None
    return seconds, int(peak[1]) / 1024 if peak else None


def _free_run(bench: Bench, record: Record, rows: int) -> None:
    peers = [one.fit(LIBSVM).estimator for one in _problems(record, 1, rows, [(1, 1)] * 2)]
    machines = [
        Machine(one.support_vectors_, one.dual_coef_[0], one.gamma, one.intercept_[0]) for one in peers
    ]
    form, inputs = KernelNarx(record.inputs.shape[1], tuple(machines)), record.inputs[-rows // 3 :]
    ours = partial(form.run, form.start[None], inputs[None], np.empty((1, 0, 2)))
    expected = np.empty((len(inputs), 2))

    def loop() -> None:
        state = form.start
        for k, now in enumerate(inputs):
            regressor = np.concatenate([now, state])[None]
            expected[k] = [peer.predict(regressor)[0] for peer in peers]
            state = np.concatenate([now, expected[k]])

    outputs = ours()[0][0]
    times = [1e6 * seconds / len(inputs) for seconds in (bench.seconds(ours, 3), bench.seconds(loop))]
    bench.table(
        f"A free run of {len(inputs):,} cycles with the paper's pair of machines, the same "
        f"{form.operations[1]:,} support vectors on both sides: microseconds a cycle",
        ["hcci", "loop over scikit-learn's predict", "× scikit-learn", "largest difference"],
        [[*times, times[1] / times[0], abs(outputs - expected).max()]],
    )
