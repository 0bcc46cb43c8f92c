"""What the survey costs the engine, and how true its envelope is."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import qmc

from benchmarks.engines import ENGINES, HELD_OUT, LARGE_ENGINES, TestEngine
from benchmarks.harness import Bench
from hcci.base.arrays import Floats, Mask
from hcci.identify import Envelope
from hcci.identify.runs.cleaning import misfired
from hcci.identify.runs.folder import RunFolder
from hcci.rig.planners.survey.criteria import envelope_from_table, load_envelope, survey_settings
from hcci.simulator import run_simulated
from hcci.simulator.plants import make_plants
from hcci.simulator.settings import SimulatorSettings

HOLD = 200
FLAME_OUT_CYCLES = 3
"""In a row, without work."""
FIRST_SEED = 1000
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


def survey(
    engine: TestEngine, seed: int, out: Path, truth: pd.DataFrame, earlier: Sequence[Path] = ()
) -> Floats:
    """The figures of `COLUMNS`."""
    config, start = engine.config(), time.process_time()
    run_simulated(config, out, plant=engine.plant, seed=seed, survey_only=True, earlier=earlier, fit=False)
    seconds, run = time.process_time() - start, RunFolder(out)
    misfires = misfired(run.cycles, run.wiring, config.cleaning).sum()
    flame_out = (run.cycles["nmep"].rolling(FLAME_OUT_CYCLES).max() < 1).any()
    envelope = load_envelope(out, config, {"speed": run.cycles["speed"].median()})
    shares = judge(envelope, truth, truly_stable(engine, truth))
    return np.array([len(run.cycles), misfires, flame_out, *shares, seconds])


def summary_rows(name: str, results: Sequence[Floats]) -> list[list[object]]:
    worst = np.max(results, axis=0)
    worst[FOUND] = np.min(results, axis=0)[FOUND]
    return [
        [name, len(results), "mean", *np.mean(results, axis=0).round(2)],
        ["", "", "worst", *worst.round(1)],
    ]


def at_speed(engine: TestEngine, speed: float) -> TestEngine:
    """The built-in engine takes its speed from the config, and the large ones from their command."""
    overrides = {**engine.overrides, "simulator.speed": speed}
    if engine.plant is None:
        return replace(engine, overrides=overrides)

    class AtSpeed(engine.plant):
        def step(self, command: Mapping[str, float]) -> Mapping[str, float]:
            return super().step({**command, "speed": speed})

    return replace(engine, plant=AtSpeed, overrides=overrides)


def first_surveys(bench: Bench, engine: TestEngine, seeds: int, count: int) -> list[list[object]]:
    truth = held_points(engine, count)
    folders = {
        seed: bench.scratch / f"{engine.name} {seed}" for seed in range(FIRST_SEED, FIRST_SEED + seeds)
    }
    return summary_rows(engine.name, [survey(engine, seed, out, truth) for seed, out in folders.items()])


def later_surveys(bench: Bench, engine: TestEngine, seeds: int, count: int) -> list[list[object]]:
    """At 300 rpm above and then below the speed of `first_surveys`, whose folders they start from."""
    speed, rows = engine.config().simulator.get("speed", 2500), []
    runs = {seed: bench.scratch / f"{engine.name} {seed}" for seed in range(FIRST_SEED, FIRST_SEED + seeds)}
    for moved in (speed + 300, speed - 300):
        there = at_speed(engine, moved)
        truth, results = held_points(there, count), []
        for seed, earlier in runs.items():
            runs[seed] = earlier.with_name(f"{earlier.name} {moved}")
            results.append(survey(there, seed, runs[seed], truth, [earlier]))
        rows += summary_rows(f"{engine.name}, then at {moved} rpm", results)
    return rows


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
        short = replace(ENGINES[0], overrides=bench.survey_keys)
        first, later, count = [(short, 1)], [(short, 1)], 200
    else:
        first = [*((engine, 100) for engine in ENGINES), *((engine, 5) for engine in LARGE_ENGINES)]
        later, count = [(ENGINES[0], 10), (HELD_OUT, 5)], 4000
    rows = [row for engine, seeds in first for row in first_surveys(bench, engine, seeds, count)]
    rows += [row for engine, seeds in later for row in later_surveys(bench, engine, seeds, count)]
    bench.table(
        f"The survey through CAN with its report. The truth is {count:,} settings, each held for {HOLD} "
        "cycles on a fresh engine and judged by the same limits",
        ["engine", "seeds", "", *COLUMNS],
        rows,
    )
    bench.table(
        "The envelope from a table of points that fill the whole box, judged on other points",
        ["engine", "points", "of which misfired", *COLUMNS[3:]],
        [row for engine in ENGINES[: 1 if bench.quick else None] for row in from_tables(engine, count)],
    )
    if not bench.quick:
        seconds, _ = bench.hcci("survey", "simulated", "--out", "command")
        bench.table(
            "The command, from start to exit", ["command", "seconds"], [["hcci survey simulated", seconds]]
        )
