"""Closed-loop tracking of load and phasing: `hcci run --track` beside a tuned map with PI."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.engines import ENGINES, HELD_OUT, TestEngine
from benchmarks.harness import Bench
from benchmarks.map_with_pi import InverseMap, run_map_with_pi, settled_outputs, tuned_gains
from hcci.base.arrays import Floats
from hcci.identify import DynamicModel, Envelope, load_model
from hcci.simulator import Controller, run_simulated
from hcci.simulator.engine_settings import EngineSettings

TRACKED = ["nmep", "ca50"]
HOLD = 25
MIN_MARGIN = 0.1
"""Targets are what the model gives at random settings that lie this far inside the envelope."""
SEEDS = (0, 1, 2)
STEPS = 400
"""For each seed: 30,000 cycles in all."""
HARD_STEPS = 80
TUNING_STEPS = 40
FLAME_OUT_CYCLES = 3
"""Cycles in a row without work."""
_RUNS = itertools.count()


def run(bench: Bench) -> None:
    accuracy, hard = [], []
    for engine in ENGINES[:1] if bench.quick else (*ENGINES, HELD_OUT):
        for seed in SEEDS[:1] if bench.quick else SEEDS:
            folder = identified(bench, engine, seed)
            accuracy.append(compare(bench, engine, folder, seed, 2 if bench.quick else STEPS))
            hard += hard_cases(bench, engine, folder, seed, 1 if bench.quick else HARD_STEPS)
    bench.table(
        f"RMS error of NMEP (bar) and CA50 (deg). Targets step every {HOLD} cycles, with no look-ahead",
        [
            "Engine",
            "Seed",
            "NMEP",
            "PI",
            "Ratio",
            "Noise",
            "CA50",
            "PI",
            "Ratio",
            "Noise",
            "Misfires",
            "PI",
            "Trips",
        ],
        accuracy,
    )
    header = ["Engine", "Seed", "Case", "Outcome", "Cycles", "NMEP", "CA50", "Misfires", "Flame-outs"]
    bench.table("Harder cases, with the same models", header, hard)


def identified(bench: Bench, engine: TestEngine, seed: int) -> Path:
    """The folder of a run with its own survey."""
    folder = bench.scratch / f"run-{next(_RUNS)}"
    config = engine.config(overrides={"model.model": "arx", **bench.survey_keys} if bench.quick else None)
    run_simulated(config, folder, plant=engine.plant, seed=seed, cycles=600 if bench.quick else 10_000)
    return folder


def step_targets(folder: Path, steps: int, seed: int) -> Floats:
    """[steps, tracked]"""
    model, envelope = _model_and_envelope(folder)
    return settled_outputs(model, envelope, _settings_inside(envelope, steps, seed, MIN_MARGIN), TRACKED)


def track(
    bench: Bench,
    engine: TestEngine,
    using: Path,
    targets: Floats,
    seed: int,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The summary of a closed-loop run, on an engine with other scatter and drift than the model has seen."""
    folder = bench.scratch / f"track-{next(_RUNS)}"
    table = folder.with_suffix(".csv")
    pd.DataFrame(targets, columns=TRACKED).assign(hold=HOLD).to_csv(table, index=False)
    config = engine.config(overrides=overrides)
    return run_simulated(config, folder, plant=engine.plant, seed=100 + seed, track=table, using=using)


def compare(bench: Bench, engine: TestEngine, folder: Path, seed: int, steps: int) -> list[Any]:
    """A row of the first table. The map with PI is tuned on other targets, and runs without guards."""
    model, envelope = _model_and_envelope(folder)
    config = engine.config(overrides={"seed": 100 + seed})
    levels = _settings_inside(envelope, 100 if bench.quick else 1200, seed, 0)
    inverse, limits = InverseMap(model, envelope, levels, TRACKED), config.command_limits

    def map_with_pi(targets: Floats, gains: Floats) -> tuple[Floats, int]:
        plant = Controller.from_config(config, engine.plant).plants[0]
        wanted = np.repeat(targets, HOLD, axis=0)
        outputs = run_map_with_pi(inverse, limits, plant, TRACKED, wanted, gains)
        burned = [
            config.cleaning.misfire[name].interval.contains(outputs[:, j]) for j, name in enumerate(TRACKED)
        ]
        return np.sqrt(np.nanmean((outputs - wanted) ** 2, axis=0)), int((~np.all(burned, axis=0)).sum())

    tuning = step_targets(folder, min(steps, TUNING_STEPS), 1000 + seed)
    gains = tuned_gains(lambda gains: float(np.log(map_with_pi(tuning, gains)[0]).sum()))
    targets = step_targets(folder, steps, seed)
    errors, misfires = map_with_pi(targets, gains)
    summary = track(bench, engine, folder, targets, seed)
    row = [engine.name, seed]
    for name, theirs in zip(TRACKED, errors, strict=True):
        ours = summary["tracking"]["outputs"][name]
        row += [ours["rmse"], theirs, ours["rmse"] / theirs, ours["noise"]]
    return [*row, summary["misfires"], misfires, summary["skips"]]


def hard_cases(bench: Bench, engine: TestEngine, folder: Path, seed: int, steps: int) -> list[list[Any]]:
    """Rows of the second table."""
    targets = step_targets(folder, steps, seed)
    known = step_targets(folder, 100, seed)
    low, high = known.min(axis=0), known.max(axis=0)
    far = np.random.default_rng(seed).uniform(2 * low - high, 2 * high - low, targets.shape)
    cases = {
        "look-ahead": (targets, {"tracking.look_ahead": True}),
        "out of reach": (far, {}),
        "latency 2": (targets, {"link.latency": 2}),
    }
    if engine.plant is None:  # only the built-in engine has this setting
        warmer = EngineSettings(**engine.config().simulator.get("engine", {})).intake_temp + 10
        cases["intake 10 °C warmer"] = (
            targets,
            {"simulator.engine.intake_temp": warmer, "start.conditions.intake_temp": 20},
        )
    rows = []
    for case, (wanted, overrides) in cases.items():
        summary = track(bench, engine, folder, wanted, seed, overrides)
        errors = [summary["tracking"]["outputs"][name]["rmse"] for name in TRACKED]
        nmep = pd.read_csv(Path(summary["folder"]) / "cycles.csv", usecols=["nmep"])["nmep"]
        dead = (nmep < engine.config().cleaning.misfire["nmep"].below).rolling(FLAME_OUT_CYCLES).sum()
        flame_outs = int(((dead == FLAME_OUT_CYCLES).astype(int).diff() == 1).sum())
        counts = summary["tracking"]["cycles"], *errors, summary["misfires"], flame_outs
        rows.append([engine.name, seed, case, summary["outcome"], *counts])
    return rows


def _model_and_envelope(folder: Path) -> tuple[DynamicModel, Envelope]:
    model = load_model(folder)
    assert isinstance(model, DynamicModel)
    return model, Envelope.load(folder)


def _settings_inside(envelope: Envelope, count: int, seed: int, margin: float) -> Floats:
    """Drawn evenly from the envelope."""
    random = np.random.default_rng(seed)
    found = np.empty((0, len(envelope.names)))
    for _ in range(200):
        drawn = envelope.from_unit(random.random((2000, len(envelope.names))))
        found = np.vstack([found, drawn[envelope.margin(drawn) > margin]])
        if len(found) >= count:
            return found[:count]
    raise RuntimeError("The envelope is too small to draw settings from.")
