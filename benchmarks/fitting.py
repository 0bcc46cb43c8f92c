"""The time of `fit` and `predict`, from a small log to one of ten times the usual size."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.accuracy import ACTUATORS, INPUTS, OUTPUTS
from benchmarks.engine_logs import SEEDS
from benchmarks.harness import Bench, processor_seconds
from hcci.identify import fit, load_model, read_table
from hcci.simulator.engine import Engine

NEAR_THE_SAFE_POINT = (8, 100, -104), (9.5, 106, -99)


def run(bench: Bench) -> None:
    sizes = (300,) if bench.quick else (2000, 30_000, 300_000)
    log, signals = _log(sizes[-1]), ("--inputs", ",".join(INPUTS), "--outputs", ",".join(OUTPUTS))
    fit_in_python = partial(fit, inputs=INPUTS, outputs=OUTPUTS)
    if not bench.quick:
        fit_in_python(log[:300])  # compiles
    rows = []
    for size in sizes:
        path, out = bench.scratch / f"{size}.csv", bench.scratch / f"model-{size}"
        log[:size].to_csv(path, index=False)
        fitting, result = bench.hcci("fit", path, *signals, "--out", out)
        predicting, _ = bench.hcci("predict", out, path, "--out", f"predicted-{size}.csv")
        in_python = bench.seconds(partial(load_model(out).predict, read_table(path)), 3)
        rows.append([size, result["model"], fitting, predicting, 1e6 * in_python / size])
    bench.table(
        "`auto` on simulated cycles with 5 inputs and 2 outputs. Commands are timed as whole processes",
        ["cycles", "chosen", "hcci fit, s", "hcci predict, s", "model.predict, µs a row"],
        rows,
    )
    bench.table(
        "`hcci.identify.fit` on the same cycles, in seconds",
        ["family", *(f"{size:,} cycles" for size in sizes[:2])],
        [
            [family, *(bench.seconds(partial(fit_in_python, log[:size], model=family)) for size in sizes[:2])]
            for family in ("arx", "subspace", "neural")[: 2 if bench.quick else None]
        ],
    )
    bench.table(
        "`hcci fit` with 20 inputs and 8 outputs on 10,000 rows, whose noise is 0.05",
        ["seed", "seconds", "processor seconds", "worst free-run RMSE"],
        [[seed, *_many_signals(bench, seed)] for seed in SEEDS[: 1 if bench.quick else None]],
    )


def _many_signals(bench: Bench, seed: int) -> tuple[float, float, float]:
    """Each output is a lagged, saturating mix of the inputs, with noise of 0.05."""
    rows, nu, ny = (300, 4, 3) if bench.quick else (10_000, 20, 8)
    random = np.random.default_rng(seed)
    inputs = np.repeat(random.uniform(-1, 1, (rows // 10, nu)), 10, axis=0)
    mixes = np.tanh(inputs @ random.normal(0, 2 / np.sqrt(nu), (nu, ny)))
    log = pd.DataFrame(inputs).add_prefix("u")
    for j, pole in enumerate(np.linspace(0.3, 0.95, ny)):
        log[f"y{j}"] = lfilter([1 - pole], [1, -pole], mixes[:, j]) + random.normal(0, 0.05, rows)
    path = bench.scratch / "many.csv"
    log.to_csv(path, index=False)
    start = processor_seconds()
    names = "--inputs", ",".join(log.columns[:nu]), "--outputs", ",".join(log.columns[nu:])
    options = "--model", "arx" if bench.quick else "auto", "--seed", seed, "--out", f"many-{seed}"
    seconds, result = bench.hcci("fit", path, *names, *options)
    worst = max(score["free_run_rmse"] for score in result["scores"].values())
    return seconds, processor_seconds() - start, worst


def _log(cycles: int) -> pd.DataFrame:
    levels = np.random.default_rng(0).uniform(*NEAR_THE_SAFE_POINT, (cycles // 40 + 1, len(ACTUATORS)))
    commands = pd.DataFrame(np.repeat(levels, 40, axis=0)[:cycles], columns=ACTUATORS)
    engine = Engine(0)
    log = pd.DataFrame([command | engine.step(command) for command in commands.to_dict("records")])
    return log[INPUTS + OUTPUTS].round(4)
