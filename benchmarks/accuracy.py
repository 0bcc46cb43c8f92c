"""Free-run errors of `hcci fit`: on standard benchmarks, and against peers on the simulator."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import narx_peers
from benchmarks.engine_logs import INTERVAL_SCORES, SEEDS, interval_scores, timed
from benchmarks.harness import Bench
from hcci.base.arrays import Floats
from hcci.identify import fit, load_model
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.settings import WARMUP
from hcci.identify.runs.cleaning import clean
from hcci.identify.runs.folder import RunFolder
from hcci.simulator.engine import Engine
from hcci.simulator.engine_settings import EngineSettings

ACTUATORS, OUTPUTS = ["fuel_mass", "ivo", "evc"], ["nmep", "ca50"]
INPUTS = [*ACTUATORS, "coolant_temp", "intake_temp"]


def run(bench: Bench) -> None:
    if bench.data:
        _published(bench, bench.data)
    _simulator(bench)


def _published(bench: Bench, data: Path) -> None:
    box = 1000 * pd.read_csv(data / "silverbox" / "SNLS80mV.csv", usecols=["V1", "V2"]).set_axis(
        ["u", "y"], axis=1
    )
    tanks = pd.read_csv(data / "cascaded-tanks" / "dataBenchmark.csv")
    estimation, test = (
        tanks[[f"u{part}", f"y{part}"]].set_axis(["u", "y"], axis=1) for part in ("Est", "Val")
    )
    hysteresis = [pd.read_csv(data / "bouc-wen" / f"{part}.csv") for part in ("train", "test")]
    problems = [
        (
            box[40_650:105_712],
            {"Silverbox multisine, mV": box[105_712:127_400], "Silverbox arrow, mV": box[100:40_575]},
        ),
        (estimation, {"Cascaded tanks, V": test}),
        (hysteresis[0], {"Bouc-Wen, 10⁻⁵ m": hysteresis[1]}),
    ]
    fit_one = partial(fit, inputs=["u"], outputs=["y"], warmup=50, model="arx" if bench.quick else "auto")
    rows = []
    for training, tests in problems:
        first_test = next(iter(tests.values()))
        for seed in SEEDS[: 1 if bench.quick else None]:
            model = fit_one(training, test=first_test, seed=seed)
            for name, log in tests.items():
                details, measured = model.predict(log, details=True), log["y"].to_numpy()
                error = float(rms(measured - details["y_predicted"].to_numpy()))
                rows.append([name, seed, model.family, error, *interval_scores(details, "y", measured)])
    bench.table(
        "Free-run RMSE after 50 samples, and the test rows inside the 95% intervals",
        ["test", "seed", "chosen", "RMSE", *INTERVAL_SCORES],
        rows,
    )


def _simulator(bench: Bench) -> None:
    """All learn from the first four fifths of a run. The rest's commands drive a noise-free engine."""
    cycles = 500 if bench.quick else 30_000
    bench.hcci(
        "run", "simulated", *bench.survey_options, "--seed=7", f"--cycles={cycles}", "--no-fit", "--out=run"
    )
    recorded = RunFolder(bench.scratch / "run")
    log = recorded.cycles[INPUTS + OUTPUTS].copy()
    log.loc[clean(recorded) != "", OUTPUTS] = np.nan
    log[INPUTS] = log[INPUTS].ffill().bfill()
    engine, end = Engine(7, EngineSettings(noise=0)), 4 * len(log) // 5
    commands = log[ACTUATORS].to_dict("records")
    calm = pd.DataFrame([command | engine.step(command) for command in commands])[end:]
    truth = calm[OUTPUTS].where(log[OUTPUTS][end:].notna()).to_numpy()[WARMUP:]

    def ours(seed: int) -> Floats:
        out, model = bench.scratch / f"fit-{seed}", "arx" if bench.quick else "auto"
        bench.hcci("fit", "run", "--test-rows", f"{end}:", "--model", model, "--seed", seed, "--out", out)
        return rms(truth - load_model(out).predict(calm).to_numpy()[WARMUP:])

    problem = narx_peers.Problem.of(log[:end], calm, truth, INPUTS, OUTPUTS, bench.quick)
    peers: dict[str, Callable[[], Floats]] = {
        "scikit-learn NuSVR NARX": partial(narx_peers.scikit_learn, problem),
        "fastcan NARX": partial(narx_peers.fastcan, problem),
    }
    if bench.sysidentpy:
        peers["SysIdentPy FROLS"] = partial(narx_peers.sysidentpy, problem, bench.sysidentpy, bench.scratch)
    fits = {f"hcci fit, seed {seed}": partial(ours, seed) for seed in SEEDS[: 1 if bench.quick else None]}
    results = {name: timed(job) for name, job in {**fits, **peers}.items()}
    best = np.min([results[name][0] for name in peers], axis=0)
    header = ["tool", "NMEP, bar", "CA50, deg", "NMEP / best peer", "CA50 / best peer"]
    bench.table(
        f"Simulator, {end:,} training cycles: free-run RMSE against the noise-free response. Each peer's "
        "settings (benchmarks/narx_peers.py) are picked for each output on that test itself, which favors it",
        [*header, "seconds", "processor seconds"],
        [[name, *error, *(error / best), *seconds] for name, (error, *seconds) in results.items()],
    )
