"""The amplitude-modulated pseudo-random binary sequence: when to switch, and to which levels."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import max_len_seq

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.data.sequence_format import HOLD, RAMP
from hcci.rig.config.config import ConfigSource, load_config
from hcci.rig.config.excitation import ExcitationSettings
from hcci.rig.planners.excitation.pacing import Pacing
from hcci.rig.planners.excitation.region import Region
from hcci.rig.planners.planner import Levels

MAX_PLANNED_CYCLES = 10_000_000
"""Five days at 2500 rpm."""
SHUFFLE_BLOCK = 64
"""Sobol points come in a regular order, which a step sequence must not have: blocks of these are shuffled."""
RETRIES = 64
"""Further amplitudes that are tried when one does not go with the levels of the resting actuators."""


def holds(settings: ExcitationSettings, seed: int) -> Iterator[int]:
    """The cycles from each switch of a maximal-length sequence to the next, period after period."""
    ticks = max_len_seq(settings.bits)[0]
    switches = np.flatnonzero(ticks != np.roll(ticks, 1))
    runs = np.diff(switches, append=switches[0] + len(ticks))
    start = np.random.default_rng(seed).integers(len(runs))
    return itertools.cycle((settings.min_hold * np.roll(runs, start)).tolist())


def amplitudes(region: Region, seed: int) -> Iterator[Floats]:
    """Points of the unit box without end. Those so far always fill the envelope evenly."""
    random = np.random.default_rng(seed)
    points = region.even_points(seed)
    while True:
        yield from random.permutation(list(itertools.islice(points, SHUFFLE_BLOCK)))


class Aprbs:
    """The paper's strategy: the steps in their order, whatever the engine does."""

    def __init__(self, settings: ExcitationSettings, region: Region, pacing: Pacing, seed: int) -> None:
        self._pacing = pacing
        self._amplitudes = amplitudes(region, seed)
        self._holds = holds(settings, seed)

    def next_step(self) -> tuple[Levels, int, int]:
        """The levels, the cycles of travel to them, and the cycles for which they are then held."""
        pacing = self._pacing
        points = pacing.candidates(next(self._amplitudes)[None])
        if not len(points):
            points = pacing.candidates(np.array(list(itertools.islice(self._amplitudes, RETRIES))))
        levels = pacing.levels(points[0] if len(points) else pacing.here)
        return levels, *pacing.timing(levels, next(self._holds))


def plan(
    config: ConfigSource,
    envelope: str | Path,
    *,
    cycles: int | None = None,
    seed: int | None = None,
    conditions: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """The A-PRBS as a table, without running an engine. No step is screened, since that takes one.

    Args:
        config: A config, its plain data, a bundled name, or a YAML file.
        envelope: An envelope.json, or the folder that holds one.
        cycles: The length of the plan in cycles; by default the config's. The last step keeps its whole hold.
        seed: By default the config's.
        conditions: The operating point, such as `{"speed": 2600}`, where the envelope has several.

    Returns:
        A row for each step: `step` (from 1), `start` and `hold` (cycles), and each actuator in its unit.
        If an actuator has a `rate`, `ramp` gives the cycles of a straight line before the hold.
        Each condition that the envelope differs with has a column too.
    """
    given = {"cycles": cycles, "seed": seed}
    config = load_config(config, {key: value for key, value in given.items() if value is not None})
    if config.cycles is None or config.cycles > MAX_PLANNED_CYCLES:
        raise InputError(f"cycles: a plan takes from 1 to {MAX_PLANNED_CYCLES:,} of them. Give --cycles.")
    region = Region.load(config, Path(envelope), conditions)
    pacing = Pacing(region, config.excitation.min_hold)
    if pacing.paced:  # the first step's ramp and holds count from the safe point
        pacing.start_at(config.safe_levels)
    aprbs = Aprbs(config.excitation, region, pacing, config.seed)
    rows: list[tuple[float, ...]] = []
    start = 0
    while start < config.cycles:
        levels, ramp, hold = aprbs.next_step()
        rows.append((len(rows) + 1, start, ramp, hold, *levels))
        pacing.advance(levels, ramp + hold)
        start += ramp + hold
    table = pd.DataFrame(rows, columns=["step", "start", RAMP, HOLD, *config.actuators])
    for condition in region.envelope.operating_range.varied:
        table[condition.name] = condition.value
    return table if np.isfinite(region.limits.rate).any() else table.drop(columns=RAMP)
