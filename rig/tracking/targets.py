"""A user's table of targets, with `hold` and `ramp` as in a sequence."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Ints
from hcci.base.errors import InputError, suggest
from hcci.data.run_files import target_column
from hcci.data.sequence_format import RAMP
from hcci.data.tables.columns import find_column, take_columns
from hcci.data.tables.reader import load_table
from hcci.data.tables.settings import Reading
from hcci.rig.config.config import Config
from hcci.rig.planners.sequence_table import HOLD_NAMES, operating_point, read_steps


@dataclass(frozen=True)
class TargetTable:
    """Positions count the table's cycles from 0."""

    names: list[str]
    """The tracked outputs."""
    targets: Floats
    """[rows, tracked], in the config's units."""
    ramps: Ints
    ends: Ints
    """The position after each row's last."""
    conditions: dict[str, float]
    """The speed and temperatures that the table is for, if it has columns of them."""

    def row_at(self, position: int) -> int:
        return int(self.ends.searchsorted(position, side="right"))

    def at(self, positions: Ints, before: Floats) -> Floats:
        """The targets [positions, tracked]. The first ramp starts from `before`, and the last row goes on."""
        rows = np.minimum(self.ends.searchsorted(positions, side="right"), len(self.ends) - 1)
        starts = np.where(rows, self.ends[rows - 1], 0)
        origins = np.where(rows[:, None], self.targets[rows - 1], before)
        remaining = np.maximum(1 - (positions - starts + 1) / np.maximum(self.ramps[rows], 1), 0)
        return np.asarray(self.targets[rows] + remaining[:, None] * (origins - self.targets[rows]))


def read_targets(path: Path, config: Config, outputs: list[str]) -> TargetTable:
    """`outputs` are the model's. A column is named after one of them, with or without `_target`."""
    table = load_table(path, Reading(strict=True))
    columns = {}
    for name in outputs:
        if column := find_column(table, target_column(name)) or find_column(table, name):
            columns[name] = column
    _refuse_other_targets(table, path, config, outputs, list(columns.values()))
    if not columns:
        raise InputError(
            f"{path}: no column is an output of the model. Give targets for {', '.join(outputs)}."
        )
    for name in columns:
        if name not in config.units:
            raise InputError(
                f"{path}: {name} has targets, but the rig does not measure it. Add it to measurements."
            )
    units = {column: config.units[name] for name, column in columns.items()}
    steps = read_steps(table, take_columns(table, list(units), units=units), path, config)
    conditions = operating_point(steps, config, path)
    return TargetTable(
        list(columns), steps.levels, steps.ramps, np.cumsum(steps.holds + steps.ramps), conditions
    )


def _refuse_other_targets(
    table: pd.DataFrame, path: Path, config: Config, outputs: list[str], used: list[str]
) -> None:
    """A column of numbers that is passed over would be a target that nobody follows."""
    harmless = [*HOLD_NAMES, RAMP, "step", "row", *outputs, *config.conditions, *config.actuators]
    known = {*used, *(find_column(table, name) for name in harmless)}
    for column in map(str, table.select_dtypes("number").dropna(axis=1, how="all")):
        if column not in known:
            raise InputError(
                f"{path}: the model has no output {column!r}, so that cannot be tracked. "
                f"{suggest(column, outputs)} Remove the column, or fit a model with that output."
            )
