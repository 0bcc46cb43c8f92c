"""Closed-loop tracking of load and phasing: `hcci run --track` beside a tuned map with PI."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.engines import ENGINES, HELD_OUT, TestEngine
from benchmarks.harness import Bench
from benchmarks.map_with_pi import Gains, InverseMap, run_map_with_pi, settled_outputs, tuned_gains
from hcci.base.arrays import Floats, Mask
from hcci.identify import DynamicModel, Envelope, load_model
from hcci.rig import Config
from hcci.rig.config.limits import step_limits
from hcci.simulator import Controller, run_simulated

TRACKED = ["nmep", "ca50"]
HOLD = 25
MIN_MARGIN = 0.1
"""Targets are what the model gives at random settings that lie this far inside the envelope."""
SEEDS = (0, 1, 2)
STEPS = 400
"""For each seed: 30,000 cycles in all."""
HARD_STEPS = 40
TUNING_STEPS = 80
CROSSING_COST = 0.05
"""In the PI's tuning, one cycle past a guard costs as much as this share of an output's error."""
RELIGHT_CYCLES = 15
"""For which a misfire disturbs the PI."""
FLAME_OUT_CYCLES = 3
"""Cycles in a row without work."""
_RUNS = itertools.count()


class Score(NamedTuple):
    errors: Floats
    """[cycles, tracked]"""
    undisturbed: Mask
    """The cycles of the steps that no misfire touched."""
    misfires: int
    crossings: int
    """Cycles that misfired or were past a guard's limit."""


def run(bench: Bench) -> None:
    accuracy, hard = [], []
    for engine in ENGINES[:1] if bench.quick else (*ENGINES, HELD_OUT):
        for seed in SEEDS[:1] if bench.quick else SEEDS:
            folder = identified(bench, engine, seed)
            accuracy.append(compare(bench, engine, folder, seed, 2 if bench.quick else STEPS))
            hard += hard_cases(bench, engine, folder, seed, 1 if bench.quick else HARD_STEPS)
    scores = "PI", "Noise", "Ratio", "Above the noise", "Where the PI burned"
    counts = "Misfires", "PI", "Trips", "PI's cycles past a guard"
    bench.table(
        f"RMS error of NMEP (bar) and CA50 (deg). Targets step every {HOLD} cycles, with no look-ahead",
        ["Engine", "Seed", "NMEP", *scores, "CA50", *scores, "Cycles", *counts],
        accuracy,
    )
    counts = "Misfires", "Flame-outs", "Trips"
    header = ["Engine", "Seed", "Case", "Outcome", "Cycles", "NMEP", "CA50", *counts]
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
    """A row of the first table. The map with PI is tuned on other targets, for a low error and few crossings.

    It has no guards, and misfires in some of the hardest steps. So the two are also compared without those.
    """
    model, envelope = _model_and_envelope(folder)
    config = engine.config(overrides={"seed": 100 + seed})
    levels = _settings_inside(envelope, 100 if bench.quick else 1200, seed, 0)
    inverse = InverseMap(model, envelope, levels, TRACKED)
    tuning = step_targets(folder, min(steps, TUNING_STEPS), 1000 + seed)
    targets = step_targets(folder, steps, seed)

    def map_with_pi(targets: Floats, gains: Gains) -> Score:
        plant = Controller.from_config(config, engine.plant).plants[0]
        wanted = np.repeat(targets, HOLD, axis=0)
        return _score(run_map_with_pi(inverse, config, plant, TRACKED, wanted, gains), wanted, config)

    @cache
    def cost(gains: Gains) -> float:
        score = map_with_pi(tuning, gains)
        return float(np.log(_rms(score.errors[score.undisturbed])).sum() + CROSSING_COST * score.crossings)

    peer = map_with_pi(targets, tuned_gains(cost, len(config.actuators)))
    summary = track(bench, engine, folder, targets, seed)
    cycles = pd.read_csv(Path(summary["folder"]) / "cycles.csv").query("phase == 'track'")
    errors = cycles[TRACKED].to_numpy() - cycles[[f"{name}_target" for name in TRACKED]].to_numpy()
    # By target, since a retreat would shift the cycles.
    left_out = np.repeat(targets[:, 0], HOLD)[~peer.undisturbed]
    shared = ~np.isclose(cycles[["nmep_target"]].to_numpy(), np.unique(left_out), rtol=1e-6).any(axis=1)
    scores = _rms(errors), _rms(peer.errors), _rms(errors[shared]), _rms(peer.errors[peer.undisturbed])
    row = [engine.name, seed]
    for name, ours, theirs, ours_shared, theirs_shared in zip(TRACKED, *scores, strict=True):
        noise = summary["tracking"]["outputs"][name]["noise"]
        above_noise = np.sqrt(max(ours**2 - noise**2, 0) / max(theirs**2 - noise**2, 1e-12))
        row += [ours, theirs, noise, ours / theirs, above_noise, ours_shared / theirs_shared]
    return [*row, len(cycles), summary["misfires"], peer.misfires, summary["skips"], peer.crossings]


def _score(measured: pd.DataFrame, wanted: Floats, config: Config) -> Score:
    rules = config.cleaning.misfire.items()
    misfired = ~np.all([rule.interval.contains(measured[name].to_numpy()) for name, rule in rules], axis=0)
    crossed = [limit.sign * (measured[limit.signal] - limit.value) > 0 for limit in step_limits(config)]
    disturbed = np.convolve(misfired, np.ones(RELIGHT_CYCLES))[: len(misfired)] > 0
    undisturbed = np.repeat(~disturbed.reshape(-1, HOLD).any(axis=1), HOLD)
    crossings = int(np.any([misfired, *crossed], axis=0).sum())
    return Score(measured[TRACKED].to_numpy() - wanted, undisturbed, int(misfired.sum()), crossings)


def _rms(errors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.nanmean(errors**2, axis=0)))


def hard_cases(bench: Bench, engine: TestEngine, folder: Path, seed: int, steps: int) -> list[list[Any]]:
    """Rows of the second table."""
    targets = step_targets(folder, steps, seed)
    known = step_targets(folder, 100, seed)
    low, high = known.min(axis=0), known.max(axis=0)
    far = np.random.default_rng(seed).uniform(2 * low - high, 2 * high - low, targets.shape)
    cases = {
        "look-ahead": (engine, targets, {"tracking.look_ahead": True}),
        "out of reach": (engine, far, {}),
        "latency 2": (engine, targets, {"link.latency": 2}),
        "intake 10 °C warmer": (_warmer(engine, folder), targets, {"start.conditions.intake_temp": 20}),
    }
    rows = []
    for case, (changed, wanted, overrides) in cases.items():
        summary = track(bench, changed, folder, wanted, seed, overrides)
        errors = [summary["tracking"]["outputs"][name]["rmse"] for name in TRACKED]
        nmep = pd.read_csv(Path(summary["folder"]) / "cycles.csv", usecols=["nmep"])["nmep"]
        dead = (nmep < engine.config().cleaning.misfire["nmep"].below).rolling(FLAME_OUT_CYCLES).sum()
        flame_outs = int(((dead == FLAME_OUT_CYCLES).astype(int).diff() == 1).sum())
        counts = summary["tracking"]["cycles"], *errors, summary["misfires"], flame_outs, summary["skips"]
        rows.append([engine.name, seed, case, summary["outcome"], *counts])
    return rows


def _warmer(engine: TestEngine, folder: Path) -> TestEngine:
    """With its intake 10 °C above that of the run in `folder`."""
    intake = Envelope.load(folder).conditions["intake_temp"] + 10
    if engine.plant is None:
        settings = engine.config().simulator.get("engine", {}) | {"intake_temp": intake}
        return replace(engine, overrides={**engine.overrides, "simulator.engine": settings})

    class Warmer(engine.plant):
        def step(self, command: Mapping[str, float]) -> Mapping[str, float]:
            return super().step({**command, "intake_temp": intake})

    return replace(engine, plant=Warmer)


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
