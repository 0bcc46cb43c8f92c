"""Run folders, files and tables as one dataset."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.base.settings import validate
from hcci.data.conditions import USUAL_CONDITIONS
from hcci.data.run_files import CONFIG, CYCLES
from hcci.data.tables.columns import cycle_jumps, source_of, take_columns
from hcci.data.tables.metadata import metadata, with_metadata
from hcci.data.tables.reader import Source, load_table
from hcci.data.tables.settings import Column, Reading
from hcci.identify.dataset.dataset import Dataset
from hcci.identify.dataset.row_filters import failing, parse_filters
from hcci.identify.dataset.settings import DatasetSettings
from hcci.identify.runs.cleaning import clean
from hcci.identify.runs.folder import RunFolder


@dataclass(frozen=True)
class SourceTable:
    """One table, and the run folder that it came from, if any."""

    table: pd.DataFrame
    run: RunFolder | None

    @classmethod
    def open(cls, source: Source, reading: Reading | None, outputs: Sequence[str]) -> Self:
        if isinstance(source, pd.DataFrame) or not Path(source).is_dir():
            return cls(load_table(source, reading, outputs), None)
        run = RunFolder(Path(source))
        table = run.cycles.copy(deep=False)
        return cls(with_metadata(table, source=str(run.path / CYCLES), units=run.wiring.units), run)

    def removed_by_cleaning(self) -> Mask:
        """The rows that a run's cleaning rule removes. Another engine's table has other limits, so none."""
        return np.zeros(len(self.table), bool) if self.run is None else (clean(self.run) != "").to_numpy()


@dataclass(frozen=True)
class Sources:
    """All that a fit reads, under the model's names and in the units of the first table."""

    data: Dataset
    test: Dataset | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    conditions: tuple[str, ...]
    units: Mapping[str, str]
    columns: Mapping[str, Column]
    from_runs: bool
    """Whether `data` is all from run folders, in which each row's outputs answer that row's inputs."""

    @classmethod
    def read(
        cls,
        data: Source | Sequence[Source],
        test: Source | Sequence[Source],
        settings: DatasetSettings,
        reading: Reading | None,
    ) -> Self:
        filters = parse_filters(settings.keep)
        data_tables = [SourceTable.open(source, reading, settings.outputs) for source in _as_list(data)]
        test_tables = [SourceTable.open(source, reading, settings.outputs) for source in _as_list(test)]
        if not data_tables:
            raise InputError("There is no data to fit. Give a run folder or a table.")
        inputs, outputs, conditions = _signal_names(data_tables[0], settings)
        units: dict[str, str] = {}
        columns: dict[str, Column] = {}
        datasets = []
        for source_table in (*data_tables, *test_tables):
            table = source_table.table
            taken = take_columns(table, inputs + outputs, units=units)
            units = metadata(taken)["units"] | {name: unit for name, unit in units.items() if unit}
            columns = metadata(taken)["columns"] | columns
            values = taken.to_numpy()
            numbers = np.arange(len(table))
            datasets.append(
                Dataset(
                    inputs=values[:, : len(inputs)],
                    outputs=values[:, len(inputs) :],
                    conditions=_conditions(table, conditions, units),
                    removed=source_table.removed_by_cleaning() | failing(table, filters, settings.drop_after),
                    table_starts=numbers == 0,
                    jumps=cycle_jumps(table),
                    numbers=numbers,
                )
            )
        return cls(
            data=Dataset.joined(datasets[: len(data_tables)]),
            test=Dataset.joined(datasets[len(data_tables) :]) if test_tables else None,
            inputs=inputs,
            outputs=outputs,
            conditions=conditions,
            units=units,
            columns=columns,
            from_runs=all(source_table.run for source_table in data_tables),
        )


def _as_list(sources: Source | Sequence[Source]) -> Sequence[Source]:
    return [sources] if isinstance(sources, pd.DataFrame | str | os.PathLike) else sources


def _signal_names(
    first: SourceTable, settings: DatasetSettings
) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """The inputs, outputs and conditions. A run's config fills in what was not given."""
    inputs, outputs = settings.inputs, settings.outputs
    conditions: tuple[str, ...] = USUAL_CONDITIONS
    run = first.run
    if run:
        stored = run.config.get("model", {})
        given = {role: stored[role] for role in ("inputs", "outputs") if role in stored}
        configured = validate(DatasetSettings, given, f"{run.path / CONFIG}: model")
        inputs = inputs or tuple(
            name for name in configured.inputs or run.wiring.actuators if name not in outputs
        )
        outputs = outputs or tuple(name for name in configured.outputs if name not in inputs)
        awaited = run.config.get("start", {}).get("conditions", ())
        conditions = tuple(dict.fromkeys([*USUAL_CONDITIONS, *awaited]))
    if not (inputs and outputs):
        listed = ", ".join(map(str, first.table.columns[:20]))
        if first.table.shape[1] > 20:
            listed += ", …"
        raise InputError(
            f"{source_of(first.table)}: say which columns to model, with --inputs a,b and --outputs x,y. "
            f"Its columns are: {listed}."
        )
    return inputs, outputs, conditions


def _conditions(table: pd.DataFrame, names: Sequence[str], units: dict[str, str]) -> Floats:
    """Those of the columns that the table has as numbers. Their units are added to `units`."""
    values = np.full((len(table), len(names)), np.nan)
    for column, name in enumerate(names):
        # The user did not ask for this column, so a fault in it must not stop the fit.
        with suppress(InputError):
            taken = take_columns(table, [name], units=units)
            values[:, column] = taken[name]
            units[name] = metadata(taken)["units"][name]
    return values
