"""Channels with their own time stamps, put onto one row per cycle. Nothing is interpolated."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, suggest
from hcci.data.tables.cleanup import named_table
from hcci.data.tables.columns import counts_cycles, find_name, last_of_each_count
from hcci.data.tables.size_limits import check_shape

log = logging.getLogger(__name__)

LATE = 0.25
"""A channel that comes once per cycle, up to this share of a cycle after the row, belongs to that row."""
_PER_CYCLE = re.compile(r"[ing]mep|pmi|ca_?50|mfb_?50|ai_?50", re.IGNORECASE)


@dataclass(frozen=True)
class Channel:
    name: str
    unit: str
    times: Floats
    """In seconds, and in order."""
    values: Floats
    """NaN is invalid."""


def _cycle_of(times: Floats, grid: Floats) -> Floats | None:
    """The row of each sample, if the channel comes once per cycle, at a steady point of it."""
    if min(len(times), len(grid)) < 3:
        return None
    # Fractional rows, continued by one period past both ends.
    ends = [2 * grid[0] - grid[1], *grid, 2 * grid[-1] - grid[-2]]
    places = np.interp(times, ends, np.arange(-1, len(grid) + 1), np.nan, np.nan)
    inside = places[np.isfinite(places)]
    if len(inside) < 3 or abs(np.median(np.diff(inside)) - 1) > 0.1:
        return None
    phase = np.exp(2j * np.pi * inside).mean()
    if abs(phase) < 0.7:
        return None
    lag = (np.angle(phase) / (2 * np.pi) - LATE) % 1 + LATE - 1
    # In seconds, so that the sample of a cycle that the grid lacks finds no row.
    period = np.median(np.diff(grid))
    rows = np.clip(np.nan_to_num(np.round(places - lag), nan=-1), 0, len(grid) - 1).astype(int)
    local = np.minimum(np.diff(grid, prepend=grid[0] - period), np.diff(grid, append=grid[-1] + period))
    nearest = np.clip(
        np.searchsorted((grid[1:] + grid[:-1]) / 2, times - lag * local[rows]), 0, len(grid) - 1
    )
    near = np.abs(times - lag * local[rows] - grid[nearest]) < 0.5 * np.maximum(local[nearest], period / 4)
    return np.where(near, nearest, np.nan)


def _samples(times: Floats, grid: Floats, middles: Floats) -> Floats:
    """For each row, the sample that it takes, or -1 for none.

    Where a counter is sampled several times in a cycle, `grid` has the last of those times.
    """
    if np.array_equal(times, grid):
        return np.arange(len(grid), dtype=float)
    if (rows := _cycle_of(times, middles)) is None:
        return np.searchsorted(times, grid + 1e-9, side="right") - 1.0
    # A cycle whose value was lost stays empty: the value before it belongs to another cycle.
    samples, placed = np.full(len(grid), -1.0), np.flatnonzero(np.isfinite(rows))
    samples[rows[placed].astype(int)] = placed
    return samples


def _pacemaker(channels: Sequence[Channel], grid: str | None, wanted: Sequence[str], source: str) -> Channel:
    """The channel that makes the rows."""
    by_name = {channel.name: channel for channel in reversed(channels)}
    if grid is not None:
        if (name := find_name(grid, by_name, source)) is None:
            raise InputError(f"{source}: no channel {grid!r} for --grid. {suggest(grid, by_name)}")
        return by_name[name]
    asked = [by_name[name] for one in wanted if (name := find_name(one, by_name, source))]
    counters = [one for one in channels if counts_cycles(one.name, one.values)]
    results = [one for one in channels if _PER_CYCLE.search(one.name)]
    if counters:  # best, one that was sampled with the results
        return max(
            counters, key=lambda one: any(one.times is other.times for other in (asked or results)[:1])
        )
    sizes = Counter(len(one.times) for one in channels)
    return (asked or results or [max(channels, key=lambda one: (sizes[len(one.times)], len(one.times)))])[0]


def _numbered(grid: Floats) -> Floats:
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
    if not (channels := [channel for channel in channels if len(channel.times)]):
        raise InputError(f"{source} has no channel with numbers in it. Export it again.")
    lead = _pacemaker(channels, grid, wanted, source)
    counted = counts_cycles("cycle" if grid else lead.name, lead.values)
    kept = last_of_each_count(lead.values) if counted else np.ones(len(lead.times), bool)
    times = lead.times[kept]
    middles = (lead.times[np.append(0, np.flatnonzero(kept)[:-1] + 1)] + times) / 2
    check_shape(len(times), len(channels), source)
    samples = {id(lead.times): np.flatnonzero(kept)}
    for channel in channels:
        if id(channel.times) not in samples:
            samples[id(channel.times)] = _samples(channel.times, times, middles).astype(int)
    if not kept.all() or any(not np.array_equal(channel.times, times) for channel in channels):
        each = "count" if counted else "sample"
        log.info("%s: a row for each %s of %s. --grid chooses another channel.", source, each, lead.name)
    columns = [("time", "s", times)] * all(channel.name != "time" for channel in channels)
    if not counted and len(times) > 2 and find_name("cycle", {one.name for one in channels}, source) is None:
        numbers = _numbered(times)
        if numbers[-1] >= len(times):
            log.info("%s: %s has gaps in time, which the column `cycle` counts.", source, lead.name)
            columns.append(("cycle", "", numbers))
    columns += [(c.name, c.unit, np.append(c.values, np.nan)[samples[id(c.times)]]) for c in channels]
    names, units, values = zip(*columns, strict=True)
    return named_table(names, values, units, source, gridded=True, counter=lead.name if counted else "")
