"""The records that the SVR's benchmarks learn from, with every signal scaled to [-1, 1]."""

from pathlib import Path

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.identify.dataset.records import Record
from hcci.simulator.engine import Engine

LIMITS = {"fuel_mass": (7.0437, 12.9161), "ivo": (78, 128), "evc": (-119, -69)}
SAFE_POINT = {"fuel_mass": 9.0, "ivo": 103.0, "evc": -100.0}


def simulated(cycles: int, seed: int = 7) -> Record:
    """Random stable levels, each held for 25 to 50 cycles.

    A misfire ends its level. The outputs are then blank until the engine has recovered at the safe point.
    """
    engine, random = Engine(seed=seed), np.random.default_rng(seed)
    levels = _stable_levels(min(cycles // 25, 400), random)
    level, left, blank, rows = SAFE_POINT, 25, 0, []
    for _ in range(cycles):
        cycle = engine.step(level)
        blank = max(blank - 1, 0) if _healthy(cycle) else 4
        outputs = [np.nan, np.nan] if blank else [cycle["nmep"], cycle["ca50"]]
        rows.append([*level.values(), cycle["coolant_temp"], cycle["intake_temp"], *outputs])
        if blank:
            level, left = SAFE_POINT, 10
        elif not (left := left - 1):
            level, left = levels[random.integers(len(levels))], int(random.integers(25, 51))
    table = _scaled(np.array(rows))
    return Record(table[:, :5].copy(), table[:, 5:].copy())


def _healthy(cycle: dict[str, float]) -> bool:
    return cycle["ca50"] <= 21 and cycle["nmep"] >= 1


def _stable_levels(count: int, random: np.random.Generator) -> list[dict[str, float]]:
    levels: list[dict[str, float]] = []
    while len(levels) < count:
        engine, level = Engine(), {name: random.uniform(*limits) for name, limits in LIMITS.items()}
        cycles = (engine.step(level) for _ in range(20))
        if all(_healthy(cycle) and cycle["max_pressure_rise"] < 8 for cycle in cycles):
            levels.append(level)
    return levels


def alberta(data: Path) -> Record:
    """The training rows of the Alberta log, with its delay of one row taken out."""
    inputs = ["mabx_DOImain", "mabx_P2M", "mabx_SOImain", "mabx_DOI_H2"]
    outputs = ["fpga_lastCycle_IMEP", "fpga_lastCycle_agMFB50"]
    log = pd.read_csv(data / "alberta-h2df" / "test_502.csv")[200:20_000]
    return Record(_scaled(log[inputs].to_numpy()), _scaled(log[outputs].to_numpy())).aligned([1, 1])


def _scaled(table: Floats) -> Floats:
    low, high = np.nanmin(table, axis=0), np.nanmax(table, axis=0)
    return np.ascontiguousarray(2 * (table - low) / (high - low) - 1)
