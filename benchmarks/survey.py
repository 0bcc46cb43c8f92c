"""What the survey costs the engine, and how true its envelope is."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.stats import qmc

from benchmarks.engines import ENGINES, LARGE_ENGINES, TestEngine
from benchmarks.harness import Bench
from hcci.base.arrays import Floats, Mask
from hcci.identify import Envelope
from hcci.identify.runs.cleaning import misfired
from hcci.identify.runs.folder import RunFolder
from hcci.rig import Experiment
from hcci.rig.planners.survey.criteria import envelope_from_table, survey_settings
from hcci.simulator import Controller, LockStepBus
from hcci.simulator.plants import make_plants
from hcci.simulator.settings import SimulatorSettings

HOLD = 200
FLAME_OUT_CYCLES = 3
"""In a row, without work."""
FIRST_SEED = 5000
"""The survey was developed on seeds below this."""
COLUMNS = ["cycles", "misfires", "flame-outs", "not stable, %", "misfiring, %", "found, %", "CPU s"]
FOUND = COLUMNS.index("found, %")


def held_points(engine: TestEngine, count: int) -> pd.DataFrame:
    """Settings that fill the box, each held on a fresh engine: means, scatters, and whether it misfired."""
    config = engine.config()
    limits = config.command_limits
    parameters = config.simulator.get("engine", {}) | {"drift": 0, "wall_cycles": 5}
    calm = SimulatorSettings(**config.simulator | {"engine": parameters})
    settings = limits.from_unit(qmc.Halton(len(limits.names), seed=1).random(2 * count))
    names, rows = list(survey_settings(config).limits), []
    for seed, levels in enumerate(settings[limits.allows(settings)][:count].tolist()):
        plant = make_plants(engine.plant, config.model_copy(update={"seed": seed}), calm)[0]
        command = dict(zip(config.actuators, levels, strict=True))
        results = [plant.step(command) for _ in range(HOLD)]
        cycles = {name: np.array([result[name] for result in results]) for name in names}
        burned = all(
            rule.interval.contains(cycles[name]).all() for name, rule in config.cleaning.misfire.items()
        )
        row = command | {"stable": burned}
        for name, values in cycles.items():
            row |= {name: values.mean(), f"{name}_std": values.std(ddof=1)}
        rows.append(row)
    return pd.DataFrame(rows)


def truly_stable(engine: TestEngine, points: pd.DataFrame) -> Mask:
    """Which held points keep the config's limits."""
    rules, keeps = survey_settings(engine.config()), np.ones(len(points), bool)
    for name, limit in rules.limits.items():
        mean, scatter = points[name].to_numpy(), points[f"{name}_std"].to_numpy()
        keeps &= mean - rules.sigmas * scatter >= (-np.inf if limit.min is None else limit.min)
        keeps &= mean + rules.sigmas * scatter <= (np.inf if limit.max is None else limit.max)
        keeps &= scatter <= (limit.scatter or np.inf)
    return keeps


def judge(envelope: Envelope, points: pd.DataFrame, stable: Mask) -> list[float]:
    """Percent: of the envelope that is not stable, and that misfired; of the stable region that was found."""
    inside = envelope.contains(points)
    shares = (~stable[inside], ~points["stable"].to_numpy()[inside], inside[stable])
    return [100 * float(share.mean()) for share in shares]


def survey(engine: TestEngine, seed: int, out: Path, truth: pd.DataFrame) -> Floats:
    """The figures of `COLUMNS`."""
    config, start = engine.config(), time.process_time()
    experiment = Experiment.new(config, out, seed=seed, survey_only=True, lock_step=True)
    with LockStepBus(Controller.from_config(experiment.config, engine.plant)) as bus:
        experiment.record_blocking([bus], armed=True)
    seconds, run = time.process_time() - start, RunFolder(out)
    misfires = misfired(run.cycles, run.wiring, config.cleaning).sum()
    flame_out = (run.cycles["nmep"].rolling(FLAME_OUT_CYCLES).max() < 1).any()
    shares = judge(Envelope.load(out), truth, truly_stable(engine, truth))
    return np.array([len(run.cycles), misfires, flame_out, *shares, seconds])


def summary_rows(name: str, results: Sequence[Floats]) -> list[list[object]]:
    worst = np.max(results, axis=0)
    worst[FOUND] = np.min(results, axis=0)[FOUND]
    return [
        [name, len(results), "mean", *np.mean(results, axis=0).round(2)],
        ["", "", "worst", *worst.round(1)],
    ]


def surveys(bench: Bench, engine: TestEngine, seeds: int, count: int) -> list[list[object]]:
    truth = held_points(engine, count)
    jobs = [
        joblib.delayed(survey)(engine, seed, bench.scratch / f"{engine.name} {seed}", truth)
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
    ]
    return summary_rows(engine.name, joblib.Parallel(n_jobs=1 if bench.quick else -1)(jobs))


def from_tables(engine: TestEngine, count: int) -> list[list[object]]:
    points, rows = held_points(engine, count), []
    unseen = points[count // 2 :]
    for size in (max(count // 20, 60), count // 2):
        given = points[:size].assign(stable=points["stable"][:size].astype(float))
        start = time.process_time()
        envelope = envelope_from_table(given, engine.config())
        seconds = time.process_time() - start
        shares = judge(envelope, unseen, truly_stable(engine, unseen))
        rows.append([engine.name, size, (given["stable"] == 0).sum(), *np.round([*shares, seconds], 1)])
    return rows


def run(bench: Bench) -> None:
    if bench.quick:
        cases, count = [(replace(ENGINES[0], overrides=bench.survey_keys), 1)], 200
    else:
        cases = [*((engine, 100) for engine in ENGINES), *((engine, 3) for engine in LARGE_ENGINES)]
        count = 3000
    bench.table(
        f"The survey through CAN. The truth is {count:,} settings, each held for {HOLD} cycles on a fresh "
        "engine and judged by the same limits",
        ["engine", "seeds", "", *COLUMNS],
        [row for engine, seeds in cases for row in surveys(bench, engine, seeds, count)],
    )
    bench.table(
        "The envelope from a table of points that fill the whole box, judged on other points",
        ["engine", "points", "of which misfired", *COLUMNS[3:]],
        [row for engine in ENGINES[: 1 if bench.quick else None] for row in from_tables(engine, count)],
    )
