"""Channels with their own time stamps, put onto one row per cycle. Nothing is interpolated."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Ints
from hcci.base.errors import InputError, suggest
from hcci.data.tables.cleanup import named_table
from hcci.data.tables.columns import counts_cycles, find_name, last_of_each_count
from hcci.data.tables.metadata import with_metadata
from hcci.data.tables.size_limits import check_shape

log = logging.getLogger(__name__)

MAX_LAG = 0.25
"""A channel that comes once per cycle, up to this share of a cycle after the row, belongs to that row."""
MAX_PERIODS = 3
"""A channel on a timer that has been silent for longer has no value."""
_MIN_TIMER_SAMPLES = 20
_COMBUSTION_RESULT = re.compile(r"[ing]mep|pmi|ca_?50|mfb_?50|ai_?50", re.IGNORECASE)


@dataclass(frozen=True)
class Channel:
    """A signal with time stamps of its own."""

    name: str
    unit: str
    times: Floats
    """In seconds, and in order."""
    values: Floats
    """NaN is invalid."""


def _rows_of_cyclic(times: Floats, grid: Floats) -> Floats | None:
    """The row of each sample, if the channel comes once per cycle, at a steady point of it."""
    if min(len(times), len(grid)) < 3:
        return None
    # Fractional rows, continued by one period past both ends.
    extended = [2 * grid[0] - grid[1], *grid, 2 * grid[-1] - grid[-2]]
    positions = np.interp(times, extended, np.arange(-1, len(grid) + 1), np.nan, np.nan)
    inside = positions[np.isfinite(positions)]
    if len(inside) < 3 or abs(np.median(np.diff(inside)) - 1) > 0.1:
        return None
    # The circular mean of the phase within a cycle is long only if that phase is steady.
    phase = np.exp(2j * np.pi * inside).mean()
    if abs(phase) < 0.7:
        return None
    lag = (np.angle(phase) / (2 * np.pi) - MAX_LAG) % 1 + MAX_LAG - 1
    # In seconds, so that the sample of a cycle that the grid lacks finds no row.
    period = np.median(np.diff(grid))
    rows = np.clip(np.nan_to_num(np.round(positions - lag), nan=-1), 0, len(grid) - 1).astype(int)
    spacing = np.minimum(np.diff(grid, prepend=grid[0] - period), np.diff(grid, append=grid[-1] + period))
    aligned = times - lag * spacing[rows]
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, aligned)
    near = np.abs(aligned - grid[nearest]) < 0.5 * np.maximum(spacing[nearest], period / 4)
    return np.where(near, nearest, np.nan)


def _longest_hold(times: Floats) -> float:
    """For how many seconds a sample holds: without end, unless the channel comes on a timer."""
    if len(times) < _MIN_TIMER_SAMPLES:
        return np.inf
    steps = np.diff(times)
    # Over several samples, since loggers take them in bursts and round their time stamps.
    short, long = np.percentile(times[4:] - times[:-4], [10, 90])
    if not 0 < long < 1.25 * short:
        return np.inf  # it is sent when it changes
    return float(MAX_PERIODS * np.percentile(steps, 90))


def _sample_indices(times: Floats, grid: Floats, middles: Floats) -> Ints:
    """For each row, the sample that it takes, or -1 for none.

    Where a counter is sampled several times in a cycle, `grid` has the last of those times.
    """
    if np.array_equal(times, grid):
        return np.arange(len(grid))
    if (rows := _rows_of_cyclic(times, middles)) is None:
        latest = np.searchsorted(times, grid + 1e-9, side="right") - 1
        return np.where(grid - times[latest] > _longest_hold(times), -1, latest)
    # A cycle whose value was lost stays empty: the value before it belongs to another cycle.
    samples = np.full(len(grid), -1)
    placed = np.flatnonzero(np.isfinite(rows))
    samples[rows[placed].astype(int)] = placed
    return samples


def _master_channel(
    channels: Sequence[Channel], grid: str | None, wanted: Sequence[str], source: str
) -> Channel:
    """The channel that makes the rows."""
    by_name = {channel.name: channel for channel in reversed(channels)}
    if grid is not None:
        if (name := find_name(grid, by_name, source)) is None:
            raise InputError(f"{source}: no channel {grid!r} for --grid. {suggest(grid, by_name)}")
        return by_name[name]
    asked = [by_name[found] for name in wanted if (found := find_name(name, by_name, source))]
    results = asked or [channel for channel in channels if _COMBUSTION_RESULT.search(channel.name)]
    counters = [channel for channel in channels if counts_cycles(channel.name, channel.values)]
    if counters:
        with_results = (counter for counter in counters if results and counter.times is results[0].times)
        return next(with_results, counters[0])
    if results:
        return results[0]
    sizes = Counter(len(channel.times) for channel in channels)
    return max(channels, key=lambda channel: (sizes[len(channel.times)], len(channel.times)))


def _cycle_numbers(grid: Floats) -> Floats:
    """Cycle numbers from time stamps alone. A row that is late, with the next one on time, skips none."""
    steps = np.diff(grid)
    periods = steps / pd.Series(steps).rolling(21, center=True, min_periods=1).median().clip(1e-9).to_numpy()
    skipped = (periods > 1.6) & (periods + np.append(periods[1:], 1) > 2.6)
    return np.append(0, np.cumsum(np.where(skipped, np.round(periods), 1)))


def on_cycle_grid(
    channels: Sequence[Channel], grid: str | None, wanted: Sequence[str], source: str
) -> pd.DataFrame:
    """A row for each cycle, with `time` and each channel's last known value.

    The rows are those of the channel `grid`, or else of a cycle counter, of the first of `wanted`, of a
    combustion result, or of the rate that most channels have.
    """
    channels = [channel for channel in channels if len(channel.times)]
    if not channels:
        raise InputError(f"{source} has no channel with numbers in it. Export it again.")
    master = _master_channel(channels, grid, wanted, source)
    counted = counts_cycles("cycle" if grid else master.name, master.values)
    kept = last_of_each_count(master.values) if counted else np.ones(len(master.times), bool)
    times = master.times[kept]
    middles = (master.times[np.append(0, np.flatnonzero(kept)[:-1] + 1)] + times) / 2
    check_shape(len(times), len(channels), source)
    # Channels of one group share their array of times, so each group is aligned once.
    samples: dict[int, Ints] = {id(master.times): np.flatnonzero(kept)}
    for channel in channels:
        if id(channel.times) not in samples:
            samples[id(channel.times)] = _sample_indices(channel.times, times, middles)
    if not kept.all() or any(not np.array_equal(channel.times, times) for channel in channels):
        each = "count" if counted else "sample"
        log.info("%s: a row for each %s of %s. --grid chooses another channel.", source, each, master.name)
    if ended := [channel.name for channel in channels if (samples[id(channel.times)][-3:] < 0).all()]:
        log.info("%s: empty in the last rows, for want of samples: %s.", source, ", ".join(ended[:20]))
    known = {channel.name for channel in channels}
    columns = [] if "time" in known else [("time", "s", times)]
    if not counted and len(times) > 2 and find_name("cycle", known, source) is None:
        numbers = _cycle_numbers(times)
        if numbers[-1] >= len(times):
            log.info("%s: %s has gaps in time, which the column `cycle` counts.", source, master.name)
            columns.append(("cycle", "", numbers))
    for channel in channels:
        padded = np.append(channel.values, np.nan)  # for the index -1
        columns.append((channel.name, channel.unit, padded[samples[id(channel.times)]]))
    names, units, values = zip(*columns, strict=True)
    table = with_metadata(named_table(names, values, units, source), gridded=True)
    return with_metadata(table, counter=master.name) if counted else table
