"""The records that the SVR's benchmarks learn from, with every signal scaled to [-1, 1]."""

from pathlib import Path

import numpy as np
import pandas as pd

from hcci.identify.arrays import Floats
from hcci.identify.dynamic.records import Record
from hcci.simulator.engine import Engine

LIMITS = {"fuel_mass": (7.0437, 12.9161), "ivo": (78, 128), "evc": (-119, -69)}
SAFE_POINT = {"fuel_mass": 9.5, "ivo": 103.0, "evc": -98.0}


def simulated(cycles: int, seed: int = 7) -> Record:
    """Random levels held for 25 to 50 cycles. A misfire ends its level, and is blank with what follows."""
    engine, random = Engine(seed=seed), np.random.default_rng(seed)
    rows: list[list[float]] = []

    def hold(level: dict[str, float], count: int, *, blank: bool = False) -> bool:
        for _ in range(count):
            cycle = engine.step(level)
            misfire = not (cycle["ca50"] <= 21 and cycle["nmep"] >= 1)
            outputs = [np.nan, np.nan] if misfire or blank else [cycle["nmep"], cycle["ca50"]]
            rows.append([*level.values(), cycle["coolant_temp"], cycle["intake_temp"], *outputs])
            if misfire and not blank:
                return False
        return True

    hold(SAFE_POINT, 25)
    while len(rows) < cycles:
        level = {name: random.uniform(*limits) for name, limits in LIMITS.items()}
        if not hold(level, int(random.integers(25, 51))):
            hold(SAFE_POINT, 4, blank=True)
    table = _scaled(np.array(rows[:cycles]))
    return Record(table[:, :5].copy(), table[:, 5:].copy())


def alberta(data: Path) -> Record:
    """The training rows of the Alberta log, with its delay of one row taken out."""
    inputs = ["mabx_DOImain", "mabx_P2M", "mabx_SOImain", "mabx_DOI_H2"]
    outputs = ["fpga_lastCycle_IMEP", "fpga_lastCycle_agMFB50"]
    log = pd.read_csv(data / "alberta-h2df" / "test_502.csv")[200:20_000]
    return Record(_scaled(log[inputs].to_numpy()), _scaled(log[outputs].to_numpy())).aligned([1, 1])


def _scaled(table: Floats) -> Floats:
    low, high = np.nanmin(table, axis=0), np.nanmax(table, axis=0)
    return np.ascontiguousarray(2 * (table - low) / (high - low) - 1)
