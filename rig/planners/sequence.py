"""A user's own table of levels and holds: checked as a whole, then played row by row."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.errors import InputError
from hcci.data.sequence_format import HOLD, MAX_HOLD, MAX_RAMP, RAMP
from hcci.data.tables.columns import find_column, take_columns, unit_of
from hcci.data.tables.reader import read_table
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.region import Region
from hcci.rig.planners.planner import Finished, Observations, Step
from hcci.rig.ramp import ramp_path

log = logging.getLogger(__name__)

_HOLD_NAMES = (HOLD, "hold_cycles", "cycles")
_SOUNDS_LIKE_HOLD = re.compile(r"^hold|duration|dwell", re.IGNORECASE)


def read_sequence(path: Path, config: Config) -> tuple[Floats, Ints, Ints]:
    """The levels, the hold and the ramp of each row, once all are known to be within the limits."""
    table = read_table(path)
    hold_column = _find_hold_column(table, path)
    units = {name: actuator.unit for name, actuator in config.actuators.items()}
    levels = take_columns(table, list(units), units=units).to_numpy()
    holds = _cycle_counts(table, hold_column, path)
    ramps = np.nan_to_num(_cycle_counts(table, find_column(table, RAMP), path))

    # `hcci optimize` leaves the settings empty where none is feasible.
    filled = ~(np.isnan(levels).all(axis=1) & np.isnan(holds))
    if hold_column is None:
        holds[:] = config.excitation.sequence_hold
    if not filled.any():
        raise InputError(f"{path}: no row has levels. Give a row for each step, with {', '.join(units)}.")

    def require(name: str, values: Floats, valid: Mask, expected: str) -> None:
        wrong = np.flatnonzero(filled & ~valid)
        if len(wrong):
            row = wrong[0]
            value = "empty" if np.isnan(values[row]) else f"{values[row]:.10g}"
            raise InputError(f"{path}: {name} is {value} in step {row + 1}. Give {expected}.")

    for values, (name, actuator) in zip(levels.T, config.actuators.items(), strict=True):
        expected = f"a value within its limits, {actuator.min:g} to {actuator.max:g}"
        require(name, values, actuator.limits.contains(values), expected)
    for name, values, low, high in ((hold_column or HOLD, holds, 1, MAX_HOLD), (RAMP, ramps, 0, MAX_RAMP)):
        valid = (values >= low) & (values <= high) & (values % 1 == 0)
        require(name, values, valid, f"a whole number of cycles, from {low} to {high:,}")
    if hold_column is None:
        log.info("%s has no %r column, so each row is held for %d cycles.", path, HOLD, holds[0])
    if not filled.all():
        log.info("%s: %d rows have no levels and are left out.", path, np.count_nonzero(~filled))
    return levels[filled], holds[filled].astype(int), ramps[filled].astype(int)


def _find_hold_column(table: pd.DataFrame, path: Path) -> str | None:
    """A table may have none, unless one of its columns suggests that holds were meant."""
    for name in _HOLD_NAMES:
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


class SequencePlayer:
    """Plays a table as it is. A row that trips a guard is cut short, and the next one follows."""

    phase: Literal["survey", "excite"] = "excite"

    def __init__(self, path: Path, config: Config, region: Region | None) -> None:
        self._levels, self._holds, self._ramps = read_sequence(path, config)
        self._progress = np.cumsum(self._holds + self._ramps) / np.sum(self._holds + self._ramps)
        self._played = 0
        self.conditions: Mapping[str, float] = region.conditions if region else {}
        self.notes: list[dict[str, Any]] = []
        if region is None:
            return
        outside = np.flatnonzero(~region.contains(region.limits.to_unit(self._levels)))
        if len(outside):
            reason = f"{len(outside)} steps lie outside the envelope; the first is step {outside[0] + 1}"
            log.warning("%s: %s. Only the guards protect the engine there.", path, reason)
            self.notes.append({"event": "outside_envelope", "reason": reason})

    def next_step(self, observations: Observations) -> Step | Finished:
        self._played -= sum(result.how == "dropped" for result in observations.endings)
        row, rows = self._played, len(self._holds)
        if row == rows:
            return Finished("completed", f"the sequence's {rows:,} steps were played")
        self._played += 1
        label = f"step {row + 1:,} of {rows:,}"
        ramp = ramp_path(observations.levels, self._levels[row], self._ramps[row])
        return Step(
            tuple(self._levels[row].tolist()),
            int(self._holds[row]),
            via=tuple((tuple(levels), 1) for levels in ramp.tolist()),
            label=label,
            ahead=not self._ramps[row : row + 2].any(),  # a ramp starts where the row before has ended
            status=label,
            progress=float(self._progress[row - 1]) if row else 0.0,
        )
