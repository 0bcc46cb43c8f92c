"""The amplitude-modulated pseudo-random binary sequence: when to switch, and to which levels."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import max_len_seq

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.rig.config.config import ConfigSource, load_config
from hcci.rig.config.excitation import ExcitationSettings
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.planner import Step

MAX_PLANNED_CYCLES = 10_000_000
"""Five days at 2500 rpm."""
SHUFFLE_BLOCK = 64
"""Sobol points come in a regular order, which a step sequence must not have: blocks of these are shuffled."""


def holds(settings: ExcitationSettings, seed: int) -> Iterator[int]:
    """The cycles from each switch of a maximal-length sequence to the next, period after period."""
    ticks = max_len_seq(settings.bits)[0]
    switches = np.flatnonzero(ticks != np.roll(ticks, 1))
    runs = np.diff(switches, append=switches[0] + len(ticks))
    start = np.random.default_rng(seed).integers(len(runs))
    return itertools.cycle((settings.min_hold * np.roll(runs, start)).tolist())


def amplitudes(grid: CoverageGrid, seed: int) -> Iterator[Floats]:
    """Points of the unit box without end. Those so far always fill the envelope evenly."""
    random = np.random.default_rng(seed)
    points = grid.sobol_points(seed)
    while True:
        yield from random.permutation(list(itertools.islice(points, SHUFFLE_BLOCK)))


def planned_steps(settings: ExcitationSettings, grid: CoverageGrid, seed: int) -> Iterator[Step]:
    """The paper's strategy: the steps in their order, whatever the engine does."""
    for point, hold in zip(amplitudes(grid, seed), holds(settings, seed), strict=True):
        yield Step(tuple(grid.levels(point).tolist()), hold, ahead=True)


def plan(
    config: ConfigSource, envelope: str | Path, *, cycles: int | None = None, seed: int | None = None
) -> pd.DataFrame:
    """The A-PRBS as a table, without running an engine. No step is screened, since that takes one.

    Args:
        config: A config, its plain data, a bundled name, or a YAML file.
        envelope: An envelope.json, or the folder that holds one.
        cycles: The length of the plan in cycles; by default the config's. The last step keeps its whole hold.
        seed: By default the config's.

    Returns:
        A row for each step: `step` (from 1), `start` and `hold` (cycles), and each actuator in its unit.
    """
    given = {"cycles": cycles, "seed": seed}
    config = load_config(config, {key: value for key, value in given.items() if value is not None})
    if config.cycles is None or config.cycles > MAX_PLANNED_CYCLES:
        raise InputError(f"cycles: a plan takes from 1 to {MAX_PLANNED_CYCLES:,} of them. Give --cycles.")
    grid = CoverageGrid.load(config.actuators, Path(envelope))
    rows = []
    start = 0
    for number, step in enumerate(planned_steps(config.excitation, grid, config.seed), 1):
        rows.append((number, start, step.hold, *step.levels))
        start += step.hold
        if start >= config.cycles:
            break
    return pd.DataFrame(rows, columns=["step", "start", "hold", *config.actuators])
