"""Which way a grid holds its cycles: a column for each, a row for each, or one after another."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.base.errors import InputError, suggest
from hcci.data.pressure.grids import TraceGrid
from hcci.data.pressure.settings import IndicateSettings
from hcci.data.tables.cells import parse_number
from hcci.data.tables.cleanup import STATISTIC
from hcci.data.tables.columns import find_name

log = logging.getLogger(__name__)

MIN_SAMPLES, MAX_SAMPLES = 360, 72_000
_ALL = slice(None)
_MAX_LEADING_COLUMNS = 4
"""How many columns in front of the pressures may be angles, times or counters."""
_CYCLE = re.compile(r"cyc|zykl", re.IGNORECASE)
_ANGLE = re.compile(r"ang|winkel|^ca|crank|theta|phi|deg", re.IGNORECASE)
_NOT_PRESSURE = re.compile(r"time|zeit|index|sample|vol|angle|winkel|speed|rpm", re.IGNORECASE)


@dataclass(frozen=True)
class Traces:
    """The cycles of a file, read a block at a time."""

    source: str
    angles: Floats
    """As the file has them: rising, over one cycle."""
    count: int
    read: Callable[[int, int], Floats]
    """The traces from one index up to another, as [cycles, angles]."""
    cycles: Ints | None = None
    """Their numbers, if the file has any."""
    unit: str = ""


def _samples_in_cycle(angles: Floats) -> int:
    """How many of these are the angles of one whole cycle; 0 if they are something else."""
    if not MIN_SAMPLES <= len(angles) <= MAX_SAMPLES + 1 or not (np.diff(angles) > 0).all():
        return 0
    rest = 720 - (angles[-1] - angles[0])
    if abs(rest) < 1e-3:  # both ends are given
        return len(angles) - 1
    return len(angles) if 0 < rest < 1.5 * np.diff(angles).max() else 0


def _number_in(name: str) -> float:
    """The number in a name such as `Cycle 12` or `-179.5`, or NaN."""
    found = re.findall(r"[-−]?\d+(?:[.,]\d+)?", name)
    if not found or name.startswith("column_") or (number := parse_number(found[-1])) is None:
        return np.nan
    # A name has no thousands, so whichever mark it has is the decimal mark.
    return min(filter(np.isfinite, number), key=abs)


def _cycle_numbers(values: Floats) -> Ints | None:
    """These as cycle numbers, if they can be."""
    rising = (np.diff(values) > 0).all() and (values == values.round()).all() and np.abs(values).max() < 2**53
    return values.astype(int) if rising else None


def _column(grid: TraceGrid, column: int, rows: slice = _ALL) -> Floats:
    return grid.cut(rows, slice(column, column + 1))[:, 0]


def _unit(grid: TraceGrid, columns: Sequence[int] | Ints) -> str:
    units = {grid.units[column] for column in columns} - {""} if grid.units else set()
    if len(units) > 1:
        raise InputError(
            f"{grid.source} has columns in {' and '.join(sorted(units)[:3])}. Choose with --channel, "
            "or export one cylinder's pressure alone."
        )
    return units.pop() if units else grid.unit


def _names_channel(name: str, channel: str) -> bool:
    """Whether `channel` is a part of a column's name. Cylinder 1 is no part of cylinder 12."""
    end = r"(?!\d)" if channel[-1].isdigit() else ""
    return bool(re.search(re.escape(channel) + end, name, re.IGNORECASE))


def _from_columns(grid: TraceGrid, angles: Floats, first: int, channel: str | None) -> Traces:
    columns = np.arange(first, grid.shape[1])
    if grid.names:
        names = grid.names[first:]
        others = [bool(STATISTIC.fullmatch(name) or _NOT_PRESSURE.search(name)) for name in names]
        chosen = [_names_channel(name, channel) for name in names] if channel else np.invert(others)
        columns = columns[chosen]
    if not len(columns):
        raise InputError(f"{grid.source}: no column of pressures. {suggest(channel or '?', grid.names)}")
    samples = _samples_in_cycle(angles)

    def read(start: int, stop: int) -> Floats:
        chosen = columns[start:stop]
        block = grid.cut(slice(samples), slice(chosen[0], chosen[-1] + 1))
        return np.asarray(block.T[chosen - chosen[0]])

    cycles = None
    if grid.names:
        cycles = _cycle_numbers(np.array([_number_in(grid.names[column]) for column in columns.tolist()]))
    return Traces(grid.source, angles[:samples], len(columns), read, cycles, _unit(grid, columns))


def _from_rows(grid: TraceGrid, angles: Floats, first_row: int) -> Traces:
    first, samples = grid.shape[1] - len(angles), _samples_in_cycle(angles)
    named = [column for column, name in enumerate(grid.names[:first]) if _CYCLE.search(name)]
    cycles = _cycle_numbers(_every_nth(grid, named[0], first_row, grid.shape[0], 1)) if named else None

    def read(start: int, stop: int) -> Floats:
        return grid.cut(slice(first_row + start, first_row + stop), slice(first, first + samples))

    unit = _unit(grid, range(first, first + samples))
    return Traces(grid.source, angles[:samples], grid.shape[0] - first_row, read, cycles, unit)


def _every_nth(grid: TraceGrid, column: int, start: int, stop: int, step: int) -> Floats:
    """Every `step`th value of a column, read in parts: a mapped file gives a whole page for each."""
    parts = (slice(row, min(row + 256 * step, stop), step) for row in range(start, stop, 256 * step))
    return np.concatenate([_column(grid, column, rows) for rows in parts])


def _pressure_column(grid: TraceGrid, head: Floats, channel: str | None) -> int:
    if channel is not None:
        if (name := find_name(channel, grid.names, grid.source)) is None:
            raise InputError(f"{grid.source}: no column {channel!r}. {suggest(channel, grid.names)}")
        return grid.names.index(name)
    names = grid.names or [""] * grid.shape[1]
    # Angles, times and counters hardly ever fall.
    falling = np.flatnonzero((np.diff(head, axis=0) < 0).mean(axis=0) > 0.05).tolist()
    found = [column for column in falling if not _NOT_PRESSURE.search(names[column])]
    if len(found) != 1:
        raise InputError(
            f"{grid.source}: say which column is the pressure, with --channel. {suggest('?', names)}"
        )
    return int(found[0])


def _from_stream(grid: TraceGrid, head: Floats, angle: int, settings: IndicateSettings) -> Traces | None:
    """Cycle after cycle in one column, if column `angle` wraps once per cycle or runs on past 720."""
    angles = head[:, angle]
    wraps = np.flatnonzero(np.diff(angles) < -360) + 1
    if len(wraps):
        lengths = np.diff([*wraps[:2], len(angles)])[0], wraps[0]
        samples = int(max(lengths))
        first = 0 if wraps[0] == samples else int(wraps[0])
    else:
        first, samples = 0, int(np.searchsorted(angles, angles[0] + 720 - 1e-3))
    pattern = angles[first : first + samples]
    named = grid.names and _ANGLE.search(grid.names[angle])
    used = _samples_in_cycle(pattern)
    if not used or not (len(wraps) or named):
        return None
    pressure = _pressure_column(grid, head, settings.channel)
    count = (grid.shape[0] - first) // samples

    def read(start: int, stop: int) -> Floats:
        rows = slice(first + start * samples, first + stop * samples)
        slipped = np.abs((_column(grid, angle, rows).reshape(-1, samples) - pattern + 360) % 720 - 360) > 5e-3
        if slipped.any():
            raise InputError(
                f"{grid.source}: the angle on row {rows.start + slipped.argmax()} (from 0) is out of step "
                "with the first cycle's, so a sample is lost or doubled. Remove that cycle from the file."
            )
        return _column(grid, pressure, rows).reshape(-1, samples)[:, :used]

    if count * samples < grid.shape[0]:
        log.info(
            "%s: left out %d samples of incomplete cycles.", grid.source, grid.shape[0] - count * samples
        )
    counters = [column for column, name in enumerate(grid.names) if _CYCLE.search(name) and column != angle]
    middles = first + samples // 2, first + count * samples, samples
    cycles = _cycle_numbers(_every_nth(grid, counters[0], *middles)) if counters else None
    return Traces(grid.source, pattern[:used], count, read, cycles, _unit(grid, [pressure]))


def _with_angles(grid: TraceGrid, settings: IndicateSettings) -> Traces | None:
    rows, columns = grid.shape
    for vector in grid.vectors:
        if _samples_in_cycle(vector) and vector[0] <= 0:
            return (
                _from_columns(grid, vector, 0, None) if len(vector) == rows else _from_rows(grid, vector, 0)
            )
    options = []
    for column in range(min(_MAX_LEADING_COLUMNS, columns - 1) if rows <= MAX_SAMPLES + 1 else 0):
        if _samples_in_cycle(angles := _column(grid, column)):
            options.append((angles[0], partial(_from_columns, grid, angles, column + 1, settings.channel)))
    if MIN_SAMPLES <= columns <= MAX_SAMPLES + _MAX_LEADING_COLUMNS:
        in_names = np.array([_number_in(name) for name in grid.names])
        for first_row, labels in enumerate((in_names, grid.cut(slice(1), _ALL)[0])):
            tails = (labels[leading:] for leading in range(_MAX_LEADING_COLUMNS + 1))
            if found := list(filter(_samples_in_cycle, tails)):
                options.append((found[0][0], partial(_from_rows, grid, found[0], first_row)))
    if options:  # Rows or cycles that are counted up to 720 look like angles too, but never start below 0.
        _, read_traces = min(options, key=lambda option: option[0])
        return read_traces()
    if columns > 64:
        return None
    head = grid.cut(slice(2 * MAX_SAMPLES + 2), _ALL)
    return next(filter(None, (_from_stream(grid, head, column, settings) for column in range(columns))), None)


def _without_angles(grid: TraceGrid, start: float, settings: IndicateSettings) -> Traces:
    if settings.step:
        samples = round(720 / settings.step)
        pressure = _pressure_column(grid, grid.cut(slice(samples), _ALL), settings.channel)

        def read(first: int, stop: int) -> Floats:
            return _column(grid, pressure, slice(first * samples, stop * samples)).reshape(-1, samples)

        angles = start + np.arange(samples) * 720 / samples
        return Traces(grid.source, angles, grid.shape[0] // samples, read, None, _unit(grid, [pressure]))
    if min(grid.shape) < MIN_SAMPLES:
        cycles_are_columns = grid.shape[1] < grid.shape[0]
    else:  # cycles are alike, so what is left after averaging over them still swings widely
        corner = np.nan_to_num(grid.cut(slice(2048), slice(2048)))
        cycles_are_columns = corner.mean(axis=1).std() > corner.mean(axis=0).std()
    samples = grid.shape[0 if cycles_are_columns else 1]
    if samples % 360 > 1 or not MIN_SAMPLES <= samples <= MAX_SAMPLES:
        raise InputError(
            f"{grid.source}: {samples:,} samples are not one cycle in even steps. "
            "Leave only pressures in the file, or add their angles. For one long column, give --step."
        )
    angles = start + np.arange(samples) * 720 / (samples - samples % 360)
    if cycles_are_columns:
        return _from_columns(grid, angles, 0, settings.channel)
    return _from_rows(grid, angles, 0)


def _evenly_spaced(traces: Traces) -> Traces:
    """Indicating systems often sample finely around top dead center only. Take that step everywhere."""
    steps = np.diff(traces.angles)
    is_even = np.ptp(steps) < 0.2 * steps.mean()
    samples = len(traces.angles) if is_even else min(round(720 / steps.min()), 14_400)
    even = traces.angles[0] + np.arange(samples) * 720 / samples
    if samples == len(traces.angles):
        return replace(traces, angles=even)
    from scipy.interpolate import make_interp_spline

    def read(start: int, stop: int) -> Floats:
        block = traces.read(start, stop)
        spline = make_interp_spline(traces.angles, block, axis=1, check_finite=False)
        return np.asarray(spline(even.clip(max=traces.angles[-1])))

    return replace(traces, angles=even, read=read)


def find_traces(grid: TraceGrid, settings: IndicateSettings) -> Traces:
    """The cycles in a grid, at evenly spaced angles."""
    if (traces := _with_angles(grid, settings)) is None:
        if settings.start is None:
            raise InputError(
                f"{grid.source}: no crank angles that span 720° in steps of 2° or less. "
                "If it has pressures only, give the first one's angle, as in --start -360."
            )
        traces = _without_angles(grid, settings.start, settings)
    if not traces.count:
        raise InputError(f"{grid.source} does not hold one whole cycle. Export it again.")
    return _evenly_spaced(traces)
