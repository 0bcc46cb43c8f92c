"""The ν-SVR solver and its free run, beside scikit-learn and scikit-learn-intelex."""

import importlib.util
import multiprocessing
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean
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
PAIRS = ((1, 1), (1, 0.1), (10, 0.1), (10, 1), (100, 0.1), (0.1, 10))
PATIENCE = 20
"""Seconds after which a peer's fit of the largest table is stopped."""


@dataclass(frozen=True)
class Problem:
    rows: Floats
    targets: Floats
    C: float
    gamma: float
    nu: float

    def fit(self, module: str, repeats: int = 1) -> tuple[float, Any]:
        """The shortest seconds that a module's `NuSVR` takes, and the fitted estimator."""
        kind, times = importlib.import_module(module).NuSVR, []
        estimator = kind(C=self.C, gamma=self.gamma, nu=self.nu, **OPTIONS[module])
        for _ in range(repeats):
            start = time.perf_counter()
            estimator.fit(self.rows, self.targets)
            times.append(time.perf_counter() - start)
        return min(times), estimator


def run(bench: Bench) -> None:
    for module in (OURS, *PEERS):
        _warm_up(module)
    rows = 100 if bench.quick else 15_000
    record = svr_rows.simulated(15 * rows)
    _settings(bench, "Simulated engine", record, rows)
    if bench.data:
        _settings(bench, "Alberta log", svr_rows.alberta(bench.data), rows)
    _shapes(bench, record, rows)
    _free_run(bench, record, rows)


def _warm_up(module: str) -> None:
    for columns in (4, 60):
        rows = np.random.default_rng(0).normal(size=(600, columns))
        Problem(rows, np.arange(600) / 600, 1, 1 / columns, 0.2).fit(module)


def _problems(record: Record, rows: int) -> list[Problem]:
    """The twelve settings. As in the paper, ν is 0.1 for the load and 0.2 for CA50."""
    regressors, targets = lagged_regressors([record], 1)
    return [
        Problem(regressors[:rows], targets[:rows, output].copy(), C, gamma, nu)
        for (C, gamma), (output, nu) in product(PAIRS, enumerate((0.1, 0.2)))
    ]


def _settings(bench: Bench, name: str, record: Record, rows: int) -> None:
    problems = _problems(record, rows)
    fits = {module: [one.fit(module) for one in problems] for module in (OURS, *PEERS) if module != LIBSVM}
    # LIBSVM uses one core, so two fits run at once, the slowest first.
    order = sorted(range(len(problems)), key=lambda index: -fits[OURS][index][0])
    with ThreadPoolExecutor(2) as pool:
        done = dict(zip(order, pool.map(lambda index: problems[index].fit(LIBSVM), order), strict=True))
    fits[LIBSVM] = [done[index] for index in range(len(problems))]
    lines = []
    for index, one in enumerate(problems):
        (seconds, ours), libsvm, some = fits[OURS][index], fits[LIBSVM][index][1], one.rows[::30]
        theirs = [fits[module][index][0] for module in PEERS]
        agreement = (
            abs(ours.predict(some) - libsvm.predict(some)).max(),
            len(ours.support_) / len(libsvm.support_),
        )
        lines.append([one.C, one.gamma, one.nu, seconds, *theirs, *(t / seconds for t in theirs), *agreement])
    means = [geometric_mean(column) for column in list(zip(*lines, strict=True))[3:-2]]
    bench.table(
        f"{name}, {rows:,} rows × {problems[0].rows.shape[1]} columns: seconds for one fit at tol = 0.001. "
        "The peers have a 2 GB kernel cache. hcci and intelex use all cores; scikit-learn can use only "
        "one, and two of its fits run side by side",
        [
            "C",
            "gamma",
            "ν",
            *_time_columns(),
            "largest difference in predictions",
            "ratio of support vectors",
        ],
        [*lines, ["geometric mean", "", "", *means, "", ""]],
    )


def _time_columns() -> list[str]:
    return ["hcci", *PEERS.values(), *(f"× {peer}" for peer in PEERS.values())]


def _shapes(bench: Bench, record: Record, rows: int) -> None:
    small = _problems(record, min(rows, 500))
    times = [geometric_mean(one.fit(module, 2)[0] for one in small) for module in (OURS, *PEERS)]
    lines: list[list[object]] = [["500 × 12, geometric mean of the 12 settings", *_with_ratios(times), None]]

    regressors, targets = lagged_regressors([record], 8)
    for C, (output, nu) in product((1, 10), enumerate((0.1, 0.2))):
        wide = Problem(regressors[:rows, :60].copy(), targets[:rows, output].copy(), C, 0.1, nu)
        times = [wide.fit(module)[0] for module in (OURS, *PEERS)]
        lines.append([f"{rows:,} × 60, C = {C}, ν = {nu}", *_with_ratios(times), None])

    regressors, targets = lagged_regressors([record], 1)
    tall = Problem(regressors[: 10 * rows], targets[: 10 * rows, 1].copy(), 1, 0.1, 0.1)
    seconds, megabytes = _apart(tall, OURS, 600)
    theirs = [(tall.fit(module) if bench.quick else _apart(tall, module, PATIENCE))[0] for module in PEERS]
    stopped = [f"over {t:.3g}" if t == PATIENCE else t for t in theirs]
    ratios = [f"over {t / seconds:.2g}" if t == PATIENCE else t / seconds for t in theirs]
    lines.append([f"{len(tall.rows):,} × 12", seconds, *stopped, *ratios, megabytes])
    bench.table(
        "Other shapes, simulated: seconds for one fit, at C = 1, gamma = 0.1 and ν = 0.1 unless said. On the "
        f"largest, a peer is stopped after {PATIENCE} s, and memory is the whole process's peak",
        ["rows × columns", *_time_columns(), "hcci, MB"],
        lines,
    )


def _with_ratios(times: list[float]) -> list[float]:
    return [*times, *(theirs / times[0] for theirs in times[1:])]


def _apart(problem: Problem, module: str, patience: float) -> tuple[float, float | None]:
    """The seconds and peak megabytes of a fit in a fresh process, or `patience` if it takes longer."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_warm_up, [module])
        try:
            return pool.apply_async(_measured, [problem, module]).get(patience)
        except multiprocessing.TimeoutError:
            return patience, None


def _measured(problem: Problem, module: str) -> tuple[float, float | None]:
    seconds, _ = problem.fit(module)
    # The peak from getrusage would include that of the parent process.
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s+(\d+) kB", status.read_text()) if status.exists() else None
    return seconds, int(peak[1]) / 1024 if peak else None


def _free_run(bench: Bench, record: Record, rows: int) -> None:
    peers = [one.fit(LIBSVM)[1] for one in _problems(record, rows)[:2]]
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
        [[*_with_ratios(times), abs(outputs - expected).max()]],
    )
