"""A user's own table of levels and holds: read strictly, and checked as a whole."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.errors import InputError
from hcci.data.sequence_format import HOLD, MAX_HOLD, MAX_RAMP, RAMP
from hcci.data.tables.columns import find_column, take_columns, unit_of
from hcci.data.tables.reader import load_table
from hcci.data.tables.settings import Reading
from hcci.rig.config.config import Config
from hcci.rig.config.limits import signal_limits

log = logging.getLogger(__name__)

HOLD_NAMES = (HOLD, "hold_cycles", "cycles")
_SOUNDS_LIKE_HOLD = re.compile(r"^hold|duration|dwell", re.IGNORECASE)


@dataclass(frozen=True)
class SequenceTable:
    """The rows that are steps."""

    numbers: Ints
    """Of their rows, from 1."""
    levels: Floats
    """[steps, signals]"""
    holds: Ints
    ramps: Ints
    conditions: Mapping[str, Floats]
    """The table's own columns of speed and temperatures, each [steps]."""


def read_sequence(path: Path, config: Config) -> SequenceTable:
    """Raises `InputError` unless every row keeps the actuators' limits and constraints."""
    table = load_table(path, Reading(strict=True))
    units = {name: actuator.unit for name, actuator in config.actuators.items()}
    steps = read_steps(table, take_columns(table, list(units), units=units), path, config)
    for values, (name, actuator) in zip(steps.levels.T, config.actuators.items(), strict=True):
        expected = f"a value within its limits, {actuator.limits.low:g} to {actuator.limits.high:g}"
        _require(path, steps.numbers, name, values, actuator.limits.contains(values), expected)
    limits = config.command_limits
    for step in np.flatnonzero(~limits.allows(steps.levels))[:1]:
        rule = limits.broken_rule(steps.levels[step])
        raise InputError(
            f"{path}: step {steps.numbers[step]} breaks the constraint {rule!r}. Correct its levels."
        )
    return steps


def read_steps(table: pd.DataFrame, levels: pd.DataFrame, path: Path, config: Config) -> SequenceTable:
    """A table's steps with their holds, ramps and conditions. `levels` are its columns that are stepped."""
    hold_column = _find_hold_column(table, path)
    holds = _cycle_counts(table, hold_column, path)
    ramps = np.nan_to_num(_cycle_counts(table, find_column(table, RAMP), path))
    # `hcci optimize` leaves the settings empty where none is feasible.
    filled = ~(np.isnan(levels.to_numpy()).all(axis=1) & np.isnan(holds))
    if hold_column is None:
        holds[:] = config.excitation.sequence_hold
    if not filled.any():
        raise InputError(
            f"{path}: no row has levels. Give a row for each step, with {', '.join(levels.columns)}."
        )
    numbers, holds, ramps = np.flatnonzero(filled) + 1, holds[filled], ramps[filled]

    for name in levels:
        values = levels[name].to_numpy()[filled]
        _require(path, numbers, str(name), values, np.isfinite(values), "a number")
    for name, values, low, high in ((hold_column or HOLD, holds, 1, MAX_HOLD), (RAMP, ramps, 0, MAX_RAMP)):
        valid = (values >= low) & (values <= high) & (values % 1 == 0)
        _require(path, numbers, name, values, valid, f"a whole number of cycles, from {low} to {high:,}")
    conditions = {}
    for name in config.conditions:
        if find_column(table, name):
            column = take_columns(table, [name], units=config.units)[name]
            conditions[name] = values = column.to_numpy()[filled]
            guards = signal_limits(config, name).guards
            expected = f"a value that its guards allow, {guards.low:g} to {guards.high:g}"
            _require(path, numbers, name, values, np.isnan(values) | guards.contains(values), expected)
    if hold_column is None:
        log.info("%s has no %r column, so each row is held for %d cycles.", path, HOLD, holds[0])
    if not filled.all():
        log.info("%s: %d rows have no levels and are left out.", path, np.count_nonzero(~filled))
    return SequenceTable(numbers, levels.to_numpy()[filled], holds.astype(int), ramps.astype(int), conditions)


def _require(path: Path, numbers: Ints, name: str, values: Floats, valid: Mask, expected: str) -> None:
    for step in np.flatnonzero(~valid)[:1]:
        value = "empty" if np.isnan(values[step]) else f"{values[step]:.10g}"
        raise InputError(f"{path}: {name} is {value} in step {numbers[step]}. Give {expected}.")


def operating_point(table: SequenceTable, config: Config, path: Path) -> dict[str, float]:
    """The conditions that a table is for. It is played at one point, so its rows must agree on them."""
    point = {}
    for name, values in table.conditions.items():
        if np.isnan(values).all():
            continue
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        point[name] = (low + high) / 2
        if high - low > 2 * config.tolerance(name, point[name]):
            raise InputError(
                f"{path}: its steps are for {name} {low:g} to {high:g}, but a sequence is played at one "
                f"operating point. Split the table by {name}."
            )
    return point


def _find_hold_column(table: pd.DataFrame, path: Path) -> str | None:
    """A table may have none, unless one of its columns suggests that holds were meant."""
    for name in HOLD_NAMES:
        if column := find_column(table, name):
            return column
    for name in map(str, table):
        if _SOUNDS_LIKE_HOLD.search(name):
            raise InputError(f"{path}: if {name!r} counts each row's cycles, rename it to {HOLD!r}.")
    if find_column(table, "cycle"):
        raise InputError(
            f"{path}: it numbers cycles but has no holds. Add a {HOLD!r} column of each row's cycles."
        )
    return None


def _cycle_counts(table: pd.DataFrame, column: str | None, path: Path) -> Floats:
    """A column that counts cycles; all NaN if there is none."""
    if column is None:
        return np.full(len(table), np.nan)
    unit = unit_of(table, column)
    if unit.lower() not in ("", "-", "1", "cycle", "cycles", "cyc"):
        raise InputError(f"{path}: {column!r} is in {unit}. Give it in engine cycles.")
    return take_columns(table, [column])[column].to_numpy(copy=True)
