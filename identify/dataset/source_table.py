"""One source of data as a table: a file, a DataFrame, or a run folder with what its config says."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Mask
from hcci.data.limits import Interval
from hcci.data.run_files import CYCLES
from hcci.data.tables.columns import cycle_jumps, find_column
from hcci.data.tables.metadata import with_metadata
from hcci.data.tables.reader import Source, load_table
from hcci.data.tables.settings import Reading
from hcci.data.tables.time_base import TimeBase
from hcci.identify.runs.cleaning import clean
from hcci.identify.runs.folder import RunFolder

USUAL_CONDITIONS = ("speed", "intake_temp", "coolant_temp")
"""The columns that count as conditions in a table that comes without a config."""


@dataclass(frozen=True)
class SourceTable:
    """One table, and the run folder that it came from, if any."""

    table: pd.DataFrame
    run: RunFolder | None
    survey: RunFolder | None = None
    """For a table of steady-state points, the run that measured them."""

    @classmethod
    def open(
        cls, source: Source, reading: Reading | None, outputs: Sequence[str], *, beside_files: bool = False
    ) -> Self:
        """With `beside_files`, a mapping may name columns that only those files have, and a run lacks."""
        if not is_folder(source):
            return cls(load_table(source, reading, outputs), None)
        assert not isinstance(source, pd.DataFrame)
        run = RunFolder(Path(source))
        table = run.cycles.copy(deep=False)
        with_metadata(table, source=str(run.path / CYCLES), units=run.wiring.units)
        reading = reading or Reading()
        columns = {
            name: column
            for name, column in reading.columns.items()
            if not beside_files or find_column(table, column.source)
        }
        return cls(load_table(table, Reading(missing=reading.missing, columns=columns)), run)

    @property
    def limits(self) -> dict[str, Interval]:
        """The limits of a run's actuators."""
        actuators = self.run.wiring.actuators if self.run else {}
        return {name: Interval(actuator.min, actuator.max) for name, actuator in actuators.items()}

    @property
    def operating_points(self) -> list[dict[str, float]]:
        """The conditions that a campaign asked for at each of its points."""
        points: list[dict[str, Any]] = self._config.get("operating_points") or []
        return [
            {name: value for name, value in point.items() if isinstance(value, int | float)}
            for point in points
        ]

    @property
    def conditions(self) -> list[str]:
        """The columns that may hold operating conditions."""
        config = self._config
        speed = config.get("link", {}).get("speed") or "speed"
        awaited = config.get("start", {}).get("conditions") or ()
        asked = [name for point in self.operating_points for name in point]
        return list(dict.fromkeys([*USUAL_CONDITIONS, speed, *awaited, *asked]))

    @property
    def _config(self) -> dict[str, Any]:
        run = self.run or self.survey
        return run.config if run else {}

    def run_time_base(self) -> TimeBase:
        """A run has a row for each cycle. Its time is the wall clock's, which a simulation outruns."""
        return TimeBase(cycle_jumps(self.table), None, per_cycle=True)

    def removed_by_cleaning(self) -> Mask:
        """The rows that a run's cleaning rule removes. Another engine's table has other limits, so none."""
        return np.zeros(len(self.table), bool) if self.run is None else (clean(self.run) != "").to_numpy()


def as_list(sources: Source | Sequence[Source]) -> list[Source]:
    """One source or several, as a list."""
    return [sources] if isinstance(sources, pd.DataFrame | str | os.PathLike) else list(sources)


def is_folder(source: Source) -> bool:
    return not isinstance(source, pd.DataFrame) and Path(source).is_dir()
