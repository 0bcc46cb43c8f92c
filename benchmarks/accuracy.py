"""Free-run errors of `hcci fit` with its defaults: on public logs, and against peers on the simulator."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import narx_peers
from benchmarks.harness import Bench
from hcci.base.arrays import Floats
from hcci.identify import identify_dynamics, load_model, read_table
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.settings import WARMUP, ModelSettings
from hcci.identify.runs.cleaning import clean
from hcci.identify.runs.folder import RunFolder
from hcci.simulator.engine import Engine
from hcci.simulator.engine_settings import EngineSettings

ACTUATORS, OUTPUTS = ["fuel_mass", "ivo", "evc"], ["nmep", "ca50"]
INPUTS = [*ACTUATORS, "coolant_temp", "intake_temp"]


def run(bench: Bench) -> None:
    if bench.data:
        _alberta(bench, bench.data)
        _published(bench, bench.data)
    _simulator(bench)


def _alberta(bench: Bench, data: Path) -> None:
    options = [
        *("--inputs", "mabx_DOImain,mabx_P2M,mabx_SOImain,mabx_DOI_H2", "--outputs", "imep,ca50"),
        *("--column", "imep[bar]=fpga_lastCycle_IMEP[Pa]", "--column", "ca50=fpga_lastCycle_agMFB50"),
        *("--rows", "200:1200" if bench.quick else "200:20000", "--test-rows", "20000:"),
    ]
    path, rows = data / "alberta-h2df" / "test_502.csv", []
    test = read_table(path)[20_000:]
    ca50 = test["fpga_lastCycle_agMFB50"]
    fits = [*(("auto", seed) for seed in range(5)), ("svr", 0), ("subspace", 0), ("arx", 0)]
    for model, seed in fits[-1:] if bench.quick else fits:
        out = bench.scratch / f"alberta-{model}-{seed}"
        seconds, result = bench.hcci("fit", path, *options, "--model", model, "--seed", seed, "--out", out)
        misses = ca50 - load_model(out).predict(test)["ca50_predicted"]
        scores = result["scores"].values()
        rows.append(
            [
                f"auto, seed {seed}: {result['model']}" if model == "auto" else model,
                *(score["free_run_rmse"] for score in scores),
                float(rms(misses[ca50.diff() != 0].to_numpy())),
                ", ".join(map(str, result["delays"].values())),
                ", ".join(f"{score['interval_coverage']:.1%}" for score in scores),
                seconds,
            ]
        )
    bench.table(
        "Alberta hydrogen-diesel log: `hcci fit`, trained on rows 200:20000, free-run RMSE on the rest",
        [
            "model",
            "IMEP, bar",
            "CA50, deg",
            "CA50 without repeated readings",
            "delays",
            "in the 95% intervals",
            "s",
        ],
        rows,
    )


def _published(bench: Bench, data: Path) -> None:
    box = 1000 * pd.read_csv(data / "silverbox" / "SNLS80mV.csv", usecols=["V1", "V2"]).set_axis(
        ["u", "y"], axis=1
    )
    tanks = pd.read_csv(data / "cascaded-tanks" / "dataBenchmark.csv")
    estimation, test = (
        tanks[[f"u{part}", f"y{part}"]].set_axis(["u", "y"], axis=1) for part in ("Est", "Val")
    )
    settings = ModelSettings(inputs=("u",), outputs=("y",), warmup=50, model="arx" if bench.quick else "auto")
    silverbox = identify_dynamics(box[40_650:105_712], settings, test=box[105_712:127_400]).model
    cascade = identify_dynamics(estimation, settings, test=test).model
    cases = [
        ("Silverbox multisine, mV", silverbox, box[105_712:127_400], 0.640, 0.301, 0.301),
        ("Silverbox arrow, mV", silverbox, box[100:40_575], 2.25, 0.60, 0.26),
        ("Cascaded tanks, V", cascade, test, 0.413, 0.622, 0.306),
    ]
    bench.table(
        "Free-run RMSE after 50 samples, beside the scores published by Champneys et al. (arXiv 2405.10779)",
        ["test", "chosen family", "hcci", "polynomial NARX", "GP NARX", "their best black box"],
        [
            [
                name,
                model.family,
                float(rms((rows["y"] - model.predict(rows)["y_predicted"]).to_numpy())),
                *theirs,
            ]
            for name, model, rows, *theirs in cases
        ],
    )


def _simulator(bench: Bench) -> None:
    """All learn from the first four fifths of a run. The rest's commands drive a noise-free engine."""
    bench.hcci(
        "run",
        "simulated",
        "--seed",
        7,
        "--cycles",
        500 if bench.quick else 30_000,
        "--no-fit",
        "--out",
        "run",
    )
    recorded = RunFolder(bench.scratch / "run")
    log = recorded.cycles[INPUTS + OUTPUTS].copy()
    log.loc[clean(recorded) != "", OUTPUTS] = np.nan
    log[INPUTS] = log[INPUTS].ffill().bfill()
    engine, end = Engine(7, EngineSettings(noise=0)), 4 * len(log) // 5
    calm = pd.DataFrame([command | engine.step(command) for command in log[ACTUATORS].to_dict("records")])[
        end:
    ]
    truth = calm[OUTPUTS].where(log[OUTPUTS][end:].notna()).to_numpy()[WARMUP:]

    def ours(model: str) -> Floats:
        out = bench.scratch / model
        bench.hcci("fit", "run", "--test-rows", f"{end}:", "--model", model, "--out", out)
        return rms(truth - load_model(out).predict(calm).to_numpy()[WARMUP:])

    problem = narx_peers.Problem.of(log[:end], calm, truth, INPUTS, OUTPUTS, bench.quick)
    peers: dict[str, Callable[[], Floats]] = {
        "scikit-learn NuSVR NARX": partial(narx_peers.scikit_learn, problem),
        "fastcan NARX": partial(narx_peers.fastcan, problem),
    }
    if bench.sysidentpy:
        peers["SysIdentPy FROLS"] = partial(narx_peers.sysidentpy, problem, bench.sysidentpy, bench.scratch)
    errors, seconds = {}, {}
    for name, job in {"hcci fit": partial(ours, "arx" if bench.quick else "auto"), **peers}.items():
        start = time.perf_counter()
        errors[name] = job()
        seconds[name] = time.perf_counter() - start
    best = np.min([errors[name] for name in peers], axis=0)
    bench.table(
        f"Simulator, {end:,} training cycles: free-run RMSE against the noise-free response. Each peer's "
        "settings (benchmarks/narx_peers.py) are picked for each output on that test itself, which favors it",
        ["tool", "NMEP, bar", "CA50, deg", "NMEP / best peer", "CA50 / best peer", "seconds"],
        [[name, *error, *(error / best), seconds[name]] for name, error in errors.items()],
    )
