"""Exported C beside Python, and the default model's C step beside that of the paper's SVR pair."""

import ctypes
import subprocess
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench
from hcci.base.arrays import Floats
from hcci.identify import DynamicModel, Stepper, export_model, load_model, read_table
from hcci.identify.export.c_source import Precision

DRIVER = """
#include "model.h"
void run(const model_real *inputs, model_real *outputs, int cycles)
{
    model_state state;
    model_init(&state);
    for (int k = 0; k < cycles; k++)
        model_step(&state, inputs + k * MODEL_INPUTS, outputs + k * MODEL_OUTPUTS);
}
"""


def built(folder: Path, inputs: Floats, outputs: Floats) -> Callable[[], object]:
    """A free run of the C in `folder`, from `inputs` into `outputs`."""
    (folder / "driver.c").write_text(DRIVER)
    flags = ["-std=c99", "-O2", "-shared", "-fPIC", "-o", "run.so"]
    subprocess.run(["cc", *flags, "model.c", "driver.c", "-lm"], cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "run.so"))
    return lambda: library.run(inputs.ctypes, outputs.ctypes, len(inputs))


def run(bench: Bench) -> None:
    cycles, steps = (1000, 200) if bench.quick else (10_000, 5000)
    families = ("arx", "svr") if bench.quick else ("auto", "paper")
    rows = []
    for seed in range(1 if bench.quick else 2):
        options = *bench.survey_options, f"--cycles={cycles}", f"--seed={seed}", "--no-fit"
        bench.hcci("run", "simulated", *options, f"--out=run-{seed}")
        log = read_table(bench.scratch / f"run-{seed}" / "cycles.csv")[-steps:]
        for family in families:
            _, summary = bench.hcci("fit", f"run-{seed}", f"--model={family}", f"--seed={seed}")
            scores = [score["free_run_rmse"] for score in summary["scores"].values()]
            for precision in ("double", "float"):
                figures = _exported(bench.scratch / summary["folder"], log, precision)
                rows.append([family, precision, seed, *scores, *figures])
    bench.table(
        f"Both models from a run of {cycles:,} cycles. The C, at -O2, runs free for {steps:,} cycles",
        [
            "model",
            "type",
            "seed",
            "NMEP RMSE",
            "CA50 RMSE",
            "processor µs a step",
            "bytes",
            "NMEP off Python",
            "CA50 off Python",
        ],
        sorted(rows),
    )


def _exported(folder: Path, log: pd.DataFrame, precision: Precision) -> list[float]:
    """The microseconds of a step, the constants' bytes, and each output's largest difference from Python."""
    model = load_model(folder)
    assert isinstance(model, DynamicModel)
    inputs = log[[signal.name for signal in model.inputs]].ffill().bfill().to_numpy()
    expected = model.simulate(Stepper(model).state[None], inputs[None])[0][0]
    real = np.float64 if precision == "double" else np.float32
    outputs = np.empty(expected.shape, real)
    needs = export_model(model, folder / precision, precision=precision)
    free_run = built(folder / precision, np.ascontiguousarray(inputs, real), outputs)
    seconds = min(timeit.repeat(free_run, timer=time.process_time, repeat=3, number=1))
    return [1e6 * seconds / len(inputs), needs["constant_bytes"], *np.abs(outputs - expected).max(axis=0)]
