"""What the survey costs the engine, and how true its envelope is."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import qmc

from benchmarks.engines import ENGINES, TestEngine
from benchmarks.harness import Bench
from hcci.base.arrays import Floats, Mask
from hcci.identify import Envelope
from hcci.identify.runs.cleaning import misfired
from hcci.identify.runs.folder import RunFolder
from hcci.rig.planners.survey.criteria import envelope_from_table, survey_settings
from hcci.simulator import run_simulated
from hcci.simulator.plants import make_plants
from hcci.simulator.settings import SimulatorSettings

HOLD = 200


def held_points(engine: TestEngine, count: int) -> pd.DataFrame:
    """Settings that fill the box, each held on a fresh engine: means, scatters, and whether it misfired."""
    config = engine.config()
    limits = config.command_limits
    calm = SimulatorSettings(engine=config.simulator.get("engine", {}) | {"drift": 0, "wall_cycles": 5})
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


def survey(engine: TestEngine, seed: int, out: Path, points: pd.DataFrame, stable: Mask) -> Floats:
    """Cycles, misfires, cycles over the pressure-rise limit, the envelope's three shares, and CPU seconds."""
    config, start = engine.config(), time.process_time()
    run_simulated(config, out, plant=engine.plant, seed=seed, survey_only=True, fit=False)
    seconds, run = time.process_time() - start, RunFolder(out)
    misfires = misfired(run.cycles, run.wiring, config.cleaning).sum()
    hard = (run.cycles["max_pressure_rise"] > 8).sum()
    return np.array([len(run.cycles), misfires, hard, *judge(Envelope.load(out), points, stable), seconds])


def run(bench: Bench) -> None:
    seeds, count = (1, 200) if bench.quick else (10, 4000)
    engines = ENGINES[:1] if bench.quick else ENGINES
    surveys, tables = [], []
    for engine in engines:
        points = held_points(engine, count)
        stable = truly_stable(engine, points)
        # Seeds that were not used in developing the survey.
        folders = {seed: bench.scratch / f"{engine.name} {seed}" for seed in range(1000, 1000 + seeds)}
        results = np.array([survey(engine, seed, out, points, stable) for seed, out in folders.items()])
        worst = results.max(axis=0)
        worst[5] = results[:, 5].min()
        surveys += [[engine.name, "mean", *results.mean(axis=0).round(1)], ["", "worst", *worst.round(1)]]
        for rows in (count // 2,) if bench.quick else (count // 20, count // 2):
            given = points[:rows].assign(stable=points["stable"][:rows].astype(float))
            start = time.process_time()
            envelope = envelope_from_table(given, engine.config())
            seconds = time.process_time() - start
            shares = judge(envelope, points[count // 2 :], stable[count // 2 :])
            tables.append([engine.name, rows, (given["stable"] == 0).sum(), *np.round([*shares, seconds], 1)])
    shares_header = ["falsely stable, %", "misfiring inside, %", "of the stable region found, %", "CPU s"]
    bench.table(
        f"The survey through CAN with its report, over {seeds} seeds. The truth is {count:,} settings, "
        f"each held for {HOLD} cycles on a fresh engine and judged by the same limits",
        ["engine", "", "cycles", "misfires", "cycles over 8 bar/deg", *shares_header],
        surveys,
    )
    bench.table(
        "The envelope from a table of points that fill the whole box, judged on other points",
        ["engine", "points", "of which misfired", *shares_header],
        tables,
    )
    seconds, _ = bench.hcci("survey", "simulated", "--out", "command")
    bench.table(
        "The command, from start to exit", ["command", "seconds"], [["hcci survey simulated", seconds]]
    )
