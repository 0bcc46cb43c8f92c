"""The screened strategy against the paper's, through the real runner, on three engines."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from benchmarks.engines import ENGINES, TestEngine
from benchmarks.harness import Bench
from hcci.identify import fit
from hcci.identify.runs.cleaning import clean, misfired
from hcci.identify.runs.folder import RunFolder
from hcci.rig import Config, Experiment, plan
from hcci.rig.planners.excitation.coverage import summarize_coverage
from hcci.rig.planners.factory import make_planner
from hcci.rig.planners.planner import Finished, Observations, Planner, Step
from hcci.simulator import run_simulated

STRATEGIES = {"paper": "paper", "screened": "simulated"}
"""Each one's bundled config."""
SURVEY_SEED, VALIDATION_SEED = 100, 101
BEFORE, AFTER = 3, 100
"""Cycles about a misfire in which the engine is in a state that screening keeps it out of."""


@dataclass(frozen=True)
class Size:
    cycles: int
    seeds: int
    fitted_seeds: int
    model: str


def run(bench: Bench) -> None:
    size = Size(600, 1, 1, "arx") if bench.quick else Size(30_000, 5, 2, "neural")
    engines = ENGINES[:1] if bench.quick else ENGINES
    with joblib.Parallel(n_jobs=1 if bench.quick else -1) as pool:
        surveys = pool(joblib.delayed(_survey)(engine, bench, size) for engine in engines)
        jobs = [
            (engine, name, seed) for seed in range(size.seeds) for engine in engines for name in STRATEGIES
        ]
        runs = pd.DataFrame(pool(joblib.delayed(_excite)(*job, bench.scratch, size) for job in jobs))
    bench.table(
        "The survey that gave both strategies their envelope", ["engine", "cycles", "misfires"], surveys
    )
    _compare(bench, runs, size)
    _commands(bench, bench.scratch / engines[0].name / "survey")


def _survey(engine: TestEngine, bench: Bench, size: Size) -> list[object]:
    """Also records the engine's validation run."""
    folder = bench.scratch / engine.name
    config = engine.config(overrides={"survey.points": 15} if bench.quick else None)
    summary = run_simulated(
        config, folder / "survey", plant=engine.plant, seed=SURVEY_SEED, survey_only=True, fit=False
    )
    _record(
        engine,
        engine.config("paper", {"seed": VALIDATION_SEED, "cycles": size.cycles // 2}),
        folder,
        "validation",
    )
    return [engine.name, summary["survey"]["cycles"], summary["survey"]["misfires"]]


def _record(engine: TestEngine, config: Config, folder: Path, name: str) -> tuple[RunFolder, float]:
    """A run in the survey's envelope, and its planner's processor time."""
    envelope = folder / "survey" / "envelope.json"
    planner = _Timed(make_planner(config, folder / name, envelope=envelope))
    run_simulated(config, folder / name, plant=engine.plant, envelope=envelope, planner=planner, fit=False)
    return RunFolder(folder / name), planner.seconds


class _Timed:
    def __init__(self, planner: Planner) -> None:
        self.phase, self.conditions, self.notes = planner.phase, planner.conditions, planner.notes
        self._planner, self.seconds = planner, 0.0

    def next_step(self, seen: Observations) -> Step | Finished:
        start = time.thread_time()
        answer = self._planner.next_step(seen)
        self.seconds += time.thread_time() - start
        return answer


def _excite(engine: TestEngine, strategy: str, seed: int, scratch: Path, size: Size) -> dict[str, Any]:
    config, folder = (
        engine.config(STRATEGIES[strategy], {"seed": seed, "cycles": size.cycles}),
        scratch / engine.name,
    )
    run, seconds = _record(engine, config, folder, f"{strategy}-{seed}")
    found, cycles = summarize_coverage(run, config), run.cycles
    result = {
        "engine": engine.name,
        "strategy": strategy,
        "completed": run.ending[0] == "completed",
        "cycles": len(cycles),
        "misfires": misfired(cycles, config, config.cleaning).sum(),
        "hard": (cycles["max_pressure_rise"] > engine.config().guards["pressure_rise"].above).sum(),
        "usable": 100 * (clean(run) == "").mean(),
        "coverage": 100 * found["coverage"],
        "step": found["mean_step"],
        "seconds": seconds,
    }
    if seed < size.fitted_seeds:
        # No step depends on the run's length, so its first half is the run of half the cycles.
        rows = size.cycles // 2 if strategy == "screened" else len(cycles)
        signals = {"inputs": config.model.inputs, "outputs": config.model.outputs}
        model = fit(_cleaned(run, config)[:rows], **signals, model=size.model, delay=0)
        common = RunFolder(folder / "validation")
        validation = _cleaned(common, config)
        predicted, missed = model.predict(validation), misfired(common.cycles, config, config.cleaning)
        calm = np.convolve(missed, np.ones(BEFORE + 1 + AFTER))[BEFORE:-AFTER] == 0
        for name in config.model.outputs:
            squares = (predicted[f"{name}_predicted"] - validation[name]) ** 2
            result |= {name: squares.mean() ** 0.5, f"calm {name}": squares[calm].mean() ** 0.5}
    return result


def _cleaned(run: RunFolder, config: Config) -> pd.DataFrame:
    """The log with empty outputs in the cycles that cleaning leaves out."""
    table = run.cycles[["cycle", *config.model.inputs, *config.model.outputs]].copy()
    table.loc[clean(run) != "", list(config.model.outputs)] = np.nan
    return table


def _compare(bench: Bench, runs: pd.DataFrame, size: Size) -> None:
    groups = runs.groupby(["engine", "strategy"], sort=False)
    means = groups.mean().assign(completed=groups["completed"].sum(), worst=groups["misfires"].max())
    columns = {
        "completed": "runs completed",
        "cycles": "cycles",
        "misfires": "misfires",
        "worst": "in the worst run",
        "hard": "over the pressure-rise limit",
        "usable": "usable, %",
        "coverage": "coverage, %",
        "step": "mean step",
        "seconds": "planning, s of CPU",
    }
    bench.table(
        f"Means of {size.seeds} seeds, each {size.cycles:,} cycles through CAN, with one envelope and "
        "cleaning rule. The screen starts knowing nothing, and was tuned on the built-in engine alone",
        ["engine", "strategy", *columns.values()],
        means[list(columns)].reset_index().to_numpy().tolist(),
    )
    paper, screened = (means.xs(name, level="strategy") for name in STRATEGIES)
    ratios = {
        "times fewer misfires (at least 20)": (paper.misfires / paper.cycles)
        / (screened.misfires / screened.cycles),
        "coverage, points more (at least -2)": screened.coverage - paper.coverage,
        "mean step, % (at least 85)": 100 * screened.step / paper.step,
    }
    bench.table(
        "Screened against paper", ["engine", *ratios], pd.DataFrame(ratios).reset_index().to_numpy().tolist()
    )
    errors = {}
    for name, unit in (("nmep", "bar"), ("ca50", "deg")):
        errors[f"{name}, paper, {unit}"], errors[f"{name}, screened, {unit}"] = paper[name], screened[name]
        errors[f"{name}, ratio"] = screened[name] / paper[name]
        errors[f"{name}, ratio away from misfires"] = screened[f"calm {name}"] / paper[f"calm {name}"]
    bench.table(
        f"Free-run RMSE of the {size.model} model from {size.cycles:,} cycles of paper and "
        f"{size.cycles // 2:,} screened ones, over {size.fitted_seeds} seeds, on the usable cycles of one "
        f"unscreened A-PRBS run. Away from misfires is over {BEFORE} cycles before and {AFTER} after one",
        ["engine", *errors],
        pd.DataFrame(errors).reset_index().to_numpy().tolist(),
    )


def _commands(bench: Bench, survey: Path) -> None:
    rows = []
    for cycles in (300,) if bench.quick else (3_000, 300_000):
        table = bench.scratch / f"plan-{cycles}.csv"
        command, result = bench.hcci(
            "plan", "paper", "--envelope", survey, "--cycles", cycles, "--out", table
        )
        function = bench.seconds(partial(plan, "paper", survey, cycles=cycles), 3)
        checking = bench.seconds(partial(Experiment.new, "paper", bench.scratch / "none", sequence=table), 3)
        rows.append([cycles, result["steps"], command, function, checking])
    header = ["cycles", "steps", "hcci plan", "plan()", "reading it as a --sequence, with the run's set-up"]
    bench.table("Planning offline, in seconds", header, rows)
