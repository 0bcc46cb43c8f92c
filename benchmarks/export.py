"""Exported C beside Python, the default model's C step beside that of the paper's SVR pair, and stepping."""

import ctypes
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench
from hcci.base.arrays import Floats
from hcci.identify import DynamicModel, Stepper, export_model, linearize, load_model, read_table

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
    cycles, steps = (1000, 200) if bench.quick else (30_000, 5000)
    bench.hcci(
        "run", "simulated", *bench.survey_options, f"--cycles={cycles}", "--seed=21", "--no-fit", "--out=run"
    )
    families = {"auto": "arx", "paper": "svr"} if bench.quick else {"auto": "auto", "paper": "paper"}
    fits = {
        name: bench.hcci("fit", "run", "--model", one, "--out", name)[1] for name, one in families.items()
    }
    log = read_table(bench.scratch / "run" / "cycles.csv")[-steps:]
    rows, costs = [], {}
    for name, summary in fits.items():
        model = load_model(bench.scratch / name)
        assert isinstance(model, DynamicModel)
        inputs = log[[signal.name for signal in model.inputs]].ffill().bfill().to_numpy()
        expected = model.simulate(Stepper(model).state[None], inputs[None])[0][0]
        for precision, real in (("double", np.float64), ("float", np.float32)):
            folder, outputs = bench.scratch / f"{name}-{precision}", np.empty(expected.shape, real)
            needs = export_model(model, folder, precision=precision)
            seconds = bench.seconds(built(folder, np.ascontiguousarray(inputs, real), outputs), 5)
            cost = costs[name, precision] = 1e6 * seconds / steps
            scores = [score["free_run_rmse"] for score in summary["scores"].values()]
            differences = np.abs(outputs - expected).max(axis=0)
            rows.append([summary["model"], precision, cost, needs["constant_bytes"], *scores, *differences])
    bench.table(
        f"Both models from one run of {cycles:,} cycles; C at -O2, in a free run of {steps:,} cycles",
        [
            "model",
            "type",
            "µs a step",
            "bytes",
            "NMEP RMSE",
            "CA50 RMSE",
            "NMEP off Python",
            "CA50 off Python",
        ],
        rows,
    )
    ratios = [[kind, costs["paper", kind] / costs["auto", kind]] for kind in ("double", "float")]
    bench.table("The paper's C step over the default model's", ["type", "ratio"], ratios)
    _time_calls(bench)


def _time_calls(bench: Bench) -> None:
    model = load_model(bench.scratch / "auto")
    assert isinstance(model, DynamicModel)
    stepper, point = Stepper(model), {"fuel_mass": 9.5}
    calls: dict[str, Callable[[], object]] = {
        "Stepper.step": lambda: stepper.step(point),
        "roll_out, 300 × 20": lambda: stepper.roll_out({"fuel_mass": np.full((300, 20), 9.5)}),
        "roll_out, 3,000 × 20": lambda: stepper.roll_out({"fuel_mass": np.full((3000, 20), 9.5)}),
        "linearize": lambda: linearize(model, point),
    }
    rows = [[name, 1e3 * bench.seconds(call, 10)] for name, call in calls.items()]
    for name in ("auto", "paper"):
        for kind in ("c", "fmu"):
            seconds, _ = bench.hcci("export", name, "--format", kind, "--out", f"{name}-{kind}")
            rows.append([f"hcci export, {name} model as {kind}", 1e3 * seconds])
    bench.table("Calls on the default model, and whole commands", ["call", "ms"], rows)
