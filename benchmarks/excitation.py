"""The screen's misfires, when a run stops, and whether the planner keeps up, through the real runner."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from benchmarks.engines import ENGINES, LARGE_ENGINES, TestEngine
from benchmarks.harness import Bench
from hcci.identify import fit
from hcci.identify.runs.cleaning import clean, misfired
from hcci.identify.runs.folder import RunFolder
from hcci.rig import Config, Experiment, plan
from hcci.rig.planners.excitation.coverage import summarize_coverage
from hcci.rig.planners.factory import make_planner
from hcci.rig.planners.planner import Finished, Observations, Planner, Step
from hcci.simulator import Controller, LockStepBus

TEST_SEED_OFFSET = 1000


@dataclass(frozen=True)
class Size:
    cycles: int
    seeds: int
    fitted_seeds: int
    model: str


CASES = [
    *((engine, Size(30_000, 3, 3, "auto")) for engine in ENGINES),
    *((engine, Size(15_000, 3, 0, "auto")) for engine in LARGE_ENGINES),
]


def run(bench: Bench) -> None:
    cases = [(ENGINES[0], Size(600, 1, 1, "arx"))] if bench.quick else CASES
    jobs = [
        joblib.delayed(_one_seed)(engine, bench.survey_keys | {"seed": seed}, bench.scratch, size)
        for engine, size in cases
        for seed in range(size.seeds)
    ]
    runs = pd.DataFrame(joblib.Parallel(n_jobs=1 if bench.quick else -1)(jobs))
    spread = runs.groupby("engine", sort=False).agg(_spread).T
    bench.table(
        "The mean and range of the seeds, each with its own survey. The paper's strategy runs a third as "
        "long, in the same envelope",
        ["", *spread.columns],
        spread.reset_index().to_numpy().tolist(),
    )
    _commands(bench, bench.scratch / f"{ENGINES[0].name}-0" / "screened")


def _spread(values: pd.Series) -> str:
    values = values.dropna()
    return f"{values.mean():.4g} ({values.min():.4g} to {values.max():.4g})" if len(values) else ""


def _one_seed(engine: TestEngine, overrides: dict[str, Any], scratch: Path, size: Size) -> dict[str, Any]:
    folder = scratch / f"{engine.name}-{overrides['seed']}"
    config = engine.config(overrides=overrides | {"cycles": size.cycles})
    screened, seconds = record(engine, config, folder / "screened")
    paper_keys = {"cycles": size.cycles // 3, "excitation.strategy": "paper", "recovery.max_failing": 30}
    paper, _ = record(
        engine, engine.config(overrides=overrides | paper_keys), folder / "paper", screened.path
    )
    result = {
        "engine": engine.name,
        "cycles": size.cycles,
        **{f"screened: {key}": value for key, value in outcome(screened, config).items()},
        **{f"paper: {key}": value for key, value in outcome(paper, config).items()},
        "planning a step, mean ms of CPU": 1000 * np.mean(seconds[1:]),
        "planning a step, longest ms": 1000 * max(seconds[1:]),
        "planning the first step, ms": 1000 * seconds[0],
    }
    if overrides["seed"] < size.fitted_seeds:
        test_keys = {"seed": config.seed + TEST_SEED_OFFSET, "cycles": size.cycles // 3}
        test, _ = record(engine, engine.config(overrides=test_keys), folder / "test", screened.path)
        result |= convergence(screened, test, config, size.model)
    return result


def record(
    engine: TestEngine, config: Config, folder: Path, surveyed: Path | None = None
) -> tuple[RunFolder, list[float]]:
    """A run with its own survey or in the envelope of `surveyed`, and the seconds to plan each step."""
    earlier = [surveyed] if surveyed and config.excitation.strategy == "screened" else []
    planner = _Timed(make_planner(config, folder, envelope=surveyed, earlier=earlier))
    experiment = Experiment.new(config, folder, envelope=surveyed, planner=planner, lock_step=True)
    with LockStepBus(Controller.from_config(config, engine.plant)) as bus:
        experiment.record_blocking([bus], armed=True)
    return RunFolder(folder), planner.seconds


class _Timed:
    """Keeps the processor time of each step after the survey."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self.seconds: list[float] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._planner, name)

    def next_step(self, observations: Observations) -> Step | Finished:
        start = time.thread_time()
        answer = self._planner.next_step(observations)
        if isinstance(answer, Step) and answer.phase != "survey":
            self.seconds.append(time.thread_time() - start)
        return answer


def outcome(run: RunFolder, config: Config) -> dict[str, float]:
    cycles = run.cycles[run.cycles["phase"] != "survey"]
    found = summarize_coverage(run, config)
    return {
        "completed": float(run.ending[0] == "completed"),
        "misfires in 10,000 cycles": 10_000 * misfired(cycles, config, config.cleaning).mean(),
        "coverage, %": 100 * found["coverage"],
        "mean step": found["mean_step"],
    }


def convergence(run: RunFolder, test: RunFolder, config: Config, model: str) -> dict[str, float]:
    """No step depends on the run's length, so `--until-converged` would have ended at its first `enough`."""
    ends = [event["cycle"] for event in run.events if event["event"] == "sufficiency" and event["enough"]]
    table, test_table = _cleaned(run, config), _cleaned(test, config)
    end = ends[0] if ends else np.inf
    outputs = list(config.model.outputs)
    errors = []
    for rows in (table[table["cycle"] <= end], table):
        fitted = fit(rows, inputs=_inputs(config), outputs=outputs, model=model, delay=0, test=test_table)
        predicted = fitted.predict(test_table)
        errors.append(
            {y: ((predicted[f"{y}_predicted"] - test_table[y]) ** 2).mean() ** 0.5 for y in outputs}
        )
    early, whole = errors
    ratios = {f"{name}: test error then, over the whole run's": early[name] / whole[name] for name in outputs}
    return {"converged at cycle, survey included": end, **ratios}


def _inputs(config: Config) -> list[str]:
    return list(config.model.inputs or config.actuators)


def _cleaned(run: RunFolder, config: Config) -> pd.DataFrame:
    """The log with empty outputs in the cycles that cleaning leaves out."""
    table = run.cycles[["cycle", *_inputs(config), *config.model.outputs]].copy()
    table.loc[clean(run) != "", list(config.model.outputs)] = np.nan
    return table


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
